"""Elementwise formulas and rows as first written, against eager PyTorch and Inductor."""

from collections.abc import Callable, Iterator
from functools import partial
from itertools import product
from typing import Any, NamedTuple

import torch
from measure import Row, built_library, interleaved, shape
from peers import beside_pytorch, geometric_mean, keep_freed_memory, vectorise_inductor
from torch.nn import functional

SHAPES = [(512, 2048), (8, 49152), (16384, 64)]
DTYPES = [torch.float32, torch.bfloat16]


class Case(NamedTuple):
    name: str
    ours: Callable[..., Any]
    peer: Callable[..., Any]
    inputs: str  # Each a matrix, a vector as long as its rows, or a target for each row.


def draw(kinds: str, sizes: tuple[int, int], dtype: torch.dtype) -> list[torch.Tensor]:
    makers: dict[str, Callable[[], torch.Tensor]] = {
        "matrix": lambda: torch.randn(sizes, dtype=dtype),
        "vector": lambda: torch.randn(sizes[1], dtype=dtype),
        "target": lambda: torch.randint(sizes[1], sizes[:1]),
    }
    return [makers[kind]() for kind in kinds.split()]


def work(name: str, sizes: tuple[int, int], dtype: torch.dtype) -> str:
    return f"{name}, {str(dtype).removeprefix('torch.')}, {shape(*sizes)}"


def cases() -> list[Case]:
    examples, formulas, f = torch.ops.examples, torch.ops.formulas, functional
    return [
        Case("SwiGLU", examples.swiglu, lambda gate, up: f.silu(gate) * up, "matrix matrix"),
        Case("GELU", formulas.gelu, lambda x: f.gelu(x), "matrix"),
        Case("bias + GELU", formulas.bias_gelu, lambda x, b: f.gelu(x + b), "matrix vector"),
        Case(
            "cross-entropy",
            examples.cross_entropy,
            lambda x, t: f.cross_entropy(x, t, reduction="none"),
            "matrix target",
        ),
    ]


def forward_row(case: Case, sizes: tuple[int, int], dtype: torch.dtype) -> Row:
    inputs = draw(case.inputs, sizes, dtype)
    exact = case.peer(*(x.double() if x.is_floating_point() else x for x in inputs))
    torch.testing.assert_close(case.ours(*inputs), exact.to(dtype))
    return beside_pytorch(work(case.name, sizes, dtype), case.ours, case.peer, inputs, target=1.25)


def backward_rows(sizes: tuple[int, int], dtype: torch.dtype) -> Iterator[Row]:
    examples, formulas = torch.ops.examples, torch.ops.formulas
    for case in [
        Case("SwiGLU", examples.swiglu_derived_backward, formulas.swiglu_by_hand, "matrix matrix"),
        Case("GELU", formulas.gelu_derived_backward, formulas.gelu_by_hand, "matrix"),
        Case(
            "bias + GELU",
            formulas.bias_gelu_derived_backward,
            formulas.bias_gelu_by_hand,
            "matrix vector",
        ),
    ]:
        inputs = draw(f"{case.inputs} matrix", sizes, dtype)
        functions = {"ours": partial(case.ours, *inputs), "peer": partial(case.peer, *inputs)}
        times = interleaved(functions, rounds=31, calls=5)
        name = work(f"derived backward of {case.name}", sizes, dtype)
        yield Row(name, times["ours"], "by hand", times["peer"], 1.2)


def rows() -> Iterator[Row]:
    keep_freed_memory()
    vectorise_inductor()
    for library in ("examples_torch", "bench_formulas"):
        torch.ops.load_library(built_library(library))  # type: ignore[no-untyped-call]
    forward = [forward_row(*each) for each in product(cases(), SHAPES, DTYPES)]
    yield from forward
    yield geometric_mean("Elementwise formulas and rows", forward, target=0.9)
    for sizes, dtype in product(SHAPES, DTYPES):
        yield from backward_rows(sizes, dtype)
