"""The last step of dispatch where no kernel runs: the fake, and back ends without one."""

import warnings
from typing import Any

import torch

from ...._description import Param, as_returned
from .. import private_dispatch
from . import sizes, writes
from .op import StableOp, Values, mapped_results, name_of


def run_fake(self: StableOp, values: Values) -> Any:
    values = values[self.anchors :]
    self.device_of(values)
    if not self.op.has_fake:
        raise NotImplementedError(self.op.native.refuse_to_trace())
    types = self.mapped(values, lambda _, x: (x.shape, name_of(x.dtype), x.stride()))
    planned = self.op.native.plan_traced_results(tuple(types), sizes)
    return as_returned(mapped_results(self.op.results, planned, _meta_tensor))


def _meta_tensor(_result: Param, planned: Any) -> torch.Tensor:
    shape, dtype, strides = planned
    if strides is None:
        return torch.empty(shape, dtype=getattr(torch, dtype), device="meta")
    return torch.empty_strided(shape, strides, dtype=getattr(torch, dtype), device="meta")


def run_other_backend(self: StableOp, keys: Any, values: Values) -> Any:
    backend = private_dispatch.backend_of(keys)
    if backend == "Undefined":  # All its tensors are left out.
        return self.inner.apply(self.inner.redispatch, values, private_dispatch.ONLY_CPU)
    if backend == "Meta":
        return run_fake(self, values)
    device = self.device_of(values[self.anchors :])
    is_dense = all(x.layout == torch.strided for _, x in self.given(values[self.anchors :]))
    is_capturing = (
        backend == "CUDA" and torch.cuda.is_available() and torch.cuda.is_current_stream_capturing()
    )
    warnings.warn(self.op.native.plan_fallback(backend, is_dense, is_capturing), stacklevel=1)
    results = writes.call_on_copies(self, writes.separated(self, values), torch.Tensor.cpu)
    return as_returned(mapped_results(self.op.results, results, lambda _, x: x.to(device)))
