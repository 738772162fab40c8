"""Sends a call to the host for its kind of array."""

import importlib
import sys
from collections.abc import Callable, Sequence
from typing import Any

from .. import _native
from .._binary import Binary
from .._description import Op, Param

_CPU = (1, 0)


class DLPackArray:
    """A result that any library's `from_dlpack` takes."""

    def __init__(self, array: _native.Array) -> None:
        self._array = array

    def __dlpack_device__(self) -> tuple[int, int]:
        return _CPU

    def __dlpack__(
        self,
        *,
        stream: Any = None,
        max_version: tuple[int, int] | None = None,
        dl_device: tuple[int, int] | None = None,
        copy: bool | None = None,
    ) -> object:
        if dl_device is not None and tuple(dl_device) != _CPU:
            raise BufferError("a result is exported on the CPU")
        if max_version is not None and max_version[0] >= 1:
            return self._array.versioned_capsule(bool(copy))
        return self._array.legacy_capsule(bool(copy))


def is_torch(value: object) -> bool:
    """Under torch.compile, a NumPy array seems to have the attributes of a tensor."""
    return hasattr(value, "__torch_function__") and type(value).__module__ != "numpy"


def is_foreign(value: object) -> bool:
    """For a value that is not PyTorch's: whether it shows which host a call is for."""
    return _kind(value) is not None or hasattr(value, "bit_generator")


def call(
    binary: Binary, overloads: Sequence[Op], args: tuple[Any, ...], kwargs: dict[str, Any]
) -> Any:
    """Calls the first overload that takes these arguments, whose arrays are not PyTorch's."""
    if len(overloads) == 1:
        return _call(binary, overloads[0], args, kwargs)
    refusals = []
    for op in overloads:
        try:
            for param, value in zip(op.arguments, op.bind(args, kwargs), strict=True):
                # An array of one element would pass for a number.
                if param.kind != "tensor" and hasattr(value, "__dlpack__"):
                    raise TypeError(f"{op.full_name}: {param.name}: expected no array")
            return _call(binary, op, args, kwargs)
        except TypeError as error:
            refusals.append(str(error))
    raise TypeError("\n".join(["no overload takes these arguments", *refusals]))


def _call(binary: Binary, op: Op, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    result = NotImplemented if op.seeds else op.native.call_numpy(args, kwargs)
    if result is not NotImplemented:
        return result
    values = op.bind(args, kwargs)
    arrays = {
        f"{param.name}[{k}]" if array is not value else param.name: array
        for param, value in zip(op.arguments, values, strict=True)
        if not param.is_seed or _kind(value)
        for k, array in enumerate(param.arrays_in(value))
    }
    kind = _common_kind(op, arrays)
    if kind == "JAX":
        return importlib.import_module(".jax", __package__).call(binary, op, values)
    for param in op.seeds:
        if _kind(values[param.index]) is None:
            values[param.index] = _draw_seed(op, param, values[param.index])
    if kind == "NumPy":
        return op.native.call_numpy((), {p.name: values[p.index] for p in op.arguments})
    first = next(iter(arrays.values()))
    if kind == "CuPy":
        with first.device:
            for param in op.seeds:
                values[param.index] = sys.modules["cupy"].asarray(values[param.index])
            return op.native.call_cupy(tuple(values))
    given = zip(op.arguments, values, strict=True)
    capsules = tuple(param.map_arrays(_export, value) for param, value in given)
    return op.native.call_dlpack(capsules, _importer(first))


def _draw_seed(op: Op, param: Param, source: Any) -> Any:
    try:
        generator = importlib.import_module("numpy.random").default_rng(source)
    except (TypeError, ValueError) as error:
        raise TypeError(
            f"{op.full_name}: {param.name}: expected a numpy.random.Generator, or a seed for one"
        ) from error
    return generator.integers(-(2**31), 2**31, 2, "int32")


def _common_kind(op: Op, arrays: dict[str, Any]) -> str:
    names: dict[str, str] = {}
    for name, value in arrays.items():
        kind = _kind(value)
        if kind is None:
            got = type(value).__name__
            raise TypeError(f"{op.full_name}: {name}: expected an array, got {got}\n  {op.schema}")
        names.setdefault(kind, name)
    if "JAX" in names:
        names.pop("NumPy", None)  # JAX itself hands NumPy arrays around as constants.
    if len(names) > 1:
        kinds = ", but ".join(f"{name} is a {kind} array" for kind, name in names.items())
        raise TypeError(f"{op.full_name}: {kinds}. Pass arrays of one kind")
    return next(iter(names), "NumPy")


def _kind(value: object) -> str | None:
    if is_torch(value):
        return "PyTorch"
    for kind, types in (("NumPy", "ndarray generic"), ("CuPy", "ndarray"), ("JAX", "Array")):
        module = sys.modules.get(kind.lower())
        if module and isinstance(value, tuple(getattr(module, name) for name in types.split())):
            return kind
    return "DLPack" if hasattr(value, "__dlpack__") or _is_capsule(value) else None


def _is_capsule(value: object) -> bool:
    return type(value).__name__ == "PyCapsule"


def _export(array: Any) -> object:
    if _is_capsule(array):
        return array
    try:
        return array.__dlpack__(max_version=(1, 0))
    except TypeError:  # It predates DLPack 1.0.
        return array.__dlpack__()


def _importer(model: Any) -> Callable[[_native.Array], Any]:
    """What turns a result into an array like `model`."""
    if _is_capsule(model):
        is_versioned = '"dltensor_versioned"' in repr(model)
        return _native.Array.versioned_capsule if is_versioned else _native.Array.legacy_capsule
    if hasattr(model, "__array_namespace__"):
        library = model.__array_namespace__()
    else:
        library = sys.modules.get(type(model).__module__.partition(".")[0])
    from_dlpack = getattr(library, "from_dlpack", lambda array: array)
    return lambda array: from_dlpack(DLPackArray(array))
