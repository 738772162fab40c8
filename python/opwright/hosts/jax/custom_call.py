"""Writes an op as one custom call of XLA."""

import dataclasses
import itertools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from ..._binary import Binary
from ..._description import Op, Param
from . import handler, sharding

Arrays = tuple[Any, ...]

_ATTRIBUTE_DTYPES = {"integer": np.int64, "real": np.float64, "boolean": np.int64}


def is_traced(value: Any) -> bool:
    return isinstance(value, jax.core.Tracer)


@dataclass(frozen=True, eq=False)
class Site:
    """All of a call but its operands, which are the tensors and the traced numbers."""

    binary: Binary
    op: Op
    positions: tuple[int, ...]  # The argument that each operand is.
    constants: tuple[Any, ...]  # Per argument, with None for an operand.

    @staticmethod
    def of(binary: Binary, op: Op, values: Sequence[Any]) -> tuple["Site", Arrays]:
        """Splits one value per argument into a site and its operands."""
        _require_servable(op)
        operands = {
            param.index: operand
            for param, value in zip(op.arguments, values, strict=True)
            if (operand := _as_operand(op, param, value)) is not None
        }
        constants = tuple(None if i in operands else value for i, value in enumerate(values))
        return Site(binary, op, tuple(operands), constants), tuple(operands.values())

    @property
    def operand_params(self) -> list[Param]:
        return [self.op.arguments[index] for index in self.positions]

    def calling(self, op: Op) -> "Site":
        """The same call to another op with the same parameters."""
        return dataclasses.replace(self, op=op)

    def values(self, operands: Sequence[Any]) -> list[Any]:
        """One value per argument."""
        values = list(self.constants)
        for index, operand in zip(self.positions, operands, strict=True):
            values[index] = operand
        return values

    def run(self, *operands: Any) -> Arrays:
        """Gives every result, untrimmed."""
        attributes = self._attributes()
        custom_call = jax.ffi.ffi_call(
            handler.target(self.binary),
            self._result_types(operands),
            has_side_effect=self.op.side_effects,
            vmap_method="sequential",
        )
        operands = sharding.vary_alike(operands)
        return sharding.vary_alike(custom_call(*operands, **attributes), operands)

    def _attributes(self) -> dict[str, Any]:
        count = len(self.op.arguments)
        attributes: dict[str, Any] = {
            "opwright_op": self.op.full_name,
            "opwright_library": handler.library_name(self.binary),
            "opwright_operands": "".join("01"[i in self.positions] for i in range(count)),
        }
        for param, constant in zip(self.op.arguments, self.constants, strict=True):
            if param.index in self.positions or param.kind == "tensor":
                continue
            if found := self.op.native.attribute(param.index, constant):
                name, value = found
                if not isinstance(value, str):
                    value = np.array(value, _ATTRIBUTE_DTYPES[param.kind])[()]
                attributes[name] = value
        return attributes

    def _result_types(self, operands: Sequence[Any]) -> list[jax.ShapeDtypeStruct]:
        stand_ins = [
            operand if param.kind == "tensor" else _stand_in(param)
            for param, operand in zip(self.operand_params, operands, strict=True)
        ]
        types = self.op.plan_results(self.values(stand_ins))
        for param, (_, dtype) in zip(self.op.results, types, strict=True):
            if jax.dtypes.canonicalize_dtype(dtype) != jnp.dtype(dtype):
                raise TypeError(
                    f"{self.op.full_name}: {param.name} is {dtype}, "
                    'which needs jax.config.update("jax_enable_x64", True)'
                )
        return list(itertools.starmap(jax.ShapeDtypeStruct, types))


def _require_servable(op: Op) -> None:
    for param in op.arguments:
        if param.mutated:
            raise TypeError(f"{op.full_name}: it mutates {param.name}, and JAX arrays never change")


def _as_operand(op: Op, param: Param, value: Any) -> jax.Array | None:
    where = f"{op.full_name}: {param.name}"
    if param.kind == "tensor":
        if isinstance(value, jax.Array | np.ndarray | np.generic):
            if any(map(jax.export.is_symbolic_dim, value.shape)):
                raise TypeError(f"{where}: its shape {value.shape} is symbolic, but must be fixed")
            return jnp.asarray(value)
        if value is None and param.optional:
            return None
        raise TypeError(f"{where}: expected a JAX or NumPy array, got {type(value).__name__}")
    if not any(map(is_traced, jax.tree.leaves(value))):
        return None
    if param.sets_size or not param.numeric:
        what = "sets a size" if param.sets_size else f"is {param.type}"
        raise TypeError(f"{where} {what}, so it cannot be traced. Make it a static argument")
    return jnp.asarray(value)


def _stand_in(param: Param) -> Any:
    """For a traced number, on which no shape depends."""
    if "list" in param.wrappers:
        return []
    return False if param.kind == "boolean" else 0


def trimmed(op: Op, result: Param, padded: Any, results: Sequence[Any]) -> Any:
    """The valid rows of `padded`, which is a result or its derivative."""
    if result.cut_to is None:
        return padded
    try:
        count = int(results[result.cut_to])
    except jax.errors.ConcretizationTypeError:
        raise TypeError(
            f"{op.full_name}: the size of {result.name} depends on the data, "
            "so JAX cannot run it under jit or vmap"
        ) from None
    return padded[: op.native.kept_rows(result.index, count, len(padded))]
