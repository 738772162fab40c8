"""Runs an op under torch.vmap: by its rule, as one call, or as a loop."""

from typing import Any

import torch

from ...._description import Param, as_returned
from .. import private_dispatch
from ..private_dispatch import Vmap
from . import writes
from .op import StableOp, Values, mapped_results


def run_batched(self: StableOp, kind: type[Vmap], values: Values) -> Any:
    with private_dispatch.without_key("FuncTorchBatched"):
        return as_returned(_BatchedCall(self, kind, values).run())


class _BatchedCall:
    def __init__(self, stable: StableOp, kind: type[Vmap], values: Values) -> None:
        self._stable, self._values = stable, values
        vmap = kind([tensor for _, tensor in stable.given(values)])
        self._unwrap, self._wrap = vmap.unwrap, vmap.wrap

    def run(self) -> Values:
        stable, op = self._stable, self._stable.op
        given: list[Any] = [(p, x, *self._unwrap(x)) for p, x in stable.given(self._values)]
        sizes = [whole.shape[dim] for _, _, whole, dim in given if dim is not None]
        if not sizes:  # Only an outer vmap has batched the arguments.
            return stable.inner(self._values)
        operands = [(param.index, x.ndim, dim is not None) for param, x, _, dim in given]
        batching, paddings, result_paddings = op.native.plan_batch(operands)
        if batching == "loop":
            results = self._run_loop(sizes[0]) if sizes[0] != 0 else self._run_empty()
        else:
            remaining = iter(paddings)
            values = stable.mapped(
                self._values, lambda _, x: self._batch_first(x, sizes[0], next(remaining))
            )
            callee = stable.find(op.vmap) if batching == "rule" and op.vmap else stable
            results = mapped_results(
                op.results,
                callee.inner(values),
                lambda result, x: x.flatten(0, result_paddings[result.index]),
            )
        return mapped_results(op.results, results, lambda _, x: self._wrap(x))

    def _batch_first(self, tensor: torch.Tensor, size: int, padding: int | None) -> torch.Tensor:
        if padding is None:
            return tensor
        whole, dim = self._unwrap(tensor)
        whole = tensor.expand(size, *tensor.shape) if dim is None else whole.movedim(dim, 0)
        for _ in range(padding):
            whole = whole.unsqueeze(1)
        return whole

    def _copy(self, tensor: torch.Tensor) -> torch.Tensor:
        whole, dim = self._unwrap(tensor)
        return tensor.clone() if dim is None else self._wrap(whole.movedim(dim, 0).clone())

    def _run_loop(self, size: int) -> Values:
        stable, values = self._stable, self._values
        if stable.mutates:  # A slice must not write what a later one reads or writes.
            values = writes.separated(stable, values, self._copy)

        def run_slice(index: int) -> Values:
            def select(_param: Param, tensor: torch.Tensor) -> torch.Tensor:
                whole, dim = self._unwrap(tensor)
                return tensor if dim is None else whole.select(dim, index)

            return stable.inner(stable.mapped(values, select))

        def stacked(result: Param, parts: tuple[Any, ...]) -> Any:
            if result.is_tensor_list:
                return [torch.stack(items) for items in zip(*parts, strict=True)]
            return None if parts[0] is None else torch.stack(parts)

        by_result = zip(*map(run_slice, range(size)), strict=True)
        return [stacked(*pair) for pair in zip(stable.op.results, by_result, strict=True)]

    def _run_empty(self) -> Values:
        """With no slice to run, the fake gives the shapes."""
        stable, device = self._stable, self._stable.device_of(self._values)
        fakes = stable.mapped(
            self._values, lambda _, x: torch.empty(x.shape, dtype=x.dtype, device="meta")
        )
        return mapped_results(
            stable.op.results,
            stable.inner(fakes),
            lambda _, x: torch.empty((0, *x.shape), dtype=x.dtype, device=device),
        )
