"""A call as autograd sees it, and the call of a derivative from what is kept of that."""

from collections.abc import Container, Iterable, Sequence
from functools import partial
from typing import Any, NamedTuple

import torch

from ...._description import Derivative, Param, grouped
from ... import recipe
from ..private_dispatch import below_autograd, in_dual_level, is_subclass
from .op import StableOp, Values
from .wrappers import trimmed


class Outline(NamedTuple):
    """A tensor without its elements."""

    shape: torch.Size
    dtype: torch.dtype
    device: torch.device

    @staticmethod
    def of(tensor: torch.Tensor | None) -> "Outline | None":
        return None if tensor is None else Outline(tensor.shape, tensor.dtype, tensor.device)


class FlatCall:
    """One row of values: the arguments and then the results, with lists of `length` spread out."""

    def __init__(self, stable: StableOp, length: int) -> None:
        op = stable.op
        self.inputs, self.outputs = (
            [param for param in params for _ in range(length if param.is_tensor_list else 1)]
            for params in (op.arguments, op.results)
        )
        # For each input, its place in its list, if it is in one.
        self.items = [
            k for p in op.arguments for k in (range(length) if p.is_tensor_list else [None])
        ]
        self._params = (*op.arguments, *op.results)
        self.has_lists = any(param.is_tensor_list for param in self._params)
        kept = dict.fromkeys(self._params, "nothing") | (op.backward.kept if op.backward else {})
        # A gradient that cannot be computed needs a shape too, while it is traced.
        obstacles = stable.obstacles(frozenset(p.index for p in op.results if p.differentiable))
        kept |= {p: "outline" for p in stable.tensors if obstacles[p.index] and kept[p] != "whole"}
        row = [*self.inputs, *self.outputs]
        whole = [place for place, param in enumerate(row) if kept[param] == "whole"]
        # The places of what a backward needs: tensors, other values, and the outlines of tensors.
        self.saved = [place for place in whole if row[place].kind == "tensor"]
        self.others = [place for place in whole if row[place].kind != "tensor"]
        self.outlined = [place for place, param in enumerate(row) if kept[param] == "outline"]
        self.stored = [row[place] for place in (*self.saved, *self.others, *self.outlined)]
        self.constant = [i for i, param in enumerate(self.outputs) if not param.differentiable]

    def by_param(self, owners: Sequence[Param], leaves: Sequence[Any]) -> dict[Param, Any]:
        if not self.has_lists:
            return dict(zip(owners, leaves, strict=True))
        return dict(zip(self._params, grouped(self._params, owners, leaves), strict=True))


def spread(params: Iterable[Param], values: Values) -> list[Any]:
    pairs = zip(params, values, strict=True)
    return [item for param, value in pairs for item in (value if param.is_tensor_list else [value])]


def call_derivative(
    self: StableOp,
    derivative: Derivative,
    values: dict[Param, Any],
    flows: dict[Param, Any],
    needed: Container[Param],
) -> dict[Param, Any]:
    """Gives the gradient of each argument, or the tangent of each result, that it has."""

    def zeros_like(model: torch.Tensor | Outline) -> torch.Tensor:
        """They are of the kind of the other derivatives: a DTensor refuses a plain tensor."""
        given = (x for param, flow in flows.items() for x in param.arrays_in(flow))
        other = next((x for x in given if x is not None and is_subclass(x)), None)
        make = torch.zeros if other is None else other.new_zeros
        return make(model.shape, dtype=model.dtype, device=model.device)

    rule, trim = self.find(derivative.name), partial(trimmed, self)
    arguments = recipe.arguments_for(
        self.op, derivative, values, flows, needed, rule.public.defaults, zeros_like, trim
    )
    results = call_rule(rule, arguments)
    return dict(zip(derivative.targets, results, strict=True))


def call_rule(rule: StableOp, arguments: Values) -> tuple[Any, ...]:
    if torch.is_grad_enabled() or in_dual_level() or len(rule.callees) > 1:
        return rule.public(arguments)
    with below_autograd():  # Its kernel for autograd, which is Python, would only pass the call on.
        return rule.public(arguments)
