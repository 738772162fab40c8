"""Runs the checks of <opwright/testing.hpp>."""

import faulthandler
import functools
import inspect
import itertools
import sys
import types
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any

from .._description import as_returned, dtype_name, listed
from .._function import Function
from ..build import compile
from ..hosts.torch import full, private, routes
from ..hosts.torch import libraries as torch_libraries

_numbers = itertools.count()


def check(
    op: Any,
    args: Sequence[Any] | None = None,
    kwargs: Mapping[str, Any] | None = None,
    *,
    reference: Callable[..., Any] | None = None,
    fixed: Mapping[str, Any] | None = None,
    dtypes: Sequence[Any] = (),
    tolerance: tuple[float, float] | None = None,
    seed: int = 0,
    skip: Sequence[str] = (),
) -> list[str]:
    """Raises AssertionError with all that is wrong with an op. Returns what could not be checked.

    It needs PyTorch and a compiler, which builds the checks once.

    Args:
        op: one from `load` or `opwright.op`, or any op of `torch.ops`.
        args: the arguments of a call. Without them, a portable op's are drawn from its shape text.
        kwargs: likewise.
        reference: a function with the op's arguments and results. It gets float64 CPU tensors.
        fixed: the values of arguments, or the sizes of dimensions, that are not to be drawn.
        dtypes: for a portable op, those to check. For another, those to also run the call in.
        tolerance: relative, and absolute in root mean squares. By default it follows the dtype.
        seed: draws other inputs.
        skip: the names of checks to leave out, such as "gradient".
    """
    __tracebackhide__ = True
    if tolerance is not None and len(listed(tolerance)) != 2:
        raise TypeError(f"tolerance is a pair, relative and absolute, not {tolerance!r}")
    torch = private.torch()
    _load_checks()
    shown, name, served_as = _names_of(op)
    schema = private.schema_of(name)
    gpus = torch.cuda.device_count() if torch.cuda.is_initialized() else 0
    with ExitStack() as stack:
        stack.enter_context(torch.random.fork_rng(devices=range(gpus)))
        sample = expected = None
        arguments = [private.type_text(argument) for argument in schema.arguments]
        if args is not None or kwargs:
            values = _bound(shown, schema, () if args is None else args, kwargs or {})
            sample = stack.enter_context(_as_op([], arguments, lambda: as_returned(values)))
        if reference is not None:
            results = [private.type_text(result) for result in schema.returns]
            call = functools.partial(_call_like, schema, reference)
            expected = stack.enter_context(_as_op(arguments, results, call))
        stack.enter_context(_showing_crashes())
        failures, skipped = torch.ops.opwright_testing.check(
            name,
            served_as,
            *private.placeholders_of(name),
            stack.enter_context(_as_op(["str", "int"], [], _run_step)),
            stack.enter_context(_as_op(["int"], [], _run_in_forward_mode)),
            sample,
            expected,
            dict(fixed or {}),
            [_as_dtype(dtype) for dtype in listed(dtypes)],
            tolerance or (),
            seed,
            listed(skip),
        )
    if failures:
        raise AssertionError("\n".join(failures))
    return list(skipped)


@functools.cache
def _load_checks() -> None:
    full.load()
    private.torch().ops.load_library(str(compile.harness_library()))


def _names_of(op: Any) -> tuple[str, str, str]:
    """The op's name, that under which the full host describes this very code, and that which its
    callers reach. The last is the stable adapter's if that serves the op."""
    if isinstance(op, Function):
        library = op._library
        names = [name for name in library if op._name in (name, name.partition(".")[0])]
    elif hasattr(op, "overloads"):
        names = [getattr(op, overload).name() for overload in op.overloads()]
    elif hasattr(op, "overloadpacket"):
        names = [op.name()]
    else:
        raise TypeError(f"expected an op of opwright or of torch.ops, got {op!r}")
    if len(names) != 1:
        raise TypeError(f"choose one overload of {', '.join(names)}")
    (name,) = names
    with routes.lock:
        if isinstance(op, Function):
            torch_libraries.attach(library._source, library._binary)
        binary = (
            library._binary if isinstance(op, Function) else torch_libraries.stable_binary_of(name)
        )
        if binary is None or full.owns(binary, names):
            return name, name, name
        return name, full.own_name(binary, name), torch_libraries.naming(binary, names)(name)


