"""Times the examples beside PyTorch's own kernels on the device that is named. ./dev gpu runs it.

The most telling rows come first, since it may be stopped at any time. The targets bound our time
over the peer's, and were set for an H100.
"""

import os
import statistics
import sys
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from importlib.util import find_spec
from typing import Any, NamedTuple

import torch
from bench_rowwise import add_rms_norm, rms_norm
from measure import Row, built_library, interleaved
from peers import with_backward
from torch.nn import functional
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.nn.functional import scaled_dot_product_attention

Work = Callable[[], object]
Peers = Mapping[str, tuple[Work, float | None]]  # Each with its target.

COPY, INDUCTOR, CUBLAS, FLASH = 1 / 0.85, 1.0, 1.6, 1.25
CALLS, ROUNDS = 10, 5
ELEMENTS = 2**26  # Of a matrix, which so is larger than any cache.


class Formula(NamedTuple):
    name: str
    peer: Callable[..., Any]
    inputs: str
    moved: tuple[int, int]  # The matrices that must be read or written: forward, and backward.


FORMULAS = [
    Formula("rms_norm", rms_norm, "matrix vector", (2, 3)),
    Formula("swiglu", lambda gate, up: functional.silu(gate) * up, "matrix matrix", (3, 5)),
    Formula("softmax", lambda x: x.softmax(-1), "matrix", (2, 3)),
    Formula(
        "cross_entropy",
        lambda x, labels: functional.cross_entropy(x, labels, reduction="none"),
        "matrix labels",
        (1, 2),
    ),
    Formula("add_rms_norm", add_rms_norm, "matrix matrix vector", (4, 4)),
    Formula(
        "layer_norm",
        lambda x, weight, bias: functional.layer_norm(x, weight.shape, weight, bias),
        "matrix vector vector",
        (2, 3),
    ),
]


def seconds_on_cuda(function: Work) -> float:
    """Of the kernels alone: the GPU sleeps until the CPU has queued them all."""
    start, end = (torch.Event("cuda", enable_timing=True) for _ in range(2))
    torch.cuda._sleep(30_000_000)  # type: ignore[no-untyped-call]
    start.record()
    for _ in range(CALLS):
        function()
    end.record()
    end.synchronize()
    return start.elapsed_time(end) / 1e3 / CALLS


