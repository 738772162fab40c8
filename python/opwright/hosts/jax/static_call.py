"""The part of a call that is known while it is traced, and its custom call of XLA."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from ..._binary import Binary
from ..._description import Op, Param, grouped
from . import handler

Arrays = tuple[Any, ...]

_ATTRIBUTE_DTYPES = {"integer": np.int64, "real": np.float64, "boolean": np.int64}


@dataclass(frozen=True, eq=False)
class StaticCall:
    """All of a call but its operands, which are the tensors and the traced numbers."""

    binary: Binary
    op: Op
    positions: tuple[int, ...]  # The argument that each operand is, or is in.
    constants: tuple[Any, ...]  # Per argument, with None for an operand.
    sums_over_shards: bool = False  # It is a backward, and its outputs without `...` are sums.

    @staticmethod
    def of(binary: Binary, op: Op, values: Sequence[Any]) -> tuple["StaticCall", Arrays]:
        """Splits one value per argument into the static part and the operands."""
        given = list(zip(op.arguments, values, strict=True))
        operands = [(p.index, x) for p, value in given for x in _as_operands(op, p, value)]
        positions = tuple(index for index, _ in operands)
        constants = tuple(None if p.index in positions else value for p, value in given)
        # JAX keeps it, and lists can change.
        constants = jax.tree.map(lambda leaf: leaf, constants)
        return StaticCall(binary, op, positions, constants), tuple(x for _, x in operands)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, StaticCall) and self._key == other._key

    def __hash__(self) -> int:
        return hash(self._key)

    def __repr__(self) -> str:
        return self.op.full_name

    @functools.cached_property
    def _key(self) -> tuple[Any, ...]:
        # As text, -0.0 differs from 0.0, and NaN equals itself.
        return self.op, self.positions, self.sums_over_shards, repr(self._attributes)

    @property
    def operand_params(self) -> list[Param]:
        return [self.op.arguments[index] for index in self.positions]

    @functools.cached_property
    def output_params(self) -> list[Param]:
        """The owner of each tensor of the results, and then of each mutated operand's new value."""
        values = self.values(self.positions)
        results = self.op.ports(
            (p for p in self.op.results if self.op.is_needed(p, values)), values
        )
        return [*results, *(param for param in self.operand_params if param.mutated)]

    def values(self, operands: Sequence[Any]) -> list[Any]:
        """One value per argument."""
        found = grouped(self.op.arguments, self.operand_params, operands)
        given = zip(self.op.arguments, found, self.constants, strict=True)
        return [value if p.index in self.positions else constant for p, value, constant in given]

    def results(self, outputs: Sequence[Any]) -> list[Any]:
        """One value per result."""
        return grouped(self.op.results, self.output_params, outputs)

    def output_types(self, operands: Sequence[Any]) -> list[jax.ShapeDtypeStruct]:
        """Raises if the operands do not fit."""
        given = list(zip(self.operand_params, operands, strict=True))
        stand_ins = [x if param.kind == "tensor" else _stand_in(param) for param, x in given]
        types = self.op.plan_results(self.values(stand_ins))
        for param, _, dtype in types:
            if jax.dtypes.canonicalize_dtype(dtype) != jnp.dtype(dtype):
                raise TypeError(
                    f"{self.op.full_name}: {param.name} is {dtype}, "
                    'which needs jax.config.update("jax_enable_x64", True)'
                )
        types += [(param, x.shape, x.dtype) for param, x in given if param.mutated]
        return [jax.ShapeDtypeStruct(shape, dtype) for _, shape, dtype in types]

    @functools.cached_property
    def numbers(self) -> dict[int, Any]:
        """By argument: the constants that could be operands too, in all their 64 bits."""
        given = {name: (value, dtype) for name, value, dtype in self._attributes}
        return {
            param.index: np.array(*given[param.name])
            for param in self.op.arguments
            if param.name in given and param.numeric and not param.sets_size
        }

    def with_numbers_as_operands(self, operands: Arrays) -> tuple["StaticCall", Arrays]:
        given = [*zip(self.positions, operands, strict=True), *self.numbers.items()]
        positions, operands = zip(*sorted(given, key=lambda pair: pair[0]), strict=True)
        constants = tuple(None if i in positions else x for i, x in enumerate(self.constants))
        return replace(self, positions=positions, constants=constants), operands

    def custom_call(self, *operands: Any) -> Arrays:
        types = self.output_types(operands)
        mutated = [place for place, param in enumerate(self.operand_params) if param.mutated]
        call = jax.ffi.ffi_call(
            handler.target(self.binary),
            types,
            # XLA would drop a call with nothing to compute, and so the kernel's checks.
            has_side_effect=self.op.side_effects or not any(each.size for each in types),
            input_output_aliases={x: i for i, x in enumerate(mutated, len(types) - len(mutated))},
        )
        attributes = {
            name: value if isinstance(value, str) else np.array(value, dtype)[()]
            for name, value, dtype in self._attributes
        }
        marks = "".join("01"[param.index in self.positions] for param in self.op.arguments)
        return tuple(
            call(
                *operands,
                opwright_op=self.op.full_name,
                opwright_library=handler.library_name(self.binary),
                opwright_operands=marks,
                **attributes,
            )
        )

    @functools.cached_property
    def _attributes(self) -> list[tuple[str, Any, Any]]:
        return [
            (*found, _ATTRIBUTE_DTYPES.get(param.kind))
            for param, constant in zip(self.op.arguments, self.constants, strict=True)
            if param.kind != "tensor" and param.index not in self.positions
            if (found := self.op.native.attribute(param.index, constant))
        ]