def _bound(name: str, schema: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> list[Any]:
    if not isinstance(args, list | tuple):
        raise TypeError(f"{name}: the arguments are a tuple, as in (x,)")
    rest = schema.arguments[len(args) :]
    if len(args) > len(schema.arguments) or kwargs.keys() - {argument.name for argument in rest}:
        raise TypeError(f"{name}: the arguments do not fit {schema}")
    for argument in rest:
        if argument.name not in kwargs and not argument.has_default_value():
            raise TypeError(f"{name}: {argument.name} is missing")
    values = [*args, *(kwargs.get(each.name, each.default_value) for each in rest)]
    return [_as_tensor(value) for value in values]


def _as_dtype(given: Any) -> Any:
    torch = private.torch()
    dtype = getattr(torch, dtype_name(given) or "", None)
    if not isinstance(dtype, torch.dtype):
        raise TypeError(f"{given!r} is no dtype")
    return dtype


def _as_tensor(value: Any) -> Any:
    torch = private.torch()
    if isinstance(value, list | tuple):
        return tuple(map(_as_tensor, value))
    if not hasattr(value, "__dlpack__") or isinstance(value, torch.Tensor):
        return value
    # PyTorch cannot import the dtypes of ml_dtypes.
    data = torch.tensor(value.astype(value.dtype.name).flatten().view("uint8"))
    tensor = data.view(_as_dtype(value.dtype)).view(value.shape)
    steps = [divmod(stride, value.dtype.itemsize) for stride in getattr(value, "strides", ())]
    if not steps or any(step < 0 or rest for step, rest in steps):
        return tensor  # PyTorch has no such strides.
    strides = [step for step, _ in steps]
    once = tuple(slice(None if stride else 1) for stride in strides)
    strided = torch.empty_strided(value.shape, strides, dtype=tensor.dtype)
    strided[once] = tensor[once]
    return strided


def _call_like(schema: Any, function: Callable[..., Any], *values: Any) -> Any:
    """A reference need not take the last arguments, while those have their defaults."""
    pairs = list(zip(schema.arguments, values, strict=True))
    while pairs and _is_optional_for(function, len(pairs), *pairs[-1]):
        pairs.pop()
    keywords = {argument.name: value for argument, value in pairs if argument.kwarg_only}
    returned = function(
        *(value for argument, value in pairs if not argument.kwarg_only), **keywords
    )
    return _as_tensor(returned) if schema.returns else None


def _is_optional_for(function: Callable[..., Any], count: int, argument: Any, value: Any) -> bool:
    if (
        not argument.has_default_value()
        or hasattr(value, "__dlpack__")
        or value != argument.default_value
    ):
        return False
    try:
        return len(inspect.signature(function).parameters) < count
    except ValueError:  # PyTorch's own functions have no signature.
        return True


@contextmanager
def _as_op(
    arguments: Sequence[str], results: Sequence[str], function: Callable[..., Any]
) -> Iterator[str]:
    """The checks call Python through the dispatcher, which converts the values."""
    name = f"call_{next(_numbers)}"
    numbered = ", ".join(f"{each} _{place}" for place, each in enumerate(arguments))
    with private.scoped_library("opwright_checked") as library:
        library.define(f"{name}({numbered}) -> ({', '.join(results)})")
        library.impl(name, function, "CompositeImplicitAutograd")
        yield f"opwright_checked::{name}"


def _run_step(what: str, step: int) -> None:
    """If the op crashes the process, Python's last traceback has a function called `what`."""

    def named(run: Callable[[int], None], step: int) -> None:
        run(step)

    function = types.FunctionType(named.__code__.replace(co_name=what), {})
    function(private.torch().ops.opwright_testing.run_step, step)


def _run_in_forward_mode(step: int) -> None:
    torch = private.torch()
    with torch.autograd.forward_ad.dual_level():
        torch.ops.opwright_testing.run_step(step)


@contextmanager
def _showing_crashes() -> Iterator[None]:
    was_enabled = faulthandler.is_enabled()  # As under pytest, which hides what is printed.
    if not was_enabled and sys.__stderr__ is not None:
        faulthandler.enable(sys.__stderr__)
    try:
        yield
    finally:
        if not was_enabled:
            faulthandler.disable()
