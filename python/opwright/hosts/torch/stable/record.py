"""What a derivative keeps of a call, and how its parameters get their values from that."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

import torch

from ...._description import Derivative, Op, Param, grouped
from ..private_dispatch import is_subclass
from ..routes import schema_default
from .op import StableOp, Values
from .wrappers import trimmed

if TYPE_CHECKING:
    from ...._native import Source


class Outline(NamedTuple):
    """A tensor without its elements."""

    shape: torch.Size
    dtype: torch.dtype
    device: torch.device

    @staticmethod
    def of(tensor: torch.Tensor | None) -> "Outline | None":
        return None if tensor is None else Outline(tensor.shape, tensor.dtype, tensor.device)


@dataclass(frozen=True)
class Ports:
    """Autograd sees a call as one row: the arguments, then the results, with lists spread out."""

    inputs: list[Param]
    outputs: list[Param]
    # Places in that row, of what a backward needs:
    saved: list[int]  # Tensors.
    kept: list[int]  # Other values.
    outlined: list[int]  # Tensors of which an Outline will do.
    constant: list[int]  # Among the outputs, those that are non-differentiable.

    @staticmethod
    def of(op: Op, length: int) -> "Ports":
        inputs, outputs = (
            [param for param in params for _ in range(length if param.is_tensor_list else 1)]
            for params in (op.arguments, op.results)
        )
        whole, outlined = _needs_of_backward(op)
        row = list(enumerate([*inputs, *outputs]))
        return Ports(
            inputs,
            outputs,
            saved=[i for i, param in row if param in whole and param.kind == "tensor"],
            kept=[i for i, param in row if param in whole and param.kind != "tensor"],
            outlined=[i for i, param in row if param in outlined - whole],
            constant=[i for i, param in enumerate(outputs) if not param.differentiable],
        )


def spread(params: Iterable[Param], values: Values) -> list[Any]:
    pairs = zip(params, values, strict=True)
    return [item for param, value in pairs for item in (value if param.is_tensor_list else [value])]


def referent(op: Op, kind: str, index: int) -> Param:
    return (op.results if kind.startswith(("result", "gradient")) else op.arguments)[index]


def _needs_of_backward(op: Op) -> tuple[set[Param], set[Param]]:
    whole, outlined = set(), set()
    for kind, index, _, is_trimmed in op.backward.inputs if op.backward else ():
        if kind in ("need", "none"):
            continue
        param = referent(op, kind, index)
        if kind in ("argument", "result"):
            whole.add(param)
        elif kind != "gradient" or len(op.results) > 1 or param.is_tensor_list:
            outlined.add(param)
        if is_trimmed and param.cut_to is not None:
            whole.add(op.results[param.cut_to])
    # A gradient that cannot be computed needs a shape too, while it is traced.
    obstacles = op.native.obstacles(
        {result.index for result in op.results if result.differentiable}
    )
    outlined |= {p for p in op.arguments if p.kind == "tensor" and obstacles[p.index]}
    return whole, outlined


class Record:
    """The values of a call by parameter. Each tensor is whole, an Outline, or None if not kept."""

    def __init__(self, stable: StableOp, ports: Ports, row: Sequence[Any]) -> None:
        params = (*stable.op.arguments, *stable.op.results)
        self._stable = stable
        self.values = dict(
            zip(params, grouped(params, [*ports.inputs, *ports.outputs], row), strict=True)
        )

    def call(
        self, derivative: Derivative, sources: Sequence["Source"], flowing: dict[Param, Any]
    ) -> tuple[Any, ...]:
        """`flowing` has the gradient of each result, or the tangent of each argument."""
        rule = self._stable.find(derivative.name)
        pairs = zip(rule.op.arguments, sources, strict=True)
        return rule.public(
            [self._value(rule.op, param, source, flowing) for param, source in pairs]
        )

    def _value(self, rule: Op, param: Param, source: "Source", flowing: dict[Param, Any]) -> Any:
        kind, index, dimension, is_trimmed = source
        if kind in ("none", "yes", "no"):
            return None if kind == "none" else kind == "yes"
        owner = referent(self._stable.op, kind, index)
        value = self.values[owner]
        if kind.endswith("_dtype"):
            return next(
                (x.dtype for x in _items(owner, value) if x is not None), schema_default(param)
            )
        if kind.endswith(("_size", "_shape")):
            return None if value is None else self._size(rule, owner, value.shape, kind, dimension)
        if kind in ("gradient", "tangent"):
            pairs = zip(_items(owner, flowing[owner]), _items(owner, value), strict=True)
            given = (x for p, each in flowing.items() for x in p.arrays_in(each) if x is not None)
            other = next(given, None)
            filled = [_zeros(m, other) if x is None and m is not None else x for x, m in pairs]
            value = filled if owner.is_tensor_list else filled[0]
        if is_trimmed and owner.cut_to is not None:
            count = self.values[self._stable.op.results[owner.cut_to]]
            return trimmed(self._stable, owner, value, count)
        return value

    def _size(self, rule: Op, owner: Param, shape: torch.Size, kind: str, dimension: int) -> Any:
        if kind.endswith("_shape"):
            return list(shape)
        if not -len(shape) <= dimension < len(shape):
            raise self._stable.error(
                f"{rule.name} takes {owner.name}.size({dimension}), "
                f"but {owner.name} has rank {len(shape)}"
            )
        return shape[dimension]


def _items(param: Param, value: Any) -> list[Any]:
    return list(value) if param.is_tensor_list else [value]


def _zeros(model: torch.Tensor | Outline, other: torch.Tensor | None) -> torch.Tensor:
    """They are of the kind of the `other` derivatives: a DTensor refuses to meet a plain tensor."""
    make = other.new_zeros if other is not None and is_subclass(other) else torch.zeros
    return make(model.shape, dtype=model.dtype, device=model.device)
