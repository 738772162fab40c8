"""An op as the adapter holds it."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import torch

from .... import _native
from ...._binary import Binary
from ...._description import Op, Param, dtype_name
from .. import private
from ..private_dispatch import redispatcher
from ..routes import schema_default
from .schemas import Dispatching, spelt_names

Values = Sequence[Any]  # One per argument, behind the anchor if the callee has one.


class Callee:
    """One of an op's names, which is called with values and gives one value per result."""

    def __init__(self, name: str, op: Op, results: Sequence[Param], has_anchor: bool) -> None:
        self.name, self.results = name, tuple(results)
        keywords = [param for param in op.arguments if param.keyword_only]
        self._keywords = {spelt_names(op)[p.index]: schema_default(p) for p in keywords}
        self._defaults = (None,) * has_anchor + tuple(
            schema_default(param) for param in op.arguments if not param.keyword_only
        )

    @functools.cached_property
    def overload(self) -> Any:
        return private.overload_called(self.name)

    @functools.cached_property
    def redispatch(self) -> Callable[..., Any]:
        return redispatcher(self.overload)

    def values(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> tuple[Any, ...]:
        """The dispatcher leaves out those that equal their defaults."""
        values = args + self._defaults[len(args) :]
        return values + tuple((self._keywords | kwargs).values()) if self._keywords else values

    def apply(self, function: Callable[..., Any], values: Values, *before: Any) -> Any:
        """Calls `function` as the op would be called."""
        if not self._keywords:
            return function(*before, *values)
        count = len(self._defaults)
        return function(
            *before, *values[:count], **dict(zip(self._keywords, values[count:], strict=True))
        )

    def unpacked(self, returned: Any) -> tuple[Any, ...]:
        return (returned,) if len(self.results) == 1 else tuple(returned or ())

    def __call__(self, values: Values) -> tuple[Any, ...]:
        return self.unpacked(self.apply(self.overload, values))


class StableOp:
    """`rename` spells its names in the dispatcher, and `find` gives the op of a rule."""

    def __init__(
        self,
        binary: Binary,
        op: Op,
        rename: Callable[[str], str],
        find: Callable[[str], "StableOp"],
    ) -> None:
        self.binary, self.op, self.find = binary, op, find
        self.facts = facts = Dispatching(**op.native.describe_dispatching())
        self.tensors = [param for param in op.arguments if param.kind == "tensor"]
        self.mutates = any(param.mutated for param in op.arguments)
        self.is_wrapped = op.inner_name != op.full_name
        self.inner = Callee(rename(op.inner_name), op, op.results, facts.has_anchor)
        visible = [result for result in op.results if not result.hidden]
        outer = dict.fromkeys([op.full_name, _native.python_name(op.full_name)] * self.is_wrapped)
        self.outer = [Callee(rename(name), op, visible, has_anchor=False) for name in outer]
        self.public = self.outer[-1] if self.is_wrapped else self.inner
        both = zip(_native.stand_in_names(op.full_name), facts.has_stand_ins, strict=True)
        self.traced_stand_in, self.pure_stand_in = (rename(n) if has else "" for n, has in both)
        callees = [callee.name for callee in (self.inner, *self.outer)]
        self.names = [name for name in (*callees, self.traced_stand_in, self.pure_stand_in) if name]

    def error(self, message: str) -> RuntimeError:
        return RuntimeError(f"{self.op.full_name}: {message}")

    def given(self, values: Values) -> list[tuple[Param, torch.Tensor]]:
        return [(p, tensor) for p in self.tensors for tensor in p.arrays_in(values[p.index])]

    def mapped(self, values: Values, function: Callable[[Param, torch.Tensor], Any]) -> list[Any]:
        """The values with each tensor replaced, in the order of `given`."""
        replaced = list(values)
        for param in self.tensors:
            replaced[param.index] = param.map_arrays(
                functools.partial(function, param), values[param.index]
            )
        return replaced

    def device_of(self, values: Values) -> torch.device:
        """As with built-in ops, an input of rank 0 on the CPU goes with tensors on any device."""
        placed = [
            (p.index, str(x.device))
            for p, x in self.given(values)
            if p.mutated or x.ndim or not x.is_cpu
        ]
        return torch.device(self.op.native.common_device(placed))


def mapped_results(
    params: Sequence[Param], results: Values, function: Callable[[Param, torch.Tensor], Any]
) -> list[Any]:
    pairs = zip(params, results, strict=True)
    return [param.map_arrays(functools.partial(function, param), x) for param, x in pairs]


def name_of(dtype: torch.dtype) -> str:
    return dtype_name(dtype) or ""
