"""Gives an op's results their tangents, or raises."""

from collections.abc import Sequence
from typing import Any

import torch
from torch.autograd.forward_ad import unpack_dual

from ...._description import Param
from .. import private_dispatch
from .flat_call import FlatCall, call_derivative
from .op import StableOp


def has_tangent(tensor: torch.Tensor) -> bool:
    return private_dispatch.in_dual_level() and unpack_dual(tensor).tangent is not None


def carries_derivative(param: Param, value: Any) -> bool:
    is_inexact = value is not None and (value.is_floating_point() or value.is_complex())
    return param.differentiable and is_inexact


def run_jvp(
    self: StableOp, flat: FlatCall, row: Sequence[Any], tangents: Sequence[Any]
) -> list[Any]:
    """Gives a tangent or None for each of `flat.outputs`."""
    op = self.op
    outputs = list(zip(flat.outputs, row[len(flat.inputs) :], strict=True))
    if not any(carries_derivative(*output) for output in outputs):
        return [None] * len(outputs)
    flowing = {p.index for p, x in zip(flat.inputs, tangents, strict=True) if x is not None}
    op.native.check_tangents(flowing)
    assert op.jvp is not None
    # An outer level of torch.func may differentiate the jvp itself.
    with private_dispatch.with_tangents(True):
        primals = [
            unpack_dual(x).primal if isinstance(x, torch.Tensor) and has_tangent(x) else x
            for x in row
        ]
        values = flat.by_param([*flat.inputs, *flat.outputs], primals)
        found = call_derivative(
            self, op.jvp, values, flat.by_param(flat.inputs, tangents), op.results
        )
        computed = {result: iter(result.arrays_in(value)) for result, value in found.items()}

        def tangent_of(result: Param, tensor: Any) -> Any:
            tangent = next(computed[result], None) if result in computed else None
            if not carries_derivative(result, tensor):
                return None
            kind = op.native.plan_tangent(result.index)
            if kind == "poisoned":
                return torch.full_like(tensor, torch.nan)
            if tangent is None:
                return torch.zeros_like(tensor)
            if kind == "repeated":
                return tangent.expand_as(tensor)
            if result.cut_to is None or tangent.shape[0] == tensor.shape[0]:
                return tangent
            # A jvp may give only the valid rows of a trimmed result, which here still has all.
            return torch.zeros_like(tensor).slice_scatter(tangent, 0, 0, tangent.shape[0])

        return [tangent_of(*output) for output in outputs]
