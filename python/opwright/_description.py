"""What a library says about its ops, as plain data. For a plan, ask `Op.native`."""

import importlib
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

from . import _native


@dataclass(frozen=True, eq=False)
class Param:
    """An argument or a result."""

    name: str
    index: int  # Among the arguments, or among the results.
    kind: Literal["tensor", "integer", "real", "boolean", "string", "other"]
    wrappers: tuple[Literal["optional", "list"], ...]  # The outermost first.
    type: str  # As a schema writes it.
    batched: bool  # Its shape text starts with `...`.
    dimensions: tuple[str | int, ...]  # The rest of its shape text.
    sets_size: bool  # Shape text or a shape function names it, or it asks for a result.
    numeric: bool  # A graph can compute it: a number, a boolean or a flat list of them.
    has_default: bool
    default: Any
    keyword_only: bool
    mutated: bool
    differentiable: bool
    is_seed: bool  # Of a Random.
    saved: bool  # A derivative needs its value.
    hidden: bool  # Saved-only, or the count of a trim.
    needed_by: int | None  # The argument that says whether a result is computed.
    like: int | None  # The argument whose sizes a result has.
    cut_to: int | None  # The result that counts its valid rows.

    @property
    def optional(self) -> bool:
        return self.wrappers[:1] == ("optional",)

    @property
    def is_tensor_list(self) -> bool:
        return self.kind == "tensor" and "list" in self.wrappers

    def arrays_in(self, value: Any) -> list[Any]:
        """The tensors of this parameter's value."""
        if self.kind != "tensor" or value is None:
            return []
        return list(value) if self.is_tensor_list and isinstance(value, list | tuple) else [value]

    def map_arrays(self, function: Callable[[Any], Any], value: Any) -> Any:
        """The value with each of its tensors replaced."""
        mapped = [function(array) for array in self.arrays_in(value)]
        if self.is_tensor_list and isinstance(value, list | tuple):
            return mapped
        return mapped[0] if mapped else value


def grouped(params: Iterable[Param], owners: Sequence[Param], leaves: Sequence[Any]) -> list[Any]:
    """One value for each of `params`, from leaves that each have an owner: a list, one, or None."""
    found: dict[Param, list[Any]] = {param: [] for param in params}
    for owner, leaf in zip(owners, leaves, strict=True):
        found.get(owner, []).append(leaf)
    return [own if p.is_tensor_list else own[0] if own else None for p, own in found.items()]


class Source(NamedTuple):
    """Where an argument of a derivative comes from. catalog/op.hpp explains the kinds."""

    kind: Literal["value", "flow", "size", "shape", "dtype", "need", "none"]
    param: Any  # The Param of the forward, unless the kind is "none".
    rows: Param | None  # The result that counts the rows which the derivative gets.
    dimension: int
    is_optional: bool


class Derivative(NamedTuple):
    """Another op, bound to this one. hosts/recipe.py follows it."""

    name: str
    sources: tuple[Source, ...]  # Per argument of it.
    targets: tuple[Param, ...]  # Per visible result of it: the argument (backward) or result (jvp).
    kept: dict[Param, Literal["nothing", "outline", "whole"]]  # What it needs of the forward.

    @staticmethod
    def of(
        params: Sequence[Param], name: str, sources: Any, targets: Any, kept: Any
    ) -> "Derivative":
        at = dict(enumerate(params)).get
        return Derivative(
            name,
            tuple(Source(kind, at(param), at(rows), *rest) for kind, param, rows, *rest in sources),
            tuple(params[number] for number in targets),
            dict(zip(params, kept, strict=True)),
        )


class Node(NamedTuple):
    """How the op appears in an ONNX graph."""

    domain: str
    op_type: str
    opset_version: int
    inputs: tuple[Param, ...]
    outputs: tuple[Param, ...]
    marks: dict[str, int]  # The attributes that are no arguments.


@dataclass(frozen=True, eq=False)
class Op:
    native: _native.Op
    name: str  # As in "demo::add".
    overload: str  # Empty for the default one.
    inner_name: str  # The full name of the op in PyTorch that has its kernels.
    schema: str
    doc: str
    place: str  # As in "file:line".
    devices: tuple[str, ...]
    dtypes: tuple[str, ...]  # What `T` can be.
    portable: bool
    has_fake: bool
    side_effects: bool
    has_complex: bool  # In any of its kernels.
    runs_on_shards: bool  # Shards along `...` can run alone.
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

    @property
    def seeds(self) -> list[Param]:
        return [param for param in self.arguments if param.is_seed]

    def ports(self, params: Iterable[Param], values: Sequence[Any]) -> list[Param]:
        """`params`, with each list repeated for each of its tensors in a call with these values."""
        given = zip(self.arguments, values, strict=True)
        length = next((len(value) for param, value in given if param.is_tensor_list), 0)
        return [param for param in params for _ in range(length if param.is_tensor_list else 1)]

    def is_needed(self, result: Param, values: Sequence[Any]) -> bool:
        return result.needed_by is None or bool(values[result.needed_by])

    def plan_results(self, values: Sequence[Any]) -> list[tuple[Param, tuple[int, ...], str]]:
        """The untrimmed shape and the dtype of each tensor of each result. Arrays need no data."""

        def type_of(array: Any) -> tuple[tuple[int, ...], str | None]:
            return tuple(array.shape), dtype_name(array.dtype)

        given = zip(self.arguments, values, strict=True)
        types = self.native.plan_results(tuple(p.map_arrays(type_of, value) for p, value in given))
        planned = zip(self.results, types, strict=True)
        return [(p, shape, dtype) for p, found in planned for shape, dtype in p.arrays_in(found)]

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
    params = fields["arguments"] + fields["results"]
    for key in ("backward", "jvp"):
        fields[key] = fields[key] and Derivative.of(params, *fields[key])
    domain, op_type, version, inputs, outputs, marks = fields["node"]
    inputs = tuple(fields["arguments"][index] for index in inputs)
    outputs = tuple(fields["arguments" if mutated else "results"][i] for mutated, i in outputs)
    fields["node"] = Node(domain, op_type, version, inputs, outputs, marks)
    return Op(native, **fields)


def as_returned(results: Sequence[Any]) -> Any:
    """None, the one result, or a tuple."""
    return tuple(results) if len(results) > 1 else results[0] if results else None


def listed(items: Any) -> list[Any]:
    """One name or dtype stands for a list of it."""
    return [items] if isinstance(items, str | type) or not isinstance(items, Iterable) else [*items]


def dtype_name(dtype: object) -> str | None:
    """As in "float32", for a name or any library's dtype. None for anything else."""
    if isinstance(dtype, str):
        return dtype
    if type(dtype).__module__ == "torch":
        return str(dtype).removeprefix("torch.") if type(dtype).__name__ == "dtype" else None
    try:
        return None if dtype is None else str(importlib.import_module("numpy").dtype(dtype).name)
    except TypeError:
        return None
