"""What a library says about its ops, as plain data."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

from . import _native


@dataclass(frozen=True)
class Param:
    """An argument or a result."""

    name: str
    kind: Literal["tensor", "integer", "real", "boolean", "string", "other"]
    width: str | None  # The dtype of a number.
    wrappers: tuple[Literal["optional", "list"], ...]  # The outermost first.
    type: str  # As a schema writes it.
    batched: bool  # Its shape text starts with `...`.
    dimensions: tuple[str | int, ...]  # The rest of its shape text.
    sets_size: bool  # An integer that shape text or a shape function names.
    has_default: bool
    default: Any
    keyword_only: bool
    mutated: bool
    differentiable: bool
    hidden: bool  # Saved-only, or the count of a trim.
    cut_to: int | None  # The result that counts its valid rows.

    @property
    def optional(self) -> bool:
        return self.wrappers[:1] == ("optional",)


class Kernel(NamedTuple):
    """A portable kernel, with the dtype of each parameter that is a tensor."""

    device: str
    arguments: tuple[str | None, ...]
    results: tuple[str | None, ...]


class Source(NamedTuple):
    """Where an argument of a derivative gets its value from."""

    kind: Literal["argument", "result", "gradient", "tangent", "argument_size", "result_size"]
    index: int  # type: ignore[assignment]  # It hides tuple.index.
    from_end: int  # For a size: 1 is the last dimension.


class Derivative(NamedTuple):
    """Another op, bound to this one."""

    name: str
    inputs: tuple[Source, ...]  # One per argument of that op.
    outputs: tuple[int, ...]  # Per visible result of it: the argument (backward) or result (jvp).


@dataclass(frozen=True, eq=False)
class Op:
    native: _native.Op
    name: str  # As in "demo::add".
    overload: str  # Empty for the default one.
    schema: str
    doc: str
    portable: bool
    side_effects: bool
    slices_are_independent: bool  # Every tensor that it writes has `...`.
    arguments: tuple[Param, ...]
    results: tuple[Param, ...]  # Hidden ones too.
    kernels: tuple[Kernel, ...]
    backward: Derivative | None
    jvp: Derivative | None
    vmap: str | None

    @property
    def full_name(self) -> str:
        return f"{self.name}.{self.overload}" if self.overload else self.name

    def bind(self, args: Sequence[Any], kwargs: dict[str, Any]) -> list[Any]:
        """One value per argument, with the defaults filled in."""
        return self.native.bind(tuple(args), kwargs)

    def infer(self, values: Sequence[Any]) -> list[tuple[tuple[int, ...], str]]:
        """The untrimmed shape and the dtype of every result. Arrays need no data."""
        return self.native.infer(
            tuple(
                (tuple(value.shape), str(value.dtype).removeprefix("torch."))
                if param.kind == "tensor" and value is not None
                else value
                for param, value in zip(self.arguments, values, strict=True)
            )
        )


def describe(native: _native.Op) -> Op:
    fields = native.describe()
    for key in ("arguments", "results"):
        fields[key] = tuple(Param(**param) for param in fields[key])
    fields["kernels"] = tuple(Kernel(*kernel) for kernel in fields["kernels"])
    for key in ("backward", "jvp"):
        if fields[key] is not None:
            name, inputs, outputs = fields[key]
            fields[key] = Derivative(name, tuple(Source(*source) for source in inputs), outputs)
    return Op(native, **fields)