class Bench:
    def __init__(self, device: str) -> None:
        self.device = device
        self.shrink = 16 if device == "cpu" else 1  # On a CPU this only tries the script.

    def random(self, dtype: torch.dtype, *sizes: int) -> torch.Tensor:
        scale = 1 if dtype.is_floating_point else 255
        return torch.rand(sizes, device=self.device).mul(scale).to(dtype)

    def copy_of(self, moved_bytes: int) -> Work:
        source, copy = torch.ones(2, moved_bytes // 2, dtype=torch.uint8, device=self.device)
        return lambda: copy.copy_(source)

    def seconds(self, functions: Mapping[str, Work]) -> dict[str, float]:
        if self.device != "cuda":
            wait = getattr(torch, self.device).synchronize
            waiting = {name: partial(lambda f: (f(), wait()), f) for name, f in functions.items()}
            return interleaved(waiting, rounds=ROUNDS)
        for function in functions.values():
            function()
        rounds = [[seconds_on_cuda(f) for f in functions.values()] for _ in range(ROUNDS)]
        return dict(zip(functions, map(statistics.median, zip(*rounds, strict=True)), strict=True))

    def compare(self, work: str, ours: Work, peers: Peers) -> list[Row]:
        times = self.seconds({"ours": ours, **{name: peer for name, (peer, _) in peers.items()}})
        return [
            Row(work, times["ours"], name, times[name], target if self.device == "cuda" else None)
            for name, (_, target) in peers.items()
        ]

    def cost_of_a_call(self) -> list[Row]:
        """To the CPU, for kernels so small that the GPU keeps up."""
        x = self.random(torch.float32, 16)
        functions: dict[str, Callable[..., object]] = {"ours": torch.ops.examples.add}
        functions["torch.add"] = torch.add
        if find_spec("triton") and (self.device == "cuda" or "TRITON_INTERPRET" in os.environ):
            import gpu_triton

            functions["a launch of Triton"] = gpu_triton.add
        calls = {name: partial(function, x, x) for name, function in functions.items()}
        times = interleaved(calls, rounds=21, calls=200 // self.shrink)
        ours = times.pop("ours")
        return [Row("a call's cost to the CPU", ours, name, time) for name, time in times.items()]

    def formula(self, formula: Formula, dtype: torch.dtype, columns: int) -> Iterator[list[Row]]:
        rows = max(ELEMENTS // self.shrink**2 // columns, 1)
        draw = {
            "matrix": lambda: self.random(dtype, rows, columns).requires_grad_(),
            "vector": lambda: self.random(dtype, columns).requires_grad_(),
            "labels": lambda: torch.randint(columns, (rows,), device=self.device),
        }
        inputs = [draw[kind]() for kind in formula.inputs.split()]
        torch.compiler.reset()
        compiled = torch.compile(formula.peer, dynamic=False)
        passes: list[tuple[str, Callable[..., Work], int]] = [
            ("forward", partial, formula.moved[0]),
            ("forward and backward", with_backward, sum(formula.moved)),
        ]
        for name, call, moved in passes:
            peers = {
                "a copy": (self.copy_of(moved * inputs[0].nbytes), COPY),
                "Inductor": (call(compiled, *inputs), INDUCTOR),
                "eager": (call(formula.peer, *inputs), None),
            }
            work = f"{formula.name}, {[rows, columns]}, {dtype}, {name}"
            yield self.compare(
                work, call(getattr(torch.ops.examples, formula.name), *inputs), peers
            )

    def formulas(self, dtype: torch.dtype, columns: int, count: int = 6) -> Iterator[list[Row]]:
        for formula in FORMULAS[:count] if self.device != "mps" else ():
            yield from self.formula(formula, dtype, columns)

    def loops(self) -> Iterator[list[Row]]:
        examples, side = torch.ops.examples, 8192 // self.shrink
        for dtype in (torch.bfloat16, torch.float32):
            x, y = self.random(dtype, 2, side * side)
            peers: Peers = {
                "a copy": (self.copy_of(3 * x.nbytes), COPY),
                "eager": (partial(x.add, y), None),
            }
            yield self.compare(f"add, {len(x)}, {dtype}", partial(examples.add, x, y), peers)
        image = self.random(torch.uint8, side, side, 3)
        peers = {
            "a copy": (self.copy_of(4 * side * side), COPY),
            "eager": (partial(examples.grayscale_aten, image), None),
        }
        yield self.compare(f"grayscale, {[side, side]}", partial(examples.grayscale, image), peers)

    def products(self, dtype: torch.dtype, tensor_cores: bool) -> Iterator[list[Row]]:
        os.environ["OPWRIGHT_EXAMPLES_TENSOR_CORES"] = str(int(tensor_cores))
        kind = f"{dtype}, tensor cores" if tensor_cores else str(dtype)
        size = (4096 if self.device == "cuda" else 1024) // self.shrink
        a, b = self.random(dtype, 2, size, size)
        ours: Work = partial(torch.ops.examples.matmul, a, b)
        peer: Work = partial(torch.matmul, a, b)
        target = CUBLAS if tensor_cores else None
        yield self.compare(f"matmul, {size}^3, {kind}", ours, {"eager": (peer, target)})
        for head in (64, 128):
            qkv = self.random(dtype, 3, 2, 16, size, head)
            ours = partial(torch.ops.examples.attention, *qkv)
            peer, target = partial(flash_attention, *qkv), FLASH if tensor_cores else None
            work = f"attention, {list(qkv[0].shape)}, {kind}"
            yield self.compare(work, ours, {"eager": (peer, target)})

    def roi_align(self) -> Iterator[list[Row]]:
        if self.device == "mps" or not find_spec("torchvision"):
            print("Skipped ROIAlign: it needs torchvision as its peer, and has no Metal kernel.")
            return
        from torchvision.ops import roi_align

        features = self.random(torch.float32, 1, 256 // self.shrink, 200, 200)
        corners = 100 * self.random(torch.float32, 1000, 2)
        rois = torch.cat([torch.zeros_like(corners[:, :1]), corners, corners + 50], dim=1)
        ours = partial(torch.ops.examples.roi_align, features, rois, 7, 7, 1.0, 2)
        peer = partial(roi_align, features, rois, 7, 1.0, 2)
        yield self.compare("roi_align, 1000 boxes", ours, {"torchvision": (peer, None)})

    def comparisons(self) -> Iterator[list[Row]]:
        yield self.cost_of_a_call()
        yield from self.loops()
        if self.device == "cuda":
            yield from self.products(torch.bfloat16, tensor_cores=True)
        yield from self.formulas(torch.bfloat16, 2048)
        yield from self.products(torch.float32, tensor_cores=False)
        yield from self.roi_align()
        for dtype, columns in (
            (torch.bfloat16, 64),
            (torch.bfloat16, 49152),
            (torch.float32, 2048),
        ):
            yield from self.formulas(dtype, columns, count=4)


def flash_attention(q: torch.Tensor, k: torch.Tensor, v: torch.Tensor) -> torch.Tensor:
    """PyTorch might choose cuDNN's kernel. It has no flash kernel for float32."""
    kinds = [SDPBackend.FLASH_ATTENTION, SDPBackend.EFFICIENT_ATTENTION, SDPBackend.MATH]
    with sdpa_kernel(kinds, set_priority=True):
        return scaled_dot_product_attention(q, k, v)


def ratio_text(row: Row) -> str:
    text = f"{row.ratio:.2f} x {row.peer_name}"
    if row.target is None:
        return text
    return f"{text} ({'meets' if row.ratio <= row.target else 'MISSES'} {row.target:.2f})"


def main(device: str) -> None:
    torch.ops.load_library(built_library("examples_torch"))  # type: ignore[no-untyped-call]
    print("A copy moves as many bytes as the op must.")
    for rows in Bench(device).comparisons():
        print(f"{rows[0].work}: {rows[0].ours * 1e6:.1f} us;", ", ".join(map(ratio_text, rows)))


if __name__ == "__main__":
    main(sys.argv[1])
