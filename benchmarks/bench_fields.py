"""Stencils, sums and scatters as first written, beside eager PyTorch and Inductor."""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import torch
from measure import Row, built_library, shape
from peers import beside_pytorch, geometric_mean, keep_freed_memory, vectorise_inductor
from torch import Tensor, randn
from torch.nn import functional


def heat(u: Tensor, rate: float) -> Tensor:
    p = functional.pad(u, [1] * 4)
    around = p[:, :-2, 1:-1] + p[:, 2:, 1:-1] + p[:, 1:-1, :-2] + p[:, 1:-1, 2:]
    return u + rate * (around - 4 * u)


def wave(u: Tensor, before: Tensor, speed: Tensor) -> Tensor:
    padded = functional.pad(u, [4] * 6)

    def moved(axis: int, step: int) -> Tensor:
        starts = [4 + step * (axis == each) for each in range(3)]
        return padded[tuple(slice(s, s + n) for s, n in zip(starts, u.shape, strict=True))]

    curvature = -205 / 24 * u
    for r, weight in enumerate((8 / 5, -1 / 5, 8 / 315, -1 / 560), 1):
        curvature = curvature + weight * sum(moved(a, s) for a in range(3) for s in (-r, r))
    return 2 * u - before + speed * curvature


def causal_conv(x: Tensor, w: Tensor) -> Tensor:
    return functional.conv1d(functional.pad(x, [w.shape[1] - 1, 0]), w[:, None], groups=len(w))


def column_stats(x: Tensor) -> tuple[Tensor, Tensor]:
    mean = x.mean(0)
    return mean, (x - mean).square().mean(0)


def scatter_sum(source: Tensor, index: Tensor, n: int) -> Tensor:
    return source.new_zeros(n, source.shape[1]).index_add_(0, index, source)


def n_body(at: Tensor, mass: Tensor, softening: float) -> Tensor:
    d = at - at[:, None]
    near = (d.square().sum(-1) + softening).rsqrt()
    return ((mass * near**3)[..., None] * d).sum(1)


def nearest(a: Tensor, b: Tensor) -> tuple[Tensor, ...]:
    return tuple((a[:, None] - b).square().sum(-1).min(1))


class Case(NamedTuple):
    name: str
    plain: Callable[..., Any]
    draw: Callable[..., list[Any]]  # Gives the inputs for some sizes.
    sizes: list[tuple[int, ...]]


CASES = [
    Case("heat", heat, lambda *s: [randn(s), 0.1], [(2, 1024, 1024), (8, 200, 200)]),
    Case("wave", wave, lambda *s: [randn(s) for _ in range(3)], [(128, 128, 128), (50, 60, 70)]),
    Case(
        "causal_conv",
        causal_conv,
        lambda b, d, n: [randn(b, d, n), randn(d, 4)],
        [(4, 256, 2048), (2, 768, 200)],
    ),
    Case(
        "transpose", lambda x: x.T.contiguous(), lambda *s: [randn(s)], [(2048, 2048), (700, 500)]
    ),
    Case(
        "squared_error",
        lambda x, y: (x - y).square().sum(),
        lambda n: [randn(n), randn(n)],
        [(2**22,), (200_000,)],
    ),
    Case("column_stats", column_stats, lambda *s: [randn(s)], [(16384, 256), (10_000, 40)]),
    Case(
        "scatter_sum",
        scatter_sum,
        lambda e, f, n: [randn(e, f), torch.randint(n, (e,)), n],
        [(32768, 128, 4096), (20_000, 32, 1000)],
    ),
    Case(
        "histogram",
        lambda x, bins, low, high: torch.histc(x, bins, low, high).long(),
        lambda n, bins: [torch.randint(8 * bins, (n,)) / 8, bins, 0.0, float(bins)],
        [(2**22, 256), (200_000, 1024)],
    ),
    Case("n_body", n_body, lambda n: [randn(n, 3), torch.rand(n), 0.1], [(2048,), (500,)]),
    Case("nearest", nearest, lambda n, m: [randn(n, 3), randn(m, 3)], [(2048, 2048), (1000, 300)]),
]


def row_of(case: Case, sizes: tuple[int, ...]) -> Row:
    ours, inputs = getattr(torch.ops.fields, case.name), case.draw(*sizes)
    torch.testing.assert_close(ours(*inputs), case.plain(*inputs), rtol=1e-4, atol=1e-3)
    return beside_pytorch(f"{case.name}, {shape(*sizes)}", ours, case.plain, inputs, target=2)


def rows() -> Iterator[Row]:
    keep_freed_memory()
    vectorise_inductor()
    torch.manual_seed(0)
    torch.ops.load_library(built_library("bench_fields"))  # type: ignore[no-untyped-call]
    each = [row_of(case, sizes) for case in CASES for sizes in case.sizes]
    yield from each
    yield geometric_mean("Stencils, sums and scatters", each, target=1)
    convolution = next(case for case in CASES if case.name == "causal_conv")
    yield from (row_of(convolution._replace(name="causal_conv4"), s) for s in convolution.sizes)
