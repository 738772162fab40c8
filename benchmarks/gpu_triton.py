"""An addition in Triton, as the peer of a call's cost."""

from typing import Any

import torch
import triton
from triton import language

BLOCK = 1024


@triton.jit  # type: ignore[untyped-decorator, unused-ignore]
def _add(x: Any, y: Any, out: Any, count: Any, block: language.constexpr) -> None:
    places = language.program_id(0) * block + language.arange(0, block)
    is_inside = places < count
    sums = language.load(x + places, is_inside) + language.load(y + places, is_inside)
    language.store(out + places, sums, is_inside)


def add(x: torch.Tensor, y: torch.Tensor) -> torch.Tensor:
    out = torch.empty_like(x)
    _add[(triton.cdiv(x.numel(), BLOCK),)](x, y, out, x.numel(), BLOCK)
    return out
