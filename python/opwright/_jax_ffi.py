"""Writes an op as one custom call of XLA, for the handlers of <opwright/xla.hpp>."""

import ctypes
import dataclasses
import functools
import itertools
import os
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from . import _attributes, _cache, _compile
from ._binary import Binary
from ._description import Op, Param

_ATTRIBUTE_DTYPES = {"integer": np.int64, "real": np.float64, "boolean": np.int64}


def is_traced(value: Any) -> bool:
    return isinstance(value, jax.core.Tracer)


@dataclass(frozen=True, eq=False)
class Call:
    """All of a call but its operands, which are the tensors and the traced numbers."""

    binary: Binary
    op: Op
    positions: tuple[int, ...]  # The argument that each operand is.
    constants: tuple[Any, ...]  # Per argument, with None for an operand.

    @staticmethod
    def of(binary: Binary, op: Op, values: Sequence[Any]) -> tuple["Call", list[jax.Array]]:
        """Splits one value per argument into a call and its operands."""
        _require_servable(op)
        operands = {
            index: operand
            for index, (param, value) in enumerate(zip(op.arguments, values, strict=True))
            if (operand := _as_operand(op, param, value)) is not None
        }
        constants = tuple(None if i in operands else value for i, value in enumerate(values))
        return Call(binary, op, tuple(operands), constants), list(operands.values())

    @property
    def operand_params(self) -> list[Param]:
        return [self.op.arguments[index] for index in self.positions]

    def calling(self, op: Op) -> "Call":
        """The same call to another op with the same parameters."""
        return dataclasses.replace(self, op=op)

    def values(self, operands: Sequence[Any]) -> list[Any]:
        """One value per argument."""
        values = list(self.constants)
        for index, operand in zip(self.positions, operands, strict=True):
            values[index] = operand
        return values

    def run(self, *operands: Any) -> tuple[Any, ...]:
        """Gives every result, untrimmed."""
        attributes = self._attributes()
        custom_call = jax.ffi.ffi_call(
            _target(self.binary),
            self._result_types(operands),
            has_side_effect=self.op.side_effects,
            vmap_method="sequential",
        )
        return tuple(custom_call(*operands, **attributes))

    def _attributes(self) -> dict[str, Any]:
        count = len(self.op.arguments)
        attributes: dict[str, Any] = {
            "opwright_op": self.op.full_name,
            "opwright_library": _name(self.binary),
            "opwright_operands": "".join("01"[i in self.positions] for i in range(count)),
        }
        for index, param in enumerate(self.op.arguments):
            if index in self.positions or param.kind == "tensor":
                continue
            if found := _attributes.attribute(self.op, param, self.constants[index]):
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
        types = self.op.infer(self.values(stand_ins))
        for param, (_, dtype) in zip(self.op.results, types, strict=True):
            if jax.dtypes.canonicalize_dtype(dtype) != jnp.dtype(dtype):
                raise TypeError(
                    f"{self.op.full_name}: {param.name} is {dtype}, "
                    'which needs jax.config.update("jax_enable_x64", True)'
                )
        return list(itertools.starmap(jax.ShapeDtypeStruct, types))


def _require_servable(op: Op) -> None:
    if not op.portable:
        raise TypeError(
            f"{op.full_name}: it is written on PyTorch's tensors; only portable kernels run in JAX"
        )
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
    if param.sets_size or not _attributes.is_numeric(param):
        what = "sets a size" if param.sets_size else f"is {param.type}"
        raise TypeError(f"{where} {what}, so it cannot be traced. Make it a static argument")
    return jnp.asarray(value)


def _stand_in(param: Param) -> Any:
    """For a traced number, on which no shape depends."""
    if _attributes.is_list(param):
        return []
    return False if param.kind == "boolean" else 0


@functools.cache
def _name(binary: Binary) -> str:
    """The same in every process, as XLA's persistent cache needs, unless the file can change."""
    is_constant = binary.path.is_relative_to(_cache.cache_dir())
    return _cache.digest(os.fsencode(binary.path)) if is_constant else f"{binary.registry:x}"


@functools.cache
def _target(binary: Binary) -> str:
    """Has a host serve the library, and gives the name of its handler."""
    has_version = getattr(ctypes.CDLL(os.fsdecode(binary.path)), "opwright_xla_has_version", None)
    has_host = has_version is not None and has_version(*_api_version())
    host, target = _load_host(binary.path if has_host else _shared_host())
    host.opwright_xla_attach(_name(binary).encode(), ctypes.c_void_p(binary.registry))
    return target


def _api_version() -> list[int]:
    """The major and minor version of the running XLA's interface."""
    header = Path(jax.ffi.include_dir(), "xla/ffi/api/c_api.h").read_text()
    return [int(n) for n in re.findall(r"#define XLA_FFI_API_M(?:AJ|IN)OR (\d+)", header)]


@functools.cache
def _shared_host() -> Path:
    return _compile.host_library(
        "opwright_xla",
        "#include <opwright/xla.hpp>\n",
        flags=["-I", jax.ffi.include_dir()],
        what=f"the host for JAX {jax.__version__}",
    )


@functools.cache
def _load_host(path: Path) -> tuple[ctypes.CDLL, str]:
    host = ctypes.CDLL(os.fsdecode(path))
    target = f"opwright_{_cache.digest(os.fsencode(path))}"
    for platform in ("cpu", "CUDA"):
        handler = host[f"opwright_xla_{platform.lower()}"]
        capsule = jax.ffi.pycapsule(handler)  # type: ignore[no-untyped-call]
        jax.ffi.register_ffi_target(target, capsule, platform=platform)
    return host, target
