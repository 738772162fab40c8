"""The public op around one whose hidden results only derivatives see.

It is an op in its own right, so that dispatch modes, such as a flop counter or a checkpoint policy,
see the name that they were told.
"""

import threading
from typing import Any

import torch

from .. import private_dispatch
from ..private_dispatch import AFTER_AUTOGRAD, below_autograd, has_key
from . import wrappers
from .autograd import Autograd
from .op import StableOp, Values


class HiddenResults(threading.local):
    _waits = False
    _all: Values | None = None  # What the inner op gave.

    def __init__(self, stable: StableOp) -> None:
        self._stable, self._public = stable, stable.public

    def run_backend(self, values: Values) -> Any:
        results = self._stable.inner(values)
        if self._waits:
            self._all = results
        return wrappers.visible(self._stable, results)

    def run_autograd(self, autograd: Autograd, keys: Any, values: Values) -> Any:
        stable = self._stable
        tensors = [tensor for _, tensor in stable.given(values)]
        has_derivatives = private_dispatch.may_need_derivatives(*values)
        if not has_derivatives and not wrappers.stand_in_for(stable, values):
            return self._below(keys, values)
        if not has_derivatives or not _only_modes_watch(keys, tensors):
            return wrappers.run_wrapper(stable, values)
        return wrappers.visible(stable, stable.inner.unpacked(autograd.differentiate(keys, values)))

    def run_in_sight(self, keys: Any, values: Values) -> tuple[Any, ...]:
        """The modes see the public op, and the hidden results come back around them."""
        self._waits = True
        try:
            seen = iter(self._public.unpacked(self._below(keys, values)))
        finally:
            results, self._all, self._waits = self._all, None, False
        if results is None:  # A mode has answered without the kernel.
            with below_autograd(), private_dispatch.without_key("Python"):
                results = self._stable.inner(values)
        pairs = zip(self._stable.op.results, results, strict=True)
        return tuple(value if result.hidden else next(seen) for result, value in pairs)

    def _below(self, keys: Any, values: Values) -> Any:
        with below_autograd():
            return self._public.apply(self._public.redispatch, values, keys & AFTER_AUTOGRAD)


def _only_modes_watch(keys: Any, tensors: list[torch.Tensor]) -> bool:
    """A tracer or a tensor subclass must itself see every result that is saved."""
    return (
        has_key(keys, "Python")
        and not private_dispatch.are_transforms_active()
        and not private_dispatch.is_tracing()
        and not any(has_key(private_dispatch.keys_of(tensor), "Python") for tensor in tensors)
    )
