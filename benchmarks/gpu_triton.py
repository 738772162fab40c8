"""An addition in Triton, as the peer of a call's cost."""

import torch
import triton
import triton.language as tl

BLOCK = 1024


@triton.jit  # type: ignore[untyped-decorator, unused-ignore]
def _add(x: tl.tensor, y: tl.tensor, out: tl.tensor, count: tl.tensor, block: tl.constexpr) -> None:
    places = tl.program_id(0) * block + tl.arange(0, block)
    is_inside = places < count
    sums = tl.load(x + places, is_inside) + tl.load(y + places, is_inside)
    tl.store(out + places, sums, is_inside)


def add(x: torch.Tensor, y: torch.Tensor) -> torch.Tensor:
    out = torch.empty_like(x)
    _add[(triton.cdiv(x.numel(), BLOCK),)](x, y, out, x.numel(), BLOCK)
    return out
