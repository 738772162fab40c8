"""Shows dispatch modes, such as a flop counter or a checkpoint policy, the name that they were
told: the wrapper's. The results that only derivatives see come back around them."""

import functools
import threading
from dataclasses import dataclass
from typing import Any
from weakref import WeakValueDictionary

import torch

from ...._description import as_returned
from .. import private_dispatch
from ..private_dispatch import AFTER_AUTOGRAD, below_autograd, has_key
from . import wrappers
from .autograd import Autograd, bump_versions
from .op import Callee, StableOp, Values, mapped_results


@dataclass
class _Kept:
    """A checkpoint policy that saves an op answers its second call with the results of the first.
    It never saw the hidden ones, so the node of the first call keeps all."""

    results: Values | None


_kept: WeakValueDictionary[int, _Kept] = WeakValueDictionary()  # By the memory of the answer.


class HiddenResults(threading.local):
    _waits = False
    _all: Values | None = None  # What the inner op gave,
    _owners = 0  # and how many then shared the memory of the answer.
    _to_keep: _Kept | None = None

    def __init__(self, stable: StableOp, wrapper: Callee) -> None:
        self._stable, self._wrapper = stable, wrapper

    @functools.cached_property
    def _autograd(self) -> Autograd:
        return Autograd(self._stable, self.run_in_sight)

    def run(self, values: Values) -> Any:
        """The wrapper itself, at any key."""
        results = wrappers.call_inner(self._stable, values)
        answer = wrappers.visible(self._stable, results)
        if self._waits:
            self._all, self._owners = results, self._memory_of(answer)[1]
        return answer

    def run_autograd(self, keys: Any, values: Values) -> Any:
        stable = self._stable
        has_derivatives = private_dispatch.may_need_derivatives(*values)
        stays_in_graphs = (
            self._wrapper.registration.role == "hiding_wrapper" and not has_derivatives
        )
        if stays_in_graphs and not wrappers.stand_in_for(stable, values):
            return self._show(keys, values)
        if not self._only_modes_watch(keys, values):
            return self.run(values)
        # A second call then takes as much from the generator as the first, even if a mode answers.
        values = wrappers.with_seeds(stable, values)
        if not has_derivatives:
            return self._show(keys, values)
        results = stable.inner.unpacked(self._autograd.differentiate(keys, values))
        kept, self._to_keep = self._to_keep, None
        tensors = (x for p in stable.op.results for x in p.arrays_in(results[p.index]))
        if kept and (node := next((x.grad_fn for x in tensors if x.grad_fn), None)):
            node.metadata["opwright"] = kept
        return wrappers.visible(stable, results)

    def run_in_sight(self, keys: Any, values: Values) -> Any:
        """Gives what the inner op returns."""
        params = self._stable.op.results
        self._waits = True
        try:
            answer = self._show(keys, values)
        finally:
            results, self._all, self._waits = self._all, None, False
        memory, owners = self._memory_of(answer)
        with private_dispatch.without_key("Python"):
            if results is None and (kept := _kept.pop(memory, None)):
                results, kept.results = kept.results, None
            elif results is not None and owners > self._owners:  # A mode has kept the answer.
                detached = mapped_results(params, results, lambda _, x: x.detach())
                self._to_keep = _kept[memory] = _Kept(detached)
            if results is None:  # A mode has answered without the kernel.
                with below_autograd():
                    results = self._stable.inner(values)
            results = list(results)
            seen = zip(self._wrapper.results, self._wrapper.unpacked(answer), strict=True)
            for param, x in seen:
                is_whole = param.cut_to is None
                results[param.index] = x if is_whole else _with_all_rows(x, results[param.index])
        return as_returned(results)

    def _show(self, keys: Any, values: Values) -> Any:
        if self._stable.mutates:
            bump_versions(self._stable, values)
        with below_autograd():
            return self._wrapper.apply(self._wrapper.redispatch, values, keys & AFTER_AUTOGRAD)

    def _memory_of(self, answer: Any) -> tuple[int, int]:
        """That of its first tensor."""
        pairs = zip(self._wrapper.results, self._wrapper.unpacked(answer), strict=True)
        tensors = (x for param, value in pairs for x in param.arrays_in(value))
        return next(map(private_dispatch.memory_of, tensors), (0, 0))

    def _only_modes_watch(self, keys: Any, values: Values) -> bool:
        """A tracer or a tensor subclass must itself see every result that is saved. And only the
        inner op can mutate a conjugated or negated view."""
        stable = self._stable
        return (
            has_key(keys, "Python")
            and not private_dispatch.are_transforms_active()
            and not private_dispatch.is_tracing()
            and not (stable.mutates and has_key(keys, "Conjugate", "Negative"))
            and not any(private_dispatch.is_subclass(x) for _, x in stable.given(values))
        )


def _with_all_rows(valid: torch.Tensor, whole: torch.Tensor) -> torch.Tensor:
    """A mode may have changed or kept the valid rows, so they stay what the caller gets."""
    if valid.untyped_storage() is whole.untyped_storage():
        return valid.as_strided(whole.shape, whole.stride(), whole.storage_offset()).detach()
    whole[: len(valid)] = valid
    return whole
