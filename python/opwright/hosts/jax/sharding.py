"""Lets each shard along `...` run where it is, under each of JAX's three ways to shard."""

from collections.abc import Callable, Sequence
from typing import Any

import jax
from jax.experimental.custom_partitioning import (
    ArrayMapping,
    SdyShardingRule,
    custom_partitioning,
)
from jax.sharding import NamedSharding, PartitionSpec

from ..._description import Param
from .site import Arrays, Site

Function = Callable[..., Arrays]


# Manual axes, inside shard_map.


def vary_alike(arrays: Sequence[Any], models: Sequence[Any] = ()) -> Arrays:
    """Makes each array vary along every axis that any of them, or a model, does.

    JAX then sums the gradient of an array that all shards share.
    """
    axes = frozenset().union(*map(_varying_axes, (*arrays, *models)))
    return tuple(
        jax.lax.pcast(array, tuple(sorted(missing, key=str)), to="varying")
        if (missing := axes - _varying_axes(array))
        else array
        for array in arrays
    )


def _varying_axes(array: Any) -> frozenset[Any]:
    return frozenset(jax.typeof(array).manual_axis_type.varying)


# Explicit axes, which are part of an array's type.


def placed(site: Site, operands: Arrays) -> Arrays:
    """Moves the operands to where the call needs them."""
    mesh, layout = _explicit_layout(site, operands)
    if mesh is None:
        return operands
    specs = map(layout.spec, site.operand_params)
    return tuple(_moved(x, NamedSharding(mesh, s)) for x, s in zip(operands, specs, strict=True))


def placed_like(array: Any, model: Any) -> Any:
    """Gives a derivative the sharding of a type."""
    return _moved(array, model.sharding) if model.sharding.mesh.explicit_axes else array


def on_explicit_shards(site: Site, function: Function, operands: Arrays) -> Arrays:
    mesh, layout = _explicit_layout(site, operands)
    if not layout.axes:
        return function(*operands)
    outputs: Arrays = jax.shard_map(
        lambda *shards: layout.summed(function(*shards)),
        mesh=mesh,
        in_specs=tuple(map(layout.spec, site.operand_params)),
        out_specs=tuple(map(layout.spec, site.output_params)),
        axis_names=frozenset(layout.axes),
    )(*operands)
    return outputs


def _explicit_layout(site: Site, operands: Arrays) -> tuple[Any, "_Layout"]:
    shardings = [jax.typeof(operand).sharding for operand in operands]
    mesh = next((each.mesh for each in shardings if each.mesh.explicit_axes), None)
    return mesh, _Layout(site, operands, [each.spec for each in shardings])


def _moved(array: Any, target: NamedSharding) -> Any:
    def axes(spec: Any) -> tuple[Any, ...]:
        return (*spec, *[None] * (array.ndim - len(spec)))

    if axes(jax.typeof(array).sharding.spec) == axes(target.spec):
        return array
    is_concrete = not isinstance(array, jax.core.Tracer) and hasattr(array.sharding, "mesh")
    return jax.reshard(array, target.update(mesh=array.sharding.mesh) if is_concrete else target)


# Automatic axes, which XLA assigns while it compiles.


def is_left_to_xla(lowering: Any) -> bool:
    if any(each.sharding.mesh.explicit_axes for each in lowering.avals_in):
        return False
    return len(getattr(lowering.module_context.axis_context, "device_assignment", None) or ()) > 1


def on_automatic_shards(site: Site, function: Function, operands: Sequence[Any]) -> Function:
    outputs = site.output_types(operands)
    leading = _shardable_rank(site, operands)
    if leading == 0 or not any(output.size for output in outputs):
        return function

    def partition(mesh: Any, given: Sequence[Any], _outputs: Any) -> tuple[Any, ...]:
        layout = _Layout(site, given, [each.sharding.spec for each in given])

        def on_mesh(params: Sequence[Param]) -> tuple[NamedSharding, ...]:
            return tuple(NamedSharding(mesh, layout.spec(param)) for param in params)

        return (
            mesh,
            lambda *shards: layout.summed(function(*shards)),
            on_mesh(site.output_params),
            on_mesh(site.operand_params),
        )

    def factors(role: str, params: Sequence[Param], arrays: Sequence[Any]) -> tuple[Any, ...]:
        """Leading dimensions share a name. Each other one is its own, and so tells XLA nothing."""
        return tuple(
            ArrayMapping(
                *(f"b{d}" if p.batched and d < leading else f"{role}{i}d{d}" for d in range(x.ndim))
            )
            for i, (p, x) in enumerate(zip(params, arrays, strict=True))
        )

    partitioned: Any = custom_partitioning(lambda *operands: function(*operands))
    partitioned.def_partition(
        partition=partition,
        infer_sharding_from_operands=lambda *given: partition(*given)[2],
        sharding_rule=SdyShardingRule(
            factors("x", site.operand_params, operands), factors("y", site.output_params, outputs)
        ),
    )
    return lambda *operands: tuple(partitioned(*operands))


def _shardable_rank(site: Site, operands: Sequence[Any]) -> int:
    if not site.op.slices_are_independent and not site.sums_over_shards:
        return 0
    given = zip(site.positions, operands, strict=True)
    return max(site.op.native.leading_rank(index, operand.ndim) for index, operand in given)


class _Layout:
    """Each leading dimension is sharded like that of the first operand that shards it."""

    def __init__(self, site: Site, operands: Sequence[Any], specs: Sequence[Any]) -> None:
        self._site = site
        self._leading: list[tuple[Any, ...]] = [()] * _shardable_rank(site, operands)
        for param, spec in zip(site.operand_params, specs, strict=True):
            for d, entry in enumerate(tuple(spec)[: len(self._leading) * param.batched]):
                axes = entry if isinstance(entry, tuple) else () if entry is None else (entry,)
                if not self._leading[d] and not set(axes) & set(self.axes):
                    self._leading[d] = axes

    def spec(self, param: Param) -> PartitionSpec:
        return PartitionSpec(*(axes or None for axes in self._leading * param.batched))

    def summed(self, outputs: Arrays) -> Arrays:
        """Completes the outputs of one shard."""
        return tuple(
            output if param.batched or not self.axes else jax.lax.psum(output, self.axes)
            for param, output in zip(self._site.output_params, outputs, strict=True)
        )

    @property
    def axes(self) -> tuple[Any, ...]:
        return tuple(axis for axes in self._leading for axis in axes)
