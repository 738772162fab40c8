"""Runs portable ops on DTensors: shard by shard where `...` allows it, and gathered otherwise."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, cast

import torch
from torch.distributed.tensor import (
    DTensor,
    Partial,
    Placement,
    Replicate,
    Shard,
    distribute_tensor,
)

from ..._binary import Binary
from ..._description import BatchAxes, Op, Param, as_returned
from . import private
from .forms import Form, forms_of


def register(binary: Binary, rename: Callable[[str], str]) -> None:
    for op in binary.ops.values():
        for form in forms_of(op, rename) if op.portable else ():
            private.handle_dtensors(form.overload, partial(_run, form))


def _run(form: Form, _overload: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
    op, (own, given) = form.op, form.split(args, kwargs)
    values = list(zip(op.arguments, given, strict=True))
    mesh = _common_mesh(op, values)
    # All ranks then take the seed of the first.
    values = [(p, distribute_tensor(x, mesh) if _is_plain_seed(p, x) else x) for p, x in values]
    layout = _Layout(op, _tensors(values))
    if not layout.sizes_agree:
        # This raises on every rank, as the shards might not.
        op.plan_results([value for _, value in values])
    with torch.no_grad():  # Autograd has seen the call already.
        moved = [(p, p.map_arrays(partial(layout.moved, p), value)) for p, value in values]
        results = form.call(own, [p.map_arrays(DTensor.to_local, value) for p, value in moved])
        for (param, value), (_, copy) in zip(_tensors(values), _tensors(moved), strict=True):
            if param.mutated and copy is not value:
                value.to_local().copy_(_move(copy, value.placements).to_local())
        returned = zip(form.results, results, strict=True)
        return as_returned([p.map_arrays(partial(layout.distributed, p), x) for p, x in returned])


def _tensors(values: Sequence[tuple[Param, Any]]) -> list[tuple[Param, Any]]:
    return [(param, tensor) for param, value in values for tensor in param.arrays_in(value)]


def _is_plain_seed(param: Param, value: Any) -> bool:
    return param.is_seed and value is not None and not isinstance(value, DTensor)


def _common_mesh(op: Op, values: Sequence[tuple[Param, Any]]) -> Any:
    tensors = [pair for pair in _tensors(values) if not _is_plain_seed(*pair)]
    first, model = next((p, value) for p, value in tensors if isinstance(value, DTensor))
    for param, value in tensors:
        if not isinstance(value, DTensor):
            raise RuntimeError(
                f"{op.full_name}: {first.name} is a DTensor, but {param.name} is not"
            )
        if value.device_mesh != model.device_mesh:
            raise RuntimeError(f"{op.full_name}: {first.name} and {param.name} are on two meshes")
    return model.device_mesh


class _Layout:
    """All tensors follow the shards along `...` of one of them."""

    def __init__(self, op: Op, tensors: Sequence[tuple[Param, DTensor]]) -> None:
        self._mesh = tensors[0][1].device_mesh
        self._sharded: list[int | None] = [None] * self._mesh.ndim  # By dimension of the mesh.
        self._sizes: dict[int, int] = {}
        self._axes = op.batch_axes(tensors) if op.runs_on_shards else None
        self.sizes_agree = True
        if self._axes is not None:
            self._follow(self._axes, tensors)

    def _follow(self, axes: BatchAxes, tensors: Sequence[tuple[Param, DTensor]]) -> None:
        def sharded_axes(param: Param, tensor: DTensor) -> list[int | None]:
            own = axes.by_argument[param.index]
            return [own[p.dim] if isinstance(p, Shard) else None for p in tensor.placements]

        def merit(pair: tuple[Param, DTensor]) -> tuple[bool, bool, int]:
            return pair[0].batched, pair[0].mutated, -sharded_axes(*pair).count(None)

        self._sharded = sharded_axes(*max(tensors, key=merit))
        leading = [
            (axis, size)
            for param, tensor in tensors
            for axis, size in zip(axes.by_argument[param.index], tensor.shape, strict=True)
            if axis is not None
        ]
        self._sizes = dict(leading)
        self.sizes_agree = all(size == self._sizes[axis] for axis, size in leading)

    def moved(self, argument: Param, tensor: DTensor) -> DTensor:
        own = self._axes.by_argument[argument.index] if self._axes else ()
        return _move(tensor, [p if p.is_shard() else Replicate() for p in self._placements(own)])

    def distributed(self, result: Param, local: torch.Tensor) -> DTensor:
        own = self._axes.of_result(result, local.ndim) if self._axes else (None,) * local.ndim
        pairs = zip(own, local.shape, strict=True)
        shape = torch.Size([size if axis is None else self._sizes[axis] for axis, size in pairs])
        stride = torch.empty_permuted(shape, local.dim_order(), device="meta").stride()
        return DTensor.from_local(
            local, self._mesh, self._placements(own), run_check=False, shape=shape, stride=stride
        )

    def _placements(self, own: tuple[int | None, ...]) -> list[Placement]:
        """A result that lacks a sharded dimension is a sum over it."""
        return [
            Replicate() if axis is None else Shard(own.index(axis)) if axis in own else Partial()
            for axis in self._sharded
        ]


def _move(tensor: DTensor, placements: Sequence[Placement]) -> DTensor:
    if tensor.placements == tuple(placements):
        return tensor
    # PyTorch 2.10 cannot redistribute a tensor that requires grad from below autograd.
    return cast(DTensor, tensor.detach()).redistribute(placements=placements)
