"""An op as the adapter holds it."""

import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import torch

from ...._binary import Binary
from ...._description import Op, Param, dtype_name
from .. import private
from ..private_dispatch import can_parse, redispatcher
from ..routes import schema_default

Values = Sequence[Any]  # One per argument of a name.


class Registration(NamedTuple):
    """One name of an op, as call/registration.hpp plans it."""

    name: str
    role: str
    # The name and the type, the op's own argument if it is that, and the default or "".
    arguments: tuple[tuple[str, str, int | None, str], ...]
    results: str
    tags: tuple[str, ...]
    trusts_schema: bool
    routes: tuple[tuple[str, str], ...]  # A dispatch key and its action.


class Callee:
    """One of an op's names, which is called with values and gives one value per result."""

    def __init__(self, name: str, op: Op, registration: Registration) -> None:
        self.name, self.registration = name, registration
        is_wrapper = registration.role.endswith("wrapper")
        self.results = tuple(p for p in op.results if not (p.hidden and is_wrapper))
        self.defaults: tuple[Any, ...] = ()
        self._keywords: dict[str, Any] = {}
        texts: list[str] = []
        can_have_default = True
        # PyTorch's parser refuses a few names, such as `in`, and a few defaults, such as infinity.
        # Those before such a default then go too.
        for own, kind, index, default in reversed(registration.arguments):
            spelt = own if can_parse(f"int {own}") else f"{own}_"
            keeps = bool(default) and can_have_default and can_parse(f"{kind} {spelt}={default}")
            texts.insert(0, f"{kind} {spelt}" + f"={default}" * keeps)
            param = None if index is None else op.arguments[index]
            value = param and schema_default(param)
            can_have_default = keeps or bool(param and param.keyword_only)
            self.defaults = (value, *self.defaults)
            if param and param.keyword_only:
                self._keywords = {spelt: value, **self._keywords}
        self._positional = self.defaults[: len(texts) - len(self._keywords)]
        if self._keywords:
            texts.insert(len(self._positional), "*")
        self.schema = f"({', '.join(texts)}) -> {registration.results}"

    @functools.cached_property
    def overload(self) -> Any:
        return private.overload_called(self.name)

    @functools.cached_property
    def redispatch(self) -> Callable[..., Any]:
        return redispatcher(self.overload)

    def values(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> tuple[Any, ...]:
        """The dispatcher leaves out those that equal their defaults."""
        values = args + self._positional[len(args) :]
        return values + tuple((self._keywords | kwargs).values()) if self._keywords else values

    def apply(self, function: Callable[..., Any], values: Values, *before: Any) -> Any:
        """Calls `function` as the op would be called."""
        if not self._keywords:
            return function(*before, *values)
        count = len(self._positional)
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
        self.tensors = [param for param in op.arguments if param.kind == "tensor"]
        self.mutates = any(param.mutated for param in op.arguments)
        planned = (Registration(*fields) for fields in op.native.plan_registration())
        self.callees = {each.name: Callee(rename(each.name), op, each) for each in planned}
        self.inner, self.public = self.callees[op.inner_name], [*self.callees.values()][-1]
        self.has_stand_in = next(iter(self.callees)) != op.inner_name
        self.anchors = len(self.inner.defaults) - len(op.arguments)  # 0 or 1.
        self.obstacles = functools.cache(lambda flowing: op.native.obstacles(set(flowing)))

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
