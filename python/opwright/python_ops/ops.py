"""`opwright.op`, and the rules that Python gives to an op."""

import functools
import importlib
import sys
import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from .. import _lost_errors
from .._description import dtype_name, listed
from .._function import Function
from .._library import Library
from ..hosts.torch import libraries as torch_libraries
from ..hosts.torch import routes
from .declarations import Declaration, Option
from .definition import Code, binary_of

if "tvm" in sys.modules:  # Before `kernel=module["f"]` has TVM choose the threads of that module.
    from .. import tvm  # noqa: F401

_AUTOCAST = ("lower_precision", "float32", "promote")

_prototypes: dict[str, "PythonFunction"] = {}  # By name.


class PythonFunction(Function):
    """What its kernel raises reaches the caller as it is."""

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        try:
            return Function.__call__(self, *args, **kwargs)
        except RuntimeError as error:
            failure = error
        _lost_errors.of_bodies.raise_original(failure)


@dataclass(frozen=True)
class Parts:
    """What a Function was made of."""

    name: str
    forward: Declaration | Library
    dtypes: Sequence[str]
    load_again: Callable[[], Library]
    rules: dict[str, Code] = field(default_factory=dict)

    def library(self) -> Library:
        forward = self.forward._binary if isinstance(self.forward, Library) else self.forward
        binary = binary_of(self.name, forward, self.dtypes, self.rules)
        source = f"<Python op {self.name}>"
        with routes.lock:
            torch_libraries.expect(source, binary)
            if torch_libraries.is_imported():
                torch_libraries.attach(source, binary)
        texts = {name: (op.schema, op.doc) for name, op in binary.ops.items()}
        return Library(source, binary, texts, self.load_again, add_rule, PythonFunction)


def op(
    name: str,
    *,
    dtypes: Sequence[Any] = (),
    kernel: Any = None,
    cuda_kernel: Any = None,
    non_differentiable: Sequence[str] = (),
    autocast: str | None = None,
    side_effects: bool = False,
) -> Callable[[Callable[..., None]], Function]:
    """Defines an op from the annotations and the body of a function.

        @opwright.op("demo::twice", dtypes=("float32", "float64"))
        def twice(x: Annotated[In, "..."], out: Annotated[Out, "..."]) -> None:
            out[...] = 2 * x

    Args:
        name: with its namespace.
        dtypes: those that its tensors can have, unless their annotations name one.
        kernel: a function of tvm-ffi that runs on the CPU instead of the body, or one per dtype in
            a dict.
        cuda_kernel: likewise, for CUDA.
        non_differentiable: the names of tensors that have no gradient.
        autocast: "lower_precision", "float32" or "promote".
        side_effects: it reads or changes more than its arguments, so no call is merged or dropped.

    Raises:
        TypeError: a parameter cannot be that of a kernel.
        RuntimeError: the definition is wrong.
    """
    if not isinstance(name, str) or "::" not in name:
        raise TypeError(f'expected a name with its namespace, as in op("demo::add"), got {name!r}')
    if autocast not in (None, *_AUTOCAST):
        raise ValueError(f"{name}: autocast is {autocast!r}, not one of {', '.join(_AUTOCAST)}")
    names = [dtype_name(dtype) or repr(dtype) for dtype in listed(dtypes)]
    options = [(Option.NON_DIFFERENTIABLE, each) for each in listed(non_differentiable)]
    options += [(Option.AUTOCAST, autocast)] if autocast else []
    options += [(Option.SIDE_EFFECTS, "")] if side_effects else []

    def define(function: Callable[..., None]) -> Function:
        declaration = Code.of(function, kernel, cuda_kernel).declaration(name, names, options)
        again = functools.partial(_import_library, name, function.__module__)
        parts = Parts(name, declaration, names, again)
        defined = parts.library()[name]
        assert isinstance(defined, PythonFunction)
        defined._parts, _prototypes[name] = parts, defined
        return defined

    return define


def _import_library(name: str, module: str) -> Library:
    importlib.import_module(module)
    if name not in _prototypes:
        raise ImportError(f"{name} cannot be unpickled: importing {module} does not define it")
    return _prototypes[name]._library


def add_rule(function: Function, kind: str, body: Any, kernel: Any, cuda_kernel: Any) -> None:
    code = Code.of(body, kernel, cuda_kernel)
    parts = function._parts or _parts_in_library(function)
    _rebuild(function, replace(parts, rules={**parts.rules, kind: code}))


def _parts_in_library(function: Function) -> Parts:
    if len(function._portable) != 1:
        raise TypeError(f"{function._name}: Python can give a rule only to one portable op")
    (op,) = function._portable
    return Parts(op.full_name, function._library, op.dtypes, function._library._load_again)


def _rebuild(function: Function, parts: Parts) -> None:
    if isinstance(parts.forward, Library):
        again = functools.partial(_with_rules, parts.forward, parts.name, parts.rules)
        parts = replace(parts, load_again=again)
    function._become(parts.library()[function._name])
    function._parts = parts


def _with_rules(library: Library, name: str, rules: dict[str, Code]) -> Library:
    return replace(_parts_in_library(library[name]), rules=rules).library()


def replace_prototypes(library: Library) -> None:
    """An op in Python becomes the C++ one of its name, which gets the rules that it lacks."""
    for name in _prototypes.keys() & set(library):
        prototype, function = _prototypes[name], library[name]
        parts, ops = prototype._parts, function._portable
        rules = parts.rules if parts and len(ops) == 1 else {}
        if rules := {kind: code for kind, code in rules.items() if not getattr(ops[0], kind)}:
            try:
                _rebuild(function, replace(_parts_in_library(function), rules=rules))
            except RuntimeError as error:
                warnings.warn(f"{name} does not keep its rules in Python: {error}", stacklevel=4)
        prototype._become(function)
