"""Calls an op's backward."""

import functools
from collections.abc import Sequence
from types import NoneType
from typing import Any, NamedTuple

import torch

from .... import _lost_errors
from .. import private_dispatch
from .flat_call import FlatCall, call_derivative, call_rule
from .op import StableOp, Values

_MISSING = "opwright_stable::missing_gradient"


class _Shortcut(NamedTuple):
    """A backward that only takes what is at hand. Both have places in a row of values."""

    arguments: list[int]  # In what was stored, the gradients, and then None, False and True.
    gradients: list[int]  # In the backward's results, and then None.


@functools.cache
def _shortcut(self: StableOp, flat: FlatCall, needed: tuple[int, ...]) -> _Shortcut | None:
    """For a pass in which each result has a gradient."""
    backward, wanted = self.op.backward, [flat.inputs[place] for place in needed]
    obstacles = self.obstacles(frozenset(result.index for result in self.op.results))
    if not backward or flat.has_lists or any(obstacles[param.index] for param in wanted):
        return None
    places: dict[tuple[str, Any], int] = {("none", None): -3}
    places |= {("value", param): place for place, param in enumerate(flat.stored)}
    places |= {("flow", p): len(flat.stored) + place for place, p in enumerate(flat.outputs)}
    places |= {("need", param): -1 if param in wanted else -2 for param in flat.inputs}
    if any(each.rows or (each.kind, each.param) not in places for each in backward.sources):
        return None
    return _Shortcut(
        [places[each.kind, each.param] for each in backward.sources],
        [backward.targets.index(param) if param in wanted else -1 for param in flat.inputs],
    )


def run_backward(
    self: StableOp, flat: FlatCall, stored: Values, needed: tuple[int, ...], gradients: Values
) -> list[Any]:
    """Gives a gradient or None for each of `flat.inputs`. `needed` has places among those."""
    try:
        shortcut = _shortcut(self, flat, needed)
        if shortcut is None or NoneType in map(type, gradients):
            return _run_in_full(self, flat, stored, needed, gradients)
        assert self.op.backward is not None
        row = (*stored, *gradients, None, False, True)
        rule = self.find(self.op.backward.name)
        row = (*call_rule(rule, [row[place] for place in shortcut.arguments]), None)
        return [row[place] for place in shortcut.gradients]
    except RuntimeError as error:
        _lost_errors.of_bodies.raise_original(error)


def _run_in_full(
    self: StableOp, flat: FlatCall, stored: Values, needed: Sequence[int], gradients: Values
) -> list[Any]:
    computed: list[Any] = [None] * len(flat.inputs)
    flowing = [p.index for p, x in zip(flat.outputs, gradients, strict=True) if x is not None]
    if not flowing:
        return computed
    values, obstacles = flat.by_param(flat.stored, stored), self.obstacles(frozenset(flowing))
    wanted = {flat.inputs[place] for place in needed if not obstacles[flat.inputs[place].index]}
    found = {}
    if wanted and self.op.backward:
        flows = flat.by_param(flat.outputs, gradients)
        found = call_derivative(self, self.op.backward, values, flows, wanted)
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
