"""One op of a Library, as Python calls it."""

import inspect
import operator
import sys
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from keyword import iskeyword
from typing import TYPE_CHECKING, Any, TypeVar, overload

from ._description import Op, Param
from .hosts import arrays
from .hosts.torch import libraries as torch_libraries
from .hosts.torch.private import keep_from_dynamo

if TYPE_CHECKING:
    from ._library import Library

_Body = TypeVar("_Body", bound=Callable[..., None])
PYTHON_TYPES = {"integer": "int", "real": "float", "boolean": "bool", "string": "str"}


class Function:
    """An op, as `load` and `op` give it. torch.compile can trace a call as far as `torch.ops`."""

    _parts: Any = None  # What python_ops has made it of, if anything.

    def __init__(self, library: "Library", name: str, full_names: Sequence[str]) -> None:
        binary = library._binary
        ops = [binary.ops[full_name] for full_name in full_names if full_name in binary.ops]
        self._library, self._name = library, name
        self._route = torch_libraries.route(library._source, binary, name, full_names)
        self._portable = [op for op in ops if op.portable]
        self._first_tensor = _first_required_tensor(ops[0]) if ops else (0, "")
        self._needs_no_array = any(not _first_required_tensor(op)[1] for op in self._portable)
        is_simple = len(self._portable) == len(full_names) == 1 and not self._needs_no_array
        self._call_numpy = ops[0].native.call_numpy if is_simple and not ops[0].seeds else None

        self._up_to_keyword = (
            _up_to_last_keyword(ops[0]) if len(ops) == len(full_names) == 1 else ()
        )

        self.__module__, _, self.__name__ = name.partition("::")
        self.__qualname__ = self.__name__
        if len(ops) == len(full_names) == 1:
            with suppress(ValueError):  # A parameter is named like one of Python's keywords.
                self.__signature__ = _signature(ops[0])

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        index, keyword = self._first_tensor
        first = args[index] if len(args) > index else kwargs.get(keyword)
        if (keyword or not _is_number(first)) and arrays.is_torch(first):
            is_for_torch = True
        elif self._call_numpy is None:
            is_for_torch = self._is_for_torch((*args, *kwargs.values()))
        elif (result := self._call_numpy(args, kwargs)) is not NotImplemented:
            return result
        else:
            is_for_torch = False
        if is_for_torch:
            if kwargs and self._up_to_keyword:
                args = _by_position(self._up_to_keyword, args, kwargs)
            return self._route.call(args, kwargs)
        if not self._portable:
            raise TypeError(f"{self._name}: it is an ATen op, so it takes only PyTorch tensors")
        keep_from_dynamo(arrays.call)
        return arrays.call(self._library._binary, self._portable, args, kwargs)

    @property
    def backward(self) -> "_RuleDecorator":
        """A decorator that gives the op a backward. It takes the kernels of `opwright.op`."""
        return _RuleDecorator(self, "backward")

    @property
    def jvp(self) -> "_RuleDecorator":
        """A decorator that gives the op a forward derivative, as `backward` does."""
        return _RuleDecorator(self, "jvp")

    def _become(self, other: "Function") -> None:
        """Whoever holds this function calls the other from now on."""
        if jax_host := sys.modules.get("opwright.hosts.jax"):
            jax_host.forget(self._library._binary)
        self.__dict__ = dict(vars(other))

    def __reduce__(self) -> tuple[Any, ...]:
        return operator.getitem, (self._library, self._name)

    def __repr__(self) -> str:
        return f"<opwright op {self._name}>"

    def _is_for_torch(self, values: tuple[Any, ...]) -> bool:
        firsts = [v[0] if isinstance(v, list | tuple) and v else v for v in values]
        firsts = [value for value in firsts if not _is_number(value)]
        if any(arrays.is_torch(value) for value in firsts):
            return True
        if any(arrays.is_foreign(value) for value in firsts):
            return False
        return not self._portable or (self._needs_no_array and torch_libraries.is_imported())


class _RuleDecorator:
    def __init__(self, function: Function, kind: str) -> None:
        self._function, self._kind = function, kind

    @overload
    def __call__(self, body: _Body, /) -> _Body: ...
    @overload
    def __call__(
        self, /, *, kernel: Any = ..., cuda_kernel: Any = ...
    ) -> Callable[[_Body], _Body]: ...
    def __call__(self, body: Any = None, /, *, kernel: Any = None, cuda_kernel: Any = None) -> Any:
        if body is None:
            return partial(self, kernel=kernel, cuda_kernel=cuda_kernel)
        self._function._library._add_rule(self._function, self._kind, body, kernel, cuda_kernel)
        return body


def _is_number(value: Any) -> bool:
    """Also a symbolic one under torch.compile, which cannot ask it for attributes."""
    return type(value) in (int, float, bool)


def _up_to_last_keyword(op: Op) -> tuple[Param, ...]:
    ends = [p.index + 1 for p in op.arguments if iskeyword(p.name) and not p.keyword_only]
    return op.arguments[: max(ends, default=0)]


def _by_position(
    params: tuple[Param, ...], args: tuple[Any, ...], kwargs: dict[str, Any]
) -> tuple[Any, ...]:
    """Moves values out of `kwargs`, since a compiler would write `lambda=` into Python source."""
    for param in params[len(args) :]:
        if param.name not in kwargs and (not param.has_default or param.kind == "other"):
            break
        args = (*args, kwargs.pop(param.name, param.default))
    return args


def _first_required_tensor(op: Op) -> tuple[int, str]:
    for index, param in enumerate(op.arguments):
        if param.kind == "tensor" and not param.wrappers:
            return index, param.name
    return 0, ""


class _Text(str):
    """Appears in a signature without quotes."""

    def __repr__(self) -> str:
        return str(self)


def _signature(op: Op) -> inspect.Signature:
    parameters = [
        inspect.Parameter(
            param.name,
            inspect.Parameter.KEYWORD_ONLY
            if param.keyword_only
            else inspect.Parameter.POSITIONAL_OR_KEYWORD,
            default=_default(param),
            annotation=_Text(_annotation(op, param)),
        )
        for param in op.arguments
    ]
    results = [_annotation(op, result) for result in op.results if not result.hidden] or ["None"]
    returns = results[0] if len(results) == 1 else f"tuple[{', '.join(results)}]"
    return inspect.Signature(parameters, return_annotation=_Text(returns))


def _default(param: Param) -> Any:
    if not param.has_default:
        return inspect.Parameter.empty
    is_constant = param.kind == "other" and isinstance(param.default, str)
    if is_constant and not param.type.startswith("Device"):
        return _Text(f"torch.{param.default}")
    return param.default


def _annotation(op: Op, param: Param) -> str:
    text = PYTHON_TYPES.get(param.kind, param.type.rstrip("[]?"))
    if param.is_seed:
        text = "Generator | Key"
    elif op.portable and param.kind == "tensor":
        shape = ["..."] * param.batched + [str(size) for size in param.dimensions]
        text = f"Array[{', '.join(shape) or '()'}]"
    for wrapper in reversed(param.wrappers):
        text = f"Sequence[{text}]" if wrapper == "list" else f"{text} | None"
    return text
