"""What `load` returns: the ops of a library as Python functions."""

import inspect
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from typing import Any

from ._binary import Binary
from ._description import Op, Param
from .hosts import arrays
from .hosts.torch import libraries as torch_libraries

Function = Callable[..., Any]

_PYTHON_TYPES = {"integer": "int", "real": "float", "boolean": "bool", "string": "str"}


class Library:
    """The ops of one library, as made by `opwright.load`.

    `lib.name` is the op of that name, and `lib["space::name"]` or `lib["space::name.overload"]` the
    op of that full name. Iterating gives the full names. No public attribute of this class can hide
    an op.
    """

    __module__ = "opwright"

    def __init__(
        self,
        source: str,
        binary: Binary,
        texts: dict[str, tuple[str, str]],
        load_again: Callable[[], "Library"],
    ) -> None:
        self._source = source
        self._binary = binary
        self._load_again = load_again
        self._names = tuple(texts)
        self._functions: dict[str, Function] = {}

        overloads: dict[str, list[str]] = {}
        for name in texts:
            overloads.setdefault(name.partition(".")[0], []).append(name)
            if "." in name:
                overloads[name] = [name]
        for name, full_names in overloads.items():
            function = _function(source, binary, name, full_names)
            function.__doc__ = "\n\n".join(filter(None, (t for n in full_names for t in texts[n])))
            self._functions[name] = function
        for name, function in self._functions.items():
            short = name.partition("::")[2]
            if "." not in short and self._called(short) == [name] and short not in vars(self):
                vars(self)[short] = function
        self.__doc__ = "\n".join([f"The ops of {source}:", "", *(s for s, _ in texts.values())])

    def __getattr__(self, name: str) -> Function:
        if choices := self._called(name):
            hint = " or ".join(f"lib[{choice!r}]" for choice in choices)
            raise AttributeError(f"several namespaces have an op {name}. Use {hint}")
        raise AttributeError(self._no_op(name))

    def __getitem__(self, name: str) -> Function:
        if name not in self._functions:
            raise KeyError(self._no_op(name))
        return self._functions[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._names)

    def __repr__(self) -> str:
        return f"<opwright.Library {self._source}: {', '.join(self._names)}>"

    # Both are for models that hold a library.
    def __deepcopy__(self, memo: object) -> "Library":
        return self

    def __reduce__(self) -> tuple[Callable[[], "Library"], tuple[()]]:
        return self._load_again, ()

    def _called(self, short: str) -> list[str]:
        ending = f"::{short}"
        return [name for name in self._functions if name.endswith(ending)]

    def _no_op(self, name: str) -> str:
        return f"{self._source} has no op {name}; it has {', '.join(self._names)}"


def _function(source: str, binary: Binary, name: str, full_names: Sequence[str]) -> Function:
    """A plain function, which torch.compile can trace as far as `torch.ops`."""
    ops = [binary.ops[full_name] for full_name in full_names if full_name in binary.ops]
    portable = [op for op in ops if op.portable]
    route = torch_libraries.Route(source, binary.content, name)
    index, keyword = _first_required_tensor(ops[0]) if ops else (0, "")
    needs_no_array = any(not _first_required_tensor(op)[1] for op in portable)
    is_simple = len(portable) == len(full_names) == 1 and not needs_no_array
    call_numpy = portable[0].native.call_numpy if is_simple else None

    def call(*args: Any, **kwargs: Any) -> Any:
        if hasattr(args[index] if len(args) > index else kwargs.get(keyword), "__torch_function__"):
            return route.call(args, kwargs)
        if call_numpy is not None:
            result = call_numpy(args, kwargs)
            if result is not NotImplemented:
                return result
        elif _is_for_torch((*args, *kwargs.values()), not portable, needs_no_array):
            return route.call(args, kwargs)
        if not portable:
            raise TypeError(f"{name}: it is an ATen op, so it takes only PyTorch tensors")
        return arrays.call(binary, portable, args, kwargs)

    call.__name__ = call.__qualname__ = name.partition("::")[2]
    call.__module__ = name.partition("::")[0]
    if len(ops) == len(full_names) == 1:
        with suppress(ValueError):  # A parameter is named like one of Python's keywords.
            call.__signature__ = _signature(ops[0])  # type: ignore[attr-defined]
    return call


def _first_required_tensor(op: Op) -> tuple[int, str]:
    for index, param in enumerate(op.arguments):
        if param.kind == "tensor" and not param.wrappers:
            return index, param.name
    return 0, ""


def _is_for_torch(values: tuple[Any, ...], is_aten: bool, needs_no_array: bool) -> bool:
    if any(arrays.is_torch(value) for value in values):
        return True
    if any(hasattr(value, "__dlpack__") for value in values):
        return False
    return is_aten or (needs_no_array and torch_libraries.is_imported())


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
    text = _PYTHON_TYPES.get(param.kind, param.type.rstrip("[]?"))
    if op.portable and param.kind == "tensor":
        shape = ["..."] * param.batched + [str(size) for size in param.dimensions]
        text = f"Array[{', '.join(shape) or '()'}]"
    for wrapper in reversed(param.wrappers):
        text = f"Sequence[{text}]" if wrapper == "list" else f"{text} | None"
    return text
