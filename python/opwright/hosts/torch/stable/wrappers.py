"""The names around the op that has the kernels. call/wrapper.hpp says why there are any."""

from typing import Any

import torch

from ...._description import Param, as_returned
from .. import private_dispatch
from . import sizes
from .op import Callee, StableOp, Values


def trimmed(
    self: StableOp, result: Param, padded: torch.Tensor, count: torch.Tensor
) -> torch.Tensor:
    """The valid rows of `padded`, which is a result or its derivative."""
    rows = self.op.native.kept_traced_rows(result.index, count.item(), padded.shape[0], sizes)
    return padded.narrow(0, 0, rows)


def visible(self: StableOp, results: Values) -> Any:
    return as_returned(
        [
            value if result.cut_to is None else trimmed(self, result, value, results[result.cut_to])
            for result, value in zip(self.op.results, results, strict=True)
            if not result.hidden
        ]
    )


def with_seeds(self: StableOp, values: Values) -> list[Any]:
    """Gives each Random without a seed one from the default generator of the call's device."""
    values = list(values)
    for param in self.op.seeds:
        if values[param.index] is None:
            device = self.device_of(values)
            values[param.index] = torch.randint(
                -(2**31), 2**31, (2,), dtype=torch.int32, device=device
            )
    return values


def call_inner(self: StableOp, values: Values) -> Values:
    anchor = [torch.empty(0, device="cpu")] if self.anchors else []
    return self.inner([*anchor, *with_seeds(self, values)])


def stand_in_for(self: StableOp, values: Values) -> Callee | None:
    if not self.has_stand_in or not private_dispatch.is_functionalizing():
        return None
    mutates = any(param.mutated for param, _ in self.given(values))
    return self.callees.get(
        self.op.native.choose_stand_in(_empty_lists(self, values) != 0, mutates)
    )


def redispatch(self: StableOp, keys: Any, values: Values) -> Any:
    """Hands a call of the inner op on to the keys below."""
    if (stand_in := stand_in_for(self, values)) is None:
        return self.inner.apply(self.inner.redispatch, values, keys)
    is_random = "nondeterministic_seeded" in stand_in.registration.tags
    fresh = torch.empty(0, device=self.device_of(values)) if is_random else None
    return stand_in.overload(fresh, _empty_lists(self, values), *values)


def keep_stand_in(self: StableOp, stand_in: Callee, keys: Any, args: Values) -> Any:
    if private_dispatch.may_need_derivatives(*args):
        return run_stand_in(self, args)
    return private_dispatch.after_autograd(stand_in.redispatch, keys, *args)


def run_stand_in(self: StableOp, args: Values) -> Any:
    _fresh, empty_lists, *values = args
    for param in self.op.arguments:
        if empty_lists >> param.index & 1:
            values[param.index + self.anchors] = []
    return self.inner.apply(self.inner.overload, values)


def _empty_lists(self: StableOp, values: Values) -> int:
    pairs = zip(self.op.arguments, values[self.anchors :], strict=True)
    return sum(
        1 << param.index
        for param, value in pairs
        if param.wrappers[:2] == ("optional", "list") and value is not None and not value
    )
