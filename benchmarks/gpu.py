"""Times each example beside PyTorch's own kernel on the device that is named. ./dev gpu runs it."""

import os
import sys
from collections.abc import Callable, Iterator
from functools import partial
from itertools import product

import torch
from measure import Row, built_library, interleaved
from torch.nn import functional
from torch.nn.functional import scaled_dot_product_attention

# The targets bound our time over the peer's, and were set for an H100.
HALF_THE_SPEED = 2.0

Work = Callable[[], object]


class Bench:
    def __init__(self, device: str) -> None:
        self.device = device
        self.shrink = 16 if device == "cpu" else 1  # On a CPU this only tries the script.

    def random(self, dtype: torch.dtype, *sizes: int) -> torch.Tensor:
        return (
            torch.rand(sizes, device=self.device)
            .mul(1 if dtype.is_floating_point else 255)
            .to(dtype)
        )

    def compare(self, work: str, ours: Work, name: str, peer: Work, target: float | None) -> Row:
        calls = 10

        def queued(function: Work) -> Work:
            def run() -> None:
                for _ in range(calls):
                    function()
                getattr(torch, self.device).synchronize()

            return run

        times = interleaved({"ours": queued(ours), "peer": queued(peer)}, rounds=5)
        target = target if self.device == "cuda" else None
        return Row(work, times["ours"] / calls, name, times["peer"] / calls, target)

    def against_copy(self, work: str, ours: Work, moved_bytes: int, share: float = 0.85) -> Row:
        source, copy = torch.ones(2, moved_bytes // 2, dtype=torch.uint8, device=self.device)
        return self.compare(work, ours, "copy", lambda: copy.copy_(source), 1 / share)

    def addition(self, dtype: torch.dtype) -> Iterator[Row]:
        x, y = self.random(dtype, 2, 2**26 // self.shrink**2)
        work = f"add, {x.numel()} of {dtype}"

        def ours() -> object:
            return torch.ops.examples.add(x, y)

        yield self.compare(work, ours, "torch.add", lambda: x + y, None)
        yield self.against_copy(work, ours, 3 * x.nbytes)

    def formulas(self, dtype: torch.dtype, columns: int) -> Iterator[Row]:
        x, y = self.random(dtype, 2, max(2**26 // self.shrink**2 // columns, 1), columns)
        target = torch.zeros(len(x), dtype=torch.int64, device=self.device)
        cases: list[tuple[str, Callable[..., object], tuple[torch.Tensor, ...], int]] = [
            ("swiglu", lambda gate, up: functional.silu(gate) * up, (x, y), 3),
            ("rms_norm", lambda x, w: functional.rms_norm(x, w.shape, w, 1e-6), (x, y[0]), 2),
            ("softmax", lambda x: x.softmax(-1), (x,), 2),
            ("cross_entropy", partial(functional.cross_entropy, reduction="none"), (x, target), 1),
        ]
        torch.compiler.reset()
        for name, peer, inputs, passes in cases:
            work = f"{name}, {list(x.shape)}, {dtype}"
            ours = partial(getattr(torch.ops.examples, name), *inputs)
            yield self.against_copy(work, ours, passes * x.nbytes, share=0.8)
            compiled = partial(torch.compile(peer, dynamic=False), *inputs)
            yield self.compare(work, ours, "Inductor", compiled, 1.0)

    def grayscale(self) -> Iterator[Row]:
        side = 8192 // self.shrink
        image = self.random(torch.uint8, side, side, 3)
        work = f"grayscale, {side} x {side}"

        def ours() -> object:
            return torch.ops.examples.grayscale(image)

        yield self.compare(
            work, ours, "ATen", lambda: torch.ops.examples.grayscale_aten(image), None
        )
        yield self.against_copy(work, ours, 4 * side * side)

    def roi_align(self) -> Iterator[Row]:
        try:
            from torchvision.ops import roi_align  # type: ignore[import-not-found, unused-ignore]
        except ImportError:
            print("Skipped timing ROIAlign: its peer is in torchvision, which is not installed.")
            return
        features = self.random(torch.float32, 1, 256 // self.shrink, 200, 200)
        corners = 100 * self.random(torch.float32, 1000, 2)
        rois = torch.cat([torch.zeros_like(corners[:, :1]), corners, corners + 50], dim=1)
        yield self.compare(
            "roi_align, 1000 boxes",
            lambda: torch.ops.examples.roi_align(features, rois, 7, 7, 1.0, 2),
            "torchvision",
            lambda: roi_align(features, rois, 7, 1.0, 2),
            None,
        )

    def products(self, dtype: torch.dtype, tensor_cores: bool) -> Iterator[Row]:
        os.environ["OPWRIGHT_EXAMPLES_TENSOR_CORES"] = str(int(tensor_cores))
        kind = f"{dtype}, tensor cores" if tensor_cores else str(dtype)
        target = HALF_THE_SPEED if tensor_cores else None
        size = (4096 if self.device == "cuda" else 1024) // self.shrink
        a, b = self.random(dtype, 2, size, size)
        yield self.compare(
            f"matmul, {size}^3, {kind}",
            lambda: torch.ops.examples.matmul(a, b),
            "torch.matmul",
            lambda: a @ b,
            target,
        )
        for head in (64, 128):
            yield self.attention(self.random(dtype, 3, 2, 16, size, head), kind, target)

    def attention(self, qkv: torch.Tensor, kind: str, target: float | None) -> Row:
        q, k, v = qkv
        return self.compare(
            f"attention, {list(q.shape)}, {kind}",
            lambda: torch.ops.examples.attention(q, k, v),
            "scaled_dot_product_attention",
            lambda: scaled_dot_product_attention(q, k, v),
            target,
        )

    def rows(self) -> Iterator[Row]:
        yield from self.grayscale()
        for dtype in (torch.float32, torch.bfloat16):
            yield from self.addition(dtype)
            yield from self.products(dtype, tensor_cores=False)
        if self.device == "cuda":
            yield from self.products(torch.bfloat16, tensor_cores=True)
        if self.device != "mps":
            yield from self.roi_align()
            for dtype, columns in product((torch.float32, torch.bfloat16), (64, 2048, 49152)):
                yield from self.formulas(dtype, columns)


def main(device: str) -> None:
    torch.ops.load_library(built_library("examples_torch"))  # type: ignore[no-untyped-call]
    name = torch.cuda.get_device_name() if device == "cuda" else device
    print(f"{name}, PyTorch {torch.__version__}. A copy moves as many bytes as the op does.")
    for row in Bench(device).rows():
        verdict = ""
        if row.target is not None:
            verdict = (
                f" (target {row.target:.2f}: {'met' if row.ratio <= row.target else 'MISSED'})"
            )
        print(f"{row.work}: {row.ours * 1e3:.3f} ms, {row.ratio:.2f} x {row.peer_name}{verdict}")


if __name__ == "__main__":
    main(sys.argv[1])
