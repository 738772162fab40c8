"""What a library says about its ops, as plain data. For a plan, ask `Op.native`."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

from . import _native


@dataclass(frozen=True)
class Param:
    """An argument or a result."""

    name: str
    index: int  # Among the arguments, or among the results.
    kind: Literal["tensor", "integer", "real", "boolean", "string", "other"]
    wrappers: tuple[Literal["optional", "list"], ...]  # The outermost first.
    type: str  # As a schema writes it.
    batched: bool  # Its shape text starts with `...`.
    dimensions: tuple[str | int, ...]  # The rest of its shape text.
    sets_size: bool  # An integer that shape text or a shape function names.
    numeric: bool  # A graph can compute it: a number, a boolean or a flat list of them.
    has_default: bool
    default: Any
    keyword_only: bool
    mutated: bool
    differentiable: bool
    saved: bool  # A derivative needs its value.
    hidden: bool  # Saved-only, or the count of a trim.
    like: int | None  # The argument whose sizes a result has.
    cut_to: int | None  # The result that counts its valid rows.

    @property
    def optional(self) -> bool:
        return self.wrappers[:1] == ("optional",)


class Derivative(NamedTuple):
    """Another op, bound to this one."""

    name: str
    outputs: tuple[int, ...]  # Per visible result of it: the argument (backward) or result (jvp).


class Node(NamedTuple):
    """How the op appears in an ONNX graph."""

    domain: str
    op_type: str
    opset_version: int
    inputs: tuple[Param, ...]
    outputs: tuple[Param, ...]


@dataclass(frozen=True, eq=False)
class Op:
    native: _native.Op
    name: str  # As in "demo::add".
    overload: str  # Empty for the default one.
    inner_name: str  # The full name of the op in PyTorch that has its kernels.
    schema: str
    doc: str
    devices: tuple[str, ...]
    portable: bool
    side_effects: bool
    slices_are_independent: bool  # Shards along `...` can run alone.
    backward_runs_on_shards: bool  # Gradients without `...` are then sums over the shards.
    arguments: tuple[Param, ...]
    results: tuple[Param, ...]  # Hidden ones too.
    backward: Derivative | None
    jvp: Derivative | None
    vmap: str | None
    node: Node

    @property
    def full_name(self) -> str:
        return f"{self.name}.{self.overload}" if self.overload else self.name

    def bind(self, args: Sequence[Any], kwargs: dict[str, Any]) -> list[Any]:
        """One value per argument, with the defaults filled in."""
        return self.native.bind(tuple(args), kwargs)

    def plan_results(self, values: Sequence[Any]) -> tuple[tuple[tuple[int, ...], str], ...]:
        """The untrimmed shape and the dtype of every result. Arrays need no data."""
        return self.native.plan_results(
            tuple(
                (tuple(value.shape), str(value.dtype).removeprefix("torch."))
                if param.kind == "tensor" and value is not None
                else value
                for param, value in zip(self.arguments, values, strict=True)
            )
        )

    def batch_axes(self, arrays: Sequence[tuple[Param, Any]]) -> "BatchAxes":
        """Sizes may be symbolic: it matters only which are 1."""
        shapes = [(p.index, [1 if size == 1 else 2 for size in x.shape]) for p, x in arrays]
        found = zip(arrays, self.native.batch_axes(shapes), strict=True)
        return BatchAxes({param.index: axes for (param, _), axes in found})


@dataclass(frozen=True)
class BatchAxes:
    """The dimension of a call's `...` that each dimension of a tensor runs along, or None."""

    by_argument: dict[int, tuple[int | None, ...]]

    @property
    def used(self) -> set[int]:
        return {axis for axes in self.by_argument.values() for axis in axes if axis is not None}

    def of_result(self, result: Param, rank: int) -> tuple[int | None, ...]:
        if result.mutated or result.like is not None:
            return self.by_argument[result.index if result.like is None else result.like]
        leading = rank - len(result.dimensions)
        return tuple(d if d < leading and d in self.used else None for d in range(rank))


def describe(native: _native.Op) -> Op:
    fields = native.describe()
    for key in ("arguments", "results"):
        fields[key] = tuple(Param(**param) for param in fields[key])
    for key in ("backward", "jvp"):
        fields[key] = fields[key] and Derivative(*fields[key])
    domain, op_type, version, inputs, outputs = fields["node"]
    inputs = tuple(fields["arguments"][index] for index in inputs)
    fields["node"] = Node(domain, op_type, version, inputs, tuple(Param(**p) for p in outputs))
    return Op(native, **fields)


def as_returned(results: Sequence[Any]) -> Any:
    """None, the one result, or a tuple."""
    return tuple(results) if len(results) > 1 else results[0] if results else None
