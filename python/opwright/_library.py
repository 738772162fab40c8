"""What `load` returns: the ops of a library as Python functions."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import cast

from ._binary import Binary
from ._function import Function


class Library:
    """The ops of one library, as made by `opwright.load`.

    `lib.name` is the op of that name, and `lib["space::name"]` or `lib["space::name.overload"]` the
    op of that full name. Iterating gives the full names. No public attribute of this class can hide
    an op. The functions of a PYBIND11_MODULE in the library are attributes too.
    """

    __module__ = "opwright"

    def __init__(
        self,
        source: str,
        binary: Binary,
        texts: dict[str, tuple[str, str]],
        load_again: Callable[[], "Library"],
        add_rule: Callable[..., None],
        function_type: type[Function] = Function,
    ) -> None:
        self._source = source
        self._binary = binary
        self._load_again = load_again
        self._add_rule = add_rule
        self._names = tuple(texts)
        self._functions: dict[str, Function] = {}

        overloads: dict[str, list[str]] = {}
        for name in texts:
            overloads.setdefault(name.partition(".")[0], []).append(name)
            if "." in name:
                overloads[name] = [name]
        for name, full_names in overloads.items():
            function = function_type(self, name, full_names)
            parts = [text for full_name in full_names for text in texts[full_name] if text]
            # `help` shows a signature only for a descriptor, which PyTorch 2.10 cannot trace here.
            if hasattr(function, "__signature__"):
                parts.append(f"{function.__name__}{function.__signature__}")
            function.__doc__ = "\n\n".join(parts)
            self._functions[name] = function
        for name, function in self._functions.items():
            short = name.partition("::")[2]
            is_free = short not in vars(self) and not hasattr(Library, short)
            if "." not in short and self._called(short) == [name] and is_free:
                vars(self)[short] = function
        self.__doc__ = "\n".join([f"The ops of {source}:", "", *(s for s, _ in texts.values())])

    def __getattr__(self, name: str) -> Function:
        if choices := self._called(name):
            hint = " or ".join(f"lib[{choice!r}]" for choice in choices)
            raise AttributeError(f"several namespaces have an op {name}. Use {hint}")
        if self._binary.module_name and not name.startswith("__"):
            with suppress(AttributeError):
                return cast("Function", getattr(self._binary.module, name))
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
