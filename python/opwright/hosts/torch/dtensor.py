"""Runs portable ops on DTensors: shard by shard where `...` allows it, and gathered otherwise."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, cast

import torch
from torch.distributed.tensor import DTensor, Partial, Placement, Replicate, Shard

from ..._binary import Binary
from ..._description import Op, Param, as_returned
from . import private
from .forms import Form, forms_of


def register(binary: Binary, rename: Callable[[str], str]) -> None:
    for op in binary.ops.values():
        for form in forms_of(op, rename) if op.portable else ():
            private.handle_dtensors(form.overload, partial(_run, form))


def _run(form: Form, _overload: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
    op, (own, given) = form.op, form.split(args, kwargs)
    values = list(zip(op.arguments, given, strict=True))
    tensors = _tensors(op, values)
    layout = _Layout(op, tensors)
    if not layout.sizes_agree:
        # This raises on every rank, as the shards might not.
        op.plan_results([value for _, value in values])

    with torch.no_grad():  # Autograd has seen the call already.
        moved = {param.name: _move(value, layout.of_argument(param)) for param, value in tensors}
        local = [moved[p.name].to_local() if p.name in moved else value for p, value in values]
        results = form.call(own, local)
        for param, value in tensors:
            if param.mutated and moved[param.name] is not value:
                value.to_local().copy_(_move(moved[param.name], value.placements).to_local())
        return as_returned(list(map(layout.distributed, form.results, results)))


def _tensors(op: Op, values: Sequence[tuple[Param, Any]]) -> list[tuple[Param, DTensor]]:
    tensors = [(p, value) for p, value in values if p.kind == "tensor" and value is not None]
    first, model = next((p, value) for p, value in tensors if isinstance(value, DTensor))
    for param, value in tensors:
        if not isinstance(value, DTensor):
            raise RuntimeError(
                f"{op.full_name}: {first.name} is a DTensor, but {param.name} is not"
            )
        if value.device_mesh != model.device_mesh:
            raise RuntimeError(f"{op.full_name}: {first.name} and {param.name} are on two meshes")
    return tensors


class _Layout:
    """All tensors follow the shards along `...` of one of them."""

    def __init__(self, op: Op, tensors: Sequence[tuple[Param, DTensor]]) -> None:
        self._axes = op.batch_axes(tensors)
        self._mesh = tensors[0][1].device_mesh

        def sharded_axes(param: Param, tensor: DTensor) -> list[int | None]:
            own = self._axes.by_argument[param.index]
            return [
                own[p.dim] if isinstance(p, Shard) and op.slices_are_independent else None
                for p in tensor.placements
            ]

        def merit(pair: tuple[Param, DTensor]) -> tuple[bool, bool, int]:
            return pair[0].batched, pair[0].mutated, -sharded_axes(*pair).count(None)

        self._sharded = sharded_axes(*max(tensors, key=merit))  # By dimension of the mesh.
        leading = [
            (axis, size)
            for param, tensor in tensors
            for axis, size in zip(self._axes.by_argument[param.index], tensor.shape, strict=True)
            if axis is not None
        ]
        self._sizes = dict(leading)
        self.sizes_agree = all(size == self._sizes[axis] for axis, size in leading)

    def of_argument(self, argument: Param) -> list[Placement]:
        own = self._axes.by_argument[argument.index]
        return [p if p.is_shard() else Replicate() for p in self._placements(own)]

    def distributed(self, result: Param, local: torch.Tensor) -> DTensor:
        own = self._axes.of_result(result, local.ndim)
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
