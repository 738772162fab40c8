"""Calls an op's backward."""

from collections.abc import Sequence
from typing import Any

import torch

from ...._description import grouped
from ....python_ops.runner import raise_original
from .. import private_dispatch
from .op import StableOp
from .record import Ports, Record, spread

_MISSING = "opwright_stable::missing_gradient"


def run_backward(
    self: StableOp,
    ports: Ports,
    stored: Sequence[Any],
    needed: Sequence[int],
    gradients: Sequence[Any],
) -> list[Any]:
    """Gives a gradient or None for each of `ports.inputs`. `needed` has places among those."""
    op = self.op
    flowing = {p.index for p, x in zip(ports.outputs, gradients, strict=True) if x is not None}
    computed: list[Any] = [None] * len(ports.inputs)
    if not flowing:
        return computed
    row: list[Any] = [None] * (len(ports.inputs) + len(ports.outputs))
    places = (*ports.saved, *ports.kept, *ports.outlined)
    for place, value in zip(places, stored, strict=True):
        row[place] = value
    obstacles = op.native.obstacles(flowing)
    for place in needed:
        if obstacle := obstacles[ports.inputs[place].index]:
            computed[place] = missing_gradient(row[place], gradients, obstacle)
    wanted = {ports.inputs[place].index for place in needed if computed[place] is None}
    if op.backward is None or not wanted:
        return computed
    by_result = dict(zip(op.results, grouped(op.results, ports.outputs, gradients), strict=True))
    try:
        given = Record(self, ports, row).call(
            op.backward, op.native.plan_backward(flowing, wanted), by_result
        )
    except RuntimeError as error:
        raise_original(error)
    places_needed = set(needed)
    for index, value in zip(op.backward.outputs, given, strict=True):
        param = op.arguments[index]
        own = [place for place, owner in enumerate(ports.inputs) if owner is param]
        for place, gradient in zip(own, spread([param], [value]), strict=True):
            if place in places_needed:
                computed[place] = gradient
    return computed


def needed_places(ctx: Any) -> list[int]:
    """torch.autograd.grad may have no use for some of the inputs that require grad."""
    places = [place for place, needs in enumerate(ctx.needs_input_grad[1:]) if needs]
    nodes = [node for node, _ in ctx.next_functions if node is not None]
    return [p for p, node in zip(places, nodes, strict=True) if private_dispatch.is_wanted(node)]


def missing_gradient(model: Any, gradients: Sequence[Any], message: str) -> Any:
    """torch.compile traces a backward that may never run, and passes zeros for results that were
    not used. There, an op raises the error, and only if a gradient is not zero."""
    if not private_dispatch.is_tracing() or torch.is_grad_enabled():
        raise RuntimeError(message)
    given = [gradient for gradient in gradients if gradient is not None]
    return torch.ops.opwright_stable.missing_gradient(given, model.shape, model.dtype, message)


def _zeros_or_error(given: list[torch.Tensor], size: Any, dtype: torch.dtype, message: str) -> Any:
    if not given[0].is_meta and any(gradient.any() for gradient in given):
        raise RuntimeError(message)
    return given[0].new_zeros(size, dtype=dtype)


torch.library.define(
    _MISSING, "(Tensor[] given, SymInt[] size, ScalarType dtype, str message) -> Tensor"
)
torch.library.impl(_MISSING, "default", _zeros_or_error)