def _as_operands(op: Op, param: Param, value: Any) -> list[jax.Array]:
    where = f"{op.full_name}: {param.name}"
    if param.is_seed:
        return [_as_seed(where, value)]
    if param.is_tensor_list:
        if not isinstance(value, list | tuple):
            raise TypeError(f"{where}: expected a list, got {type(value).__name__}")
        return [_as_array(f"{where}[{k}]", item) for k, item in enumerate(value)]
    if param.kind == "tensor":
        return [] if value is None and param.optional else [_as_array(where, value)]
    if not any(isinstance(leaf, jax.core.Tracer) for leaf in jax.tree.leaves(value)):
        return []
    if param.sets_size or not param.numeric:
        what = "sets a size" if param.sets_size else f"is {param.type}"
        raise TypeError(f"{where} {what}, so it cannot be traced. Make it a static argument")
    return [jnp.asarray(value)]


def _as_array(where: str, value: Any) -> jax.Array:
    if not isinstance(value, jax.Array | np.ndarray | np.generic):
        raise TypeError(f"{where}: expected a JAX or NumPy array, got {type(value).__name__}")
    if any(map(jax.export.is_symbolic_dim, value.shape)):
        raise TypeError(f"{where}: its shape {value.shape} is symbolic, but must be fixed")
    return jnp.asarray(value)


def _as_seed(where: str, key: Any) -> jax.Array:
    """Anything but a key would give the same numbers in each call of a compiled function."""
    if not isinstance(key, jax.Array | np.ndarray):
        raise TypeError(f"{where}: expected a key from jax.random.key, got {type(key).__name__}")
    if key.dtype == np.int32:
        return jnp.asarray(key)
    return jax.random.bits(key, (2,), np.uint32).view(np.int32)


def _stand_in(param: Param) -> Any:
    """For a traced number, on which no shape depends."""
    if "list" in param.wrappers:
        return []
    return False if param.kind == "boolean" else 0


def trimmed(op: Op, result: Param, padded: Any, count: Any) -> Any:
    """The valid rows of `padded`, which is a result or its derivative."""
    try:
        count = int(count)
    except jax.errors.ConcretizationTypeError:
        raise TypeError(
            f"{op.full_name}: the size of {result.name} depends on the data, "
            "so JAX cannot run it under jit or vmap"
        ) from None
    return padded[: op.native.kept_rows(result.index, count, len(padded))]
