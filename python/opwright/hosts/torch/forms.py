"""The names under which a call of one op can turn up in PyTorch's graphs and modes."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

from ... import _native
from ..._description import Op, Param
from . import private


class Form(NamedTuple):
    op: Op
    overload: Any
    results: tuple[Param, ...]  # Those that it returns.

    def split(self, args: Sequence[Any], kwargs: dict[str, Any]) -> tuple[list[Any], list[Any]]:
        """The arguments that only this form has, and one value per argument of the op."""
        count = len(private.arguments_of(self.overload)[0]) - len(self.op.arguments)
        own, rest = list(args[:count]), list(args[count:])
        return own, rest if len(rest) == len(self.op.arguments) else self.op.bind(rest, kwargs)

    def call(self, own: Sequence[Any], values: Sequence[Any]) -> tuple[Any, ...]:
        """Takes what `split` gives, and gives one value per result."""
        pairs = list(zip(private.arguments_of(self.overload)[0], (*own, *values), strict=True))
        returned = self.overload(
            *(value for argument, value in pairs if not argument.kwarg_only),
            **{argument.name: value for argument, value in pairs if argument.kwarg_only},
        )
        return (returned,) if len(self.results) == 1 else tuple(returned or ())


def forms_of(op: Op, rename: Callable[[str], str]) -> Iterator[Form]:
    """The public op comes first. call/wrapper.hpp says why there are others."""
    visible = tuple(result for result in op.results if not result.hidden)
    results = dict.fromkeys([op.full_name, _native.python_name(op.full_name)], visible)
    results |= dict.fromkeys([op.inner_name, *_native.stand_in_names(op.full_name)], op.results)
    for name, returned in results.items():
        if private.is_defined(rename(name)):
            yield Form(op, private.overload_called(rename(name)), returned)
