"""Calls an op's backward."""

from collections.abc import Sequence
from typing import Any

import torch

from .... import _lost_errors
from .. import private_dispatch
from .flat_call import FlatCall, call_derivative
from .op import StableOp

_MISSING = "opwright_stable::missing_gradient"


def run_backward(
    self: StableOp,
    flat: FlatCall,
    stored: Sequence[Any],
    needed: Sequence[int],
    gradients: Sequence[Any],
) -> list[Any]:
    """Gives a gradient or None for each of `flat.inputs`. `needed` has places among those."""
    computed: list[Any] = [None] * len(flat.inputs)
    flowing = [p.index for p, x in zip(flat.outputs, gradients, strict=True) if x is not None]
    if not flowing:
        return computed
    values, obstacles = flat.by_param(flat.stored, stored), self.obstacles(frozenset(flowing))
    wanted = {flat.inputs[place] for place in needed if not obstacles[flat.inputs[place].index]}
    found = {}
    if wanted and self.op.backward:
        flows = flat.by_param(flat.outputs, gradients)
        try:
            found = call_derivative(self, self.op.backward, values, flows, wanted)
        except RuntimeError as error:
            _lost_errors.of_bodies.raise_original(error)
    for place in needed:
        param = flat.inputs[place]
        value = found[param] if param in wanted else values[param]
        if flat.items[place] is not None:
            value = value[flat.items[place]]
        computed[place] = (
            value if param in wanted else missing_gradient(value, gradients, obstacles[param.index])
        )
    return computed


def needed_places(ctx: Any) -> list[int]:
    places = [place for place, needs in enumerate(ctx.needs_input_grad[1:]) if needs]
    # torch.autograd.grad may have no use for some of them, but it has for one.
    if len(places) == 1 or torch.compiler.is_dynamo_compiling():
        return places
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
