"""The module of a wheel, and its stub. A library's text enters them only through `repr`."""

import math
from collections import Counter
from keyword import iskeyword
from typing import Any

from .._description import Op, Param
from .._function import PYTHON_TYPES
from .._library import Library

_IMPORTS = """\
import builtins as _builtins
import collections.abc as _abc
import typing as _typing

import opwright as _opwright

_Array = _typing.TypeVar("_Array")
"""


def _variables(library: Library) -> dict[str, str]:
    """The variable for each op, which has its namespace in front only where it must."""
    names = [name.split("::") for name in dict.fromkeys(n.partition(".")[0] for n in library)]
    counts = Counter(short for _, short in names)
    variables: dict[str, str] = {}
    for space, short in names:
        variable = short if counts[short] == 1 else f"{space}_{short}"
        while (
            iskeyword(variable)
            or variable in ("library", *variables)
            or f" {variable}\n" in _IMPORTS
        ):
            variable += "_"
        variables[variable] = f"{space}::{short}"
    return variables


def module_text(library: Library, file_name: str) -> str:
    lines = [
        "import pathlib as _pathlib",
        "",
        "import opwright as _opwright",
        "",
        f"library = _opwright.load(_pathlib.Path(__file__).with_name({file_name!r}))",
        *(f"{variable} = library[{name!r}]" for variable, name in _variables(library).items()),
    ]
    if library._binary.module_name:
        lines.append("__getattr__ = library.__getattr__  # The functions of its PYBIND11_MODULE.")
    return "\n".join([*lines, ""])


def stub_text(library: Library) -> str:
    parts = [_IMPORTS, "library: _opwright.Library\n"]
    for variable, name in _variables(library).items():
        ops = [library._binary.ops.get(each) for each in library if each.partition(".")[0] == name]
        if not all(ops):  # Only PyTorch can read its schema.
            parts.append(
                f"def {variable}(*args: _typing.Any, **kwargs: _typing.Any) -> _typing.Any: ...\n"
            )
            continue
        decorator = "@_typing.overload\n" * (len(ops) > 1)
        parts += [decorator + _function(variable, op) for op in ops if op]
    if library._binary.module_name:
        parts.append("def __getattr__(name: _builtins.str) -> _typing.Any: ...\n")
    return "\n".join(parts)


def _function(variable: str, op: Op) -> str:
    # Results are of the kind that the op was given, so it must be given one.
    has_arrays = any(p.kind == "tensor" and not p.optional for p in op.arguments)
    array = "_Array" if has_arrays else "_typing.Any"
    parameters = [_parameter(param, array) for param in op.arguments]
    if first := next((param for param in op.arguments if param.keyword_only), None):
        parameters.insert(first.index, "*")
    # A name that is a keyword of Python can only be passed by position.
    if places := [p.index for p in op.arguments if iskeyword(p.name) and not p.keyword_only]:
        parameters.insert(places[-1] + 1, "/")
    results = [_annotation(p, array, "_builtins.list") for p in op.results if not p.hidden] or [
        "None"
    ]
    returns = results[0] if len(results) == 1 else f"_builtins.tuple[{', '.join(results)}]"
    doc = "\n\n".join(filter(None, (op.doc, op.schema)))
    return f"def {variable}({', '.join(parameters)}) -> {returns}:\n    {doc!r}\n"


def _parameter(param: Param, array: str) -> str:
    text = (
        f"{param.name}{'_' * iskeyword(param.name)}: {_annotation(param, array, '_abc.Sequence')}"
    )
    if not param.has_default:
        return text
    return (
        f"{text} = {param.default!r}"
        if param.kind != "other" and _has_literal(param.default)
        else f"{text} = ..."
    )


def _has_literal(value: Any) -> bool:
    if isinstance(value, tuple):
        return all(map(_has_literal, value))
    return not isinstance(value, float) or math.isfinite(value)


def _annotation(param: Param, array: str, sequence: str) -> str:
    if param.is_seed or param.kind == "other":
        return "_typing.Any"
    text = array if param.kind == "tensor" else f"_builtins.{PYTHON_TYPES[param.kind]}"
    for wrapper in reversed(param.wrappers):
        text = f"{sequence}[{text}]" if wrapper == "list" else f"{text} | None"
    return text
