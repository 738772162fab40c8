"""Turns arguments that are no tensors into attributes of a graph's node."""

import math
import numbers
from collections.abc import Sequence
from typing import Any

from ._description import Op, Param

# An attribute whose name ends so holds its argument as text. Stored models rely on this.
LITERAL_SUFFIX = ".literal"

_ESCAPES = str.maketrans({"\\": "\\\\", '"': '\\"', "\n": "\\n", "\r": "\\r", "\t": "\\t"})


def is_list(param: Param) -> bool:
    return "list" in param.wrappers


def is_numeric(param: Param) -> bool:
    """Whether it is a number, a boolean or a flat list of them, optional or not."""
    inner = param.wrappers[1:] if param.optional else param.wrappers
    return param.kind in ("integer", "real", "boolean") and inner in ((), ("list",))


def attribute(op: Op, param: Param, value: Any) -> tuple[str, Any] | None:
    """The name and value of the attribute, or None if the node needs none.

    The value is a bool, an int, a float, a str, or a flat list of numbers.
    """
    plain = _plain(op, param, param.wrappers, value)
    if plain is None and param.default is None:
        return None
    if plain is not None and (is_numeric(param) or not is_list(param)):
        return param.name, plain
    return param.name + LITERAL_SUFFIX, _literal(plain)


def _plain(op: Op, param: Param, wrappers: tuple[str, ...], value: Any) -> Any:
    """Checks the value, and rebuilds it from Python's own types."""
    if hasattr(value, "tolist"):
        value = value.tolist()
    if wrappers[:1] == ("optional",):
        return None if value is None else _plain(op, param, wrappers[1:], value)
    if wrappers:
        if isinstance(value, Sequence) and not isinstance(value, str | bytes):
            return [_plain(op, param, wrappers[1:], item) for item in value]
    elif param.kind == "integer" and isinstance(value, numbers.Integral):
        if -(2**63) <= int(value) < 2**63:
            return int(value)
        raise OverflowError(f"{op.full_name}: {param.name}: {value} does not fit in 64 bits")
    elif param.kind == "real" and isinstance(value, numbers.Real):
        return float(value)
    elif isinstance(value, {"boolean": bool, "string": str}.get(param.kind, ())):
        return value
    raise TypeError(f"{op.full_name}: {param.name}: expected {param.type}, got {value!r}")


def _literal(value: Any) -> str:
    """As C++ writes a default, with brackets around lists."""
    if value is None:
        return "std::nullopt"
    if isinstance(value, list):
        return f"[{', '.join(map(_literal, value))}]"
    if isinstance(value, str):
        return f'"{value.translate(_ESCAPES)}"'
    if isinstance(value, float) and math.isnan(value):
        return '__builtin_nanf("")'
    return repr(value).lower().replace("inf", "__builtin_inff()")
