"""Gives an op's results their tangents, or raises."""

from collections.abc import Sequence
from typing import Any

import torch
from torch.autograd.forward_ad import unpack_dual

from ...._description import Param, grouped
from .. import private_dispatch
from .op import StableOp
from .record import Ports, Record, spread


def has_tangent(tensor: torch.Tensor) -> bool:
    return private_dispatch.in_dual_level() and unpack_dual(tensor).tangent is not None


def carries_derivative(param: Param, value: Any) -> bool:
    is_inexact = value is not None and (value.is_floating_point() or value.is_complex())
    return param.differentiable and is_inexact


def run_jvp(self: StableOp, ports: Ports, row: Sequence[Any], tangents: Sequence[Any]) -> list[Any]:
    """Gives a tangent or None for each of `ports.outputs`."""
    op = self.op
    outputs = list(zip(ports.outputs, row[len(ports.inputs) :], strict=True))
    if not any(carries_derivative(*output) for output in outputs):
        return [None] * len(outputs)
    flowing = {p.index for p, x in zip(ports.inputs, tangents, strict=True) if x is not None}
    sources = op.native.plan_jvp(flowing)
    assert op.jvp is not None
    by_argument = dict(
        zip(op.arguments, grouped(op.arguments, ports.inputs, tangents), strict=True)
    )
    # An outer level of torch.func may differentiate the jvp itself.
    with private_dispatch.with_tangents():
        primals = [
            unpack_dual(x).primal if isinstance(x, torch.Tensor) and has_tangent(x) else x
            for x in row
        ]
        record = Record(self, ports, primals)
        given = zip(op.jvp.outputs, record.call(op.jvp, sources, by_argument), strict=True)
        computed = {index: iter(spread([op.results[index]], [value])) for index, value in given}

        def tangent_of(result: Param, tensor: Any) -> Any:
            tangent = next(computed[result.index]) if result.index in computed else None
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
