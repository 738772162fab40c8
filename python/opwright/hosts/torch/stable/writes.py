"""Keeps the writes of a call whose tensors the engine does not pass on itself."""

from collections.abc import Callable
from typing import Any

import torch

from ...._description import as_returned
from .. import private_dispatch
from .op import StableOp, Values

_WRAPPERS = ("Functionalize", "Python", "FuncTorchGradWrapper", "Batched")


def _memory_of(tensor: torch.Tensor) -> torch.Tensor | None:
    """The tensor that has the elements. None if none has, as under tracing."""
    tensor = private_dispatch.behind_vmaps(tensor)
    is_wrapper = private_dispatch.has_key(private_dispatch.keys_of(tensor), *_WRAPPERS)
    return None if is_wrapper or tensor.is_meta or tensor.layout != torch.strided else tensor


def separated(
    self: StableOp, values: Values, copy: Callable[[torch.Tensor], Any] = torch.clone
) -> Values:
    """Applies the engine's rules for writes, and copies the inputs that need it."""
    given = [(param, tensor, _memory_of(tensor)) for param, tensor in self.given(values)]
    real = [(param, tensor, memory) for param, tensor, memory in given if memory is not None]
    described = [(p.index, x.data_ptr(), x.itemsize, x.shape, x.stride()) for p, _, x in real]
    flags = self.op.native.overwritten(described)
    copied = {(p, id(tensor)) for (p, tensor, _), flag in zip(real, flags, strict=True) if flag}
    return self.mapped(values, lambda p, x: copy(x) if (p, id(x)) in copied else x)


def call_on_copies(
    self: StableOp, values: Values, copy: Callable[[torch.Tensor], torch.Tensor]
) -> tuple[Any, ...]:
    copies = self.mapped(values, lambda _, tensor: copy(tensor))
    results = self.inner(copies)
    for (param, tensor), (_, copied) in zip(self.given(values), self.given(copies), strict=True):
        if param.mutated and copied is not tensor:
            tensor.copy_(copied)
    return results


def run_resolved(self: StableOp, values: Values) -> Any:
    """PyTorch's own fallback for such views takes every op to return its mutated argument."""
    values = separated(self, values)  # The copies would hide an overlap.
    return as_returned(call_on_copies(self, values, lambda x: x.resolve_conj().resolve_neg()))
