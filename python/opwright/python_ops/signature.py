"""Reads a kernel's parameters from a function's annotations."""

import collections.abc
import inspect
import types
import typing
from collections.abc import Callable
from typing import Annotated, Any

from .._description import dtype_name
from .declarations import Flag, Kind, Parameter, Wrapper
from .views import In, InOut, Out

_SCALARS = {int: Kind.INTEGER, float: Kind.REAL, bool: Kind.BOOLEAN, str: Kind.STRING}
_VIEWS: dict[Any, Flag] = {In: Flag(0), InOut: Flag.MUTATED, Out: Flag.RESULT}
# Each option, with the views that can have it.
_OPTIONS: dict[str, tuple[Flag, tuple[Any, ...]]] = {
    "strided": (Flag.STRIDED, (In, InOut, Out)),
    "broadcast": (Flag.BROADCAST | Flag.STRIDED, (In,)),
    "zeroed": (Flag.ZEROED, (Out,)),
    "saved_only": (Flag.SAVED_ONLY, (Out,)),
}


def parameters_of(function: Callable[..., Any]) -> list[Parameter]:
    """Raises TypeError for one that no kernel can have."""
    try:
        signature = inspect.signature(function, eval_str=True)
    except NameError as error:
        raise TypeError(f"an annotation in text can use only global names: {error}") from None
    if signature.return_annotation not in (None, signature.empty):
        raise TypeError(
            'a kernel returns None. Make each result an Annotated[Out, "..."] parameter'
        )
    parameters = []
    for name, given in signature.parameters.items():
        if given.kind in (given.VAR_POSITIONAL, given.VAR_KEYWORD):
            raise TypeError(f"{name}: a kernel has a fixed list of parameters")
        default = () if given.default is given.empty else (given.default,)
        if not all(map(_is_literal, default)):
            raise TypeError(f"{name}: its default is no number, string, None or list of those")
        parameter = _read(name, given.annotation)
        if given.default is None and parameter.wrappers & 3 != Wrapper.OPTIONAL:
            raise TypeError(f"{name}: its default is None, so add | None to its annotation")
        keyword_only = given.kind is given.KEYWORD_ONLY
        parameters.append(parameter._replace(default=default, keyword_only=keyword_only))
    return parameters


def _is_literal(value: object) -> bool:
    if isinstance(value, list | tuple):
        return all(map(_is_literal, value))
    fits = not isinstance(value, int) or -(2**63) <= value < 2**63
    return fits and (value is None or isinstance(value, int | float | str))


def _read(name: str, annotation: Any) -> Parameter:
    annotation = getattr(annotation, "__value__", annotation)  # Of a `type` statement.
    origin, arguments = typing.get_origin(annotation), typing.get_args(annotation)
    if origin is Annotated and arguments[0] in _VIEWS:
        return _read_view(name, *arguments)
    is_union = origin in (typing.Union, types.UnionType)
    if is_union and len(arguments) == 2 and types.NoneType in arguments:
        (inner,) = (each for each in arguments if each is not types.NoneType)
        return _wrapped(_read(name, inner), Wrapper.OPTIONAL)
    if origin in (list, collections.abc.Sequence) and arguments:
        return _wrapped(_read(name, arguments[0]), Wrapper.LIST)
    if isinstance(annotation, type) and annotation in _SCALARS:
        return Parameter(name, _SCALARS[annotation])
    raise TypeError(
        f'{name}: annotate it as Annotated[In, "shape text"], likewise with InOut or Out, as int, '
        "float, bool or str, or as a list of those or one that may be None"
    )


def _wrapped(inner: Parameter, wrapper: Wrapper) -> Parameter:
    if inner.kind is Kind.TENSOR and inner.wrappers:
        raise TypeError(f"{inner.name}: a tensor can be optional or in a list, but no more")
    return inner._replace(wrappers=inner.wrappers << 2 | wrapper)


def _read_view(name: str, view: Any, shape: Any, *options: Any) -> Parameter:
    if not isinstance(shape, str):
        raise TypeError(f'{name}: shape text follows {view.__name__}, as in "... n"')
    flags, dtype = _VIEWS[view], None
    for option in options:
        if isinstance(option, str) and option in _OPTIONS:
            flag, views = _OPTIONS[option]
            if view not in views:
                raise TypeError(f"{name}: {option} is not for {view.__name__}")
            flags |= flag
        elif dtype is not None:
            raise TypeError(f"{name}: it has one dtype or none. List several in the op's dtypes")
        elif not (dtype := dtype_name(option)):
            raise TypeError(f"{name}: {option!r} is no dtype, and none of {', '.join(_OPTIONS)}")
    return Parameter(name, Kind.TENSOR, flags=flags, shape=shape, dtype=dtype)
