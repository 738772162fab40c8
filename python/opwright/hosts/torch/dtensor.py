"""Runs portable ops on DTensors: shard by shard where `...` allows it, and gathered otherwise."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, cast

import torch
from torch.distributed.tensor import DTensor, Placement, Replicate, Shard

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
    leader, batch, placements = _choose_layout(op, tensors)
    if any(param.batched and _batch(op, param, value) != batch for param, value in tensors):
        # This raises on every rank, as the shards might not.
        op.plan_results([value for _, value in values])
    mesh = leader.device_mesh
    everywhere = (Replicate(),) * mesh.ndim

    def distributed(param: Param, local: torch.Tensor) -> DTensor:
        shape = torch.Size((*batch, *local.shape[len(batch) :])) if param.batched else local.shape
        stride = torch.empty(shape, device="meta").stride()
        layout = placements if param.batched else everywhere
        return DTensor.from_local(local, mesh, layout, run_check=False, shape=shape, stride=stride)

    with torch.no_grad():  # Autograd has seen the call already.
        moved = {
            param.name: _move(value, placements if param.batched else everywhere)
            for param, value in tensors
        }
        local = [moved[p.name].to_local() if p.name in moved else value for p, value in values]
        results = form.call(own, local)
        for param, value in tensors:
            if param.mutated and moved[param.name] is not value:
                value.to_local().copy_(_move(moved[param.name], value.placements).to_local())
        return as_returned(list(map(distributed, form.results, results)))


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


def _choose_layout(
    op: Op, tensors: Sequence[tuple[Param, DTensor]]
) -> tuple[DTensor, torch.Size, tuple[Placement, ...]]:
    """The tensor whose shards along `...` the others follow, its `...` and those placements."""

    def usable(param: Param, tensor: DTensor) -> tuple[Placement, ...]:
        rank = len(_batch(op, param, tensor)) if op.slices_are_independent else 0
        return tuple(
            p if isinstance(p, Shard) and p.dim < rank else Replicate() for p in tensor.placements
        )

    def merit(pair: tuple[Param, DTensor]) -> tuple[bool, bool, int]:
        return pair[0].batched, pair[0].mutated, sum(p.is_shard() for p in usable(*pair))

    param, leader = max(tensors, key=merit)
    return leader, _batch(op, param, leader), usable(param, leader)


def _batch(op: Op, param: Param, tensor: torch.Tensor) -> torch.Size:
    return tensor.shape[: op.native.leading_rank(param.index, tensor.ndim)]


def _move(tensor: DTensor, placements: Sequence[Placement]) -> DTensor:
    if tensor.placements == tuple(placements):
        return tensor
    # PyTorch 2.10 cannot redistribute a tensor that requires grad from below autograd.
    return cast(DTensor, tensor.detach()).redistribute(placements=placements)
