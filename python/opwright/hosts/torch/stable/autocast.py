"""Casts an op's inputs as the engine's plan says."""

from typing import Any

import torch

from ...._description import Param, as_returned
from .. import private_dispatch
from .op import Callee, StableOp, Values, mapped_results, name_of


def run_autocast(self: StableOp, callee: Callee, key: str, values: Values) -> Any:
    dtypes = [(param.index, name_of(tensor.dtype)) for param, tensor in self.given(values)]
    out_dtype = next((name_of(value) for value in values if isinstance(value, torch.dtype)), "")
    device = key.removeprefix("Autocast").lower().replace("use1", "useone")
    lower = name_of(torch.get_autocast_dtype(device))
    casts, common, casts_back = self.op.native.plan_casts(dtypes, lower, out_dtype)
    remaining = iter(casts)

    def cast_back(result: Param, tensor: torch.Tensor) -> torch.Tensor:
        return _cast(tensor, casts_back[result.index] if name_of(tensor.dtype) == common else None)

    with private_dispatch.without_key(key):
        results = callee(self.mapped(values, lambda _, tensor: _cast(tensor, next(remaining))))
        return as_returned(mapped_results(callee.results, results, cast_back))


def _cast(tensor: torch.Tensor, dtype: str | None) -> torch.Tensor:
    return tensor.to(getattr(torch, dtype)) if dtype else tensor
