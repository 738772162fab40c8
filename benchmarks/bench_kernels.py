"""The tuned example kernels against PyTorch's own, and against the limits of the machine."""

import sys
from collections.abc import Callable, Iterator
from functools import partial

import torch
from measure import BUILD_DIR, Row, built_library, interleaved, shape
from torch.nn.functional import linear, scaled_dot_product_attention

SDPA = "scaled_dot_product_attention"
PRODUCTS = [(128, 256, 512), (1024, 1024, 1024), (1500, 384, 1536)]


def at_peak(multiplications: int) -> Callable[[], object]:
    """A function that does so many multiply-adds, on all threads and without touching memory."""
    halves = torch.full((torch.get_num_threads(),), 0.5)
    return partial(torch.ops.peak.multiply_and_add, halves, multiplications)


def peak_row(work: str, times: dict[str, float], multiplications: int) -> Row:
    rate = 2 * multiplications / times["peak"] / 1e9
    return Row(work, times["ours"], f"FMA peak ({rate:.0f} GFLOP/s)", times["peak"])


def attention_rows(heads: int, n: int, depth: int, causal: bool, target: float) -> Iterator[Row]:
    q, k, v = torch.randn(3, 1, heads, n, depth)
    multiplications = 2 * heads * depth * (n * (n + 1) // 2 if causal else n * n)
    functions: dict[str, Callable[[], object]] = {
        "ours": partial(torch.ops.examples.attention, q, k, v, causal),
        "sdpa": partial(scaled_dot_product_attention, q, k, v, is_causal=causal),
        "peak": at_peak(multiplications),
    }
    times = interleaved(functions, rounds=15)
    work = f"attention, {'causal, ' if causal else ''}{shape(*q.shape)}"
    yield Row(work, times["ours"], SDPA, times["sdpa"], target)
    yield peak_row(work, times, multiplications)


def one_query_row() -> Row:
    q = torch.randn(1, 6, 1, 64)
    k, v = torch.randn(2, 1, 6, 1500, 64)
    functions = {
        "ours": partial(torch.ops.examples.attention, q, k, v),
        "sdpa": partial(scaled_dot_product_attention, q, k, v),
    }
    times = interleaved(functions, rounds=101, calls=20)
    return Row("attention, one query over 1500 keys", times["ours"], SDPA, times["sdpa"], 1.0)


def backward_row() -> Row:
    q, k, v = inputs = [torch.randn(1, 6, 1500, 64, requires_grad=True) for _ in range(3)]
    grad = torch.randn_like(q)
    functions = {
        "ours": lambda: torch.autograd.grad(torch.ops.examples.attention(q, k, v), inputs, grad),
        "sdpa": lambda: torch.autograd.grad(scaled_dot_product_attention(q, k, v), inputs, grad),
    }
    times = interleaved(functions, rounds=15)
    work = f"attention, forward and backward, {shape(*grad.shape)}"
    return Row(work, times["ours"], SDPA, times["sdpa"], 1.0)


def matmul_rows(m: int, k: int, n: int) -> Iterator[Row]:
    a, b = torch.randn(m, k), torch.randn(k, n)
    functions: dict[str, Callable[[], object]] = {
        "ours": partial(torch.ops.examples.matmul, a, b),
        "torch": partial(torch.matmul, a, b),
        "peak": at_peak(m * k * n),
    }
    # PyTorch has two ways into oneDNN, and the faster one is the peer.
    onednn: dict[str, Callable[[], object]] = {}
    if torch.backends.mkldnn.is_available():  # type: ignore[no-untyped-call]
        onednn = {
            "dense": partial(torch.ops.mkldnn._linear_pointwise, a, b.T, None, "none", [], ""),
            "opaque": partial(linear, a.to_mkldnn(), b.T.contiguous().to_mkldnn()),
        }
    times = interleaved(functions | onednn, rounds=41, calls=max(10**9 // (m * k * n), 1))
    work = f"matmul, {shape(m, k, n)}"
    yield Row(work, times["ours"], "torch.matmul", times["torch"], 1.0)
    if onednn:
        yield Row(work, times["ours"], "oneDNN", min(times[name] for name in onednn), 1 / 0.9)
    yield peak_row(work, times, m * k * n)


def grayscale_rows() -> Iterator[Row]:
    image = torch.randint(256, (2160, 3840, 3), dtype=torch.uint8)

    def eager() -> torch.Tensor:
        red, green, blue = image.float().unbind(-1)
        return ((0.21 * red + 0.71 * green) + 0.07 * blue).to(torch.uint8)

    ours = partial(torch.ops.examples.grayscale, image)
    work = f"grayscale, {shape(3840, 2160)}"
    copy = partial(torch.empty_like(image).copy_, image)
    times = interleaved({"ours": ours, "copy": copy}, rounds=101)
    rate = 2 * image.numel() / times["copy"] / 1e9
    peer = f"a copy of the input ({rate:.0f} GB/s read and written)"
    yield Row(work, times["ours"], peer, times["copy"], 1.5)
    times = interleaved({"ours": ours, "eager": eager}, rounds=11)
    yield Row(work, times["ours"], "eager PyTorch", times["eager"])


def add_constant_row() -> Row:
    x = torch.randn(4 * 2**20)
    functions = {"ours": lambda: torch.ops.examples.add_constant(x), "torch": lambda: x + 10}
    times = interleaved(functions, rounds=501)
    return Row("add_constant, 4M floats", times["ours"], "x + 10", times["torch"], 1.05)


def load_tuned() -> bool:
    if not any((BUILD_DIR / "lib").glob("libfma_peak.*")):
        print("Skipping the tuned kernels, because Highway was not found", file=sys.stderr)
        return False
    for library in ("examples_torch", "fma_peak"):
        torch.ops.load_library(built_library(library))  # type: ignore[no-untyped-call]
    return True


def rows() -> Iterator[Row]:
    if not load_tuned():
        return
    yield from attention_rows(6, 1500, 64, causal=False, target=1 / 1.2)
    yield from attention_rows(8, 4096, 128, causal=True, target=1.0)
    yield one_query_row()
    yield backward_row()
    for sizes in PRODUCTS:
        yield from matmul_rows(*sizes)
    yield from grayscale_rows()
    yield add_constant_row()
