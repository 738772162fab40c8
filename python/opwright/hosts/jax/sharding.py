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

from .static_call import Arrays, StaticCall

Function = Callable[..., Arrays]
_Axes = tuple[int | None, ...]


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


def placed(static: StaticCall, operands: Arrays) -> Arrays:
    """Moves the operands to where the call needs them."""
    mesh, layout = _explicit_layout(static, operands)
    if mesh is None:
        return operands
    specs = layout.operand_specs
    return tuple(_moved(x, NamedSharding(mesh, s)) for x, s in zip(operands, specs, strict=True))


def placed_like(array: Any, model: Any) -> Any:
    """Gives a derivative the sharding of a type."""
    return _moved(array, model.sharding) if model.sharding.mesh.explicit_axes else array


def on_explicit_shards(static: StaticCall, function: Function, operands: Arrays) -> Arrays:
    mesh, layout = _explicit_layout(static, operands)
    if not layout.axes:
        return function(*operands)
    outputs: Arrays = jax.shard_map(
        lambda *shards: layout.summed(function(*shards)),
        mesh=mesh,
        in_specs=layout.operand_specs,
        out_specs=layout.output_specs,
        axis_names=frozenset(layout.axes),
    )(*operands)
    return outputs


def _explicit_layout(static: StaticCall, operands: Arrays) -> tuple[Any, "_Layout"]:
    shardings = [jax.typeof(operand).sharding for operand in operands]
    mesh = next((each.mesh for each in shardings if each.mesh.explicit_axes), None)
    return mesh, _Layout(static, operands, [each.spec for each in shardings])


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


def on_automatic_shards(
    static: StaticCall, function: Function, operands: Sequence[Any]
) -> Function:
    operand_axes, output_axes = _shardable_axes(static, operands)
    is_shardable = any(axis is not None for axes in operand_axes for axis in axes)
    if not is_shardable or not any(output.size for output in static.output_types(operands)):
        return function

    def partition(mesh: Any, given: Sequence[Any], _outputs: Any) -> tuple[Any, ...]:
        layout = _Layout(static, given, [each.sharding.spec for each in given])

        def on_mesh(specs: Sequence[PartitionSpec]) -> tuple[NamedSharding, ...]:
            return tuple(NamedSharding(mesh, spec) for spec in specs)

        return (
            mesh,
            lambda *shards: layout.summed(function(*shards)),
            on_mesh(layout.output_specs),
            on_mesh(layout.operand_specs),
        )

    def factors(role: str, arrays: Sequence[_Axes]) -> tuple[Any, ...]:
        """Leading dimensions share a name. Each other one is its own, and so tells XLA nothing."""
        return tuple(
            ArrayMapping(*(f"{role}{i}d{d}" if b is None else f"b{b}" for d, b in enumerate(axes)))
            for i, axes in enumerate(arrays)
        )

    partitioned: Any = custom_partitioning(lambda *operands: function(*operands))
    partitioned.def_partition(
        partition=partition,
        infer_sharding_from_operands=lambda *given: partition(*given)[2],
        sharding_rule=SdyShardingRule(factors("x", operand_axes), factors("y", output_axes)),
    )
    return lambda *operands: tuple(partitioned(*operands))


def _shardable_axes(static: StaticCall, operands: Sequence[Any]) -> tuple[list[_Axes], list[_Axes]]:
    """The dimension of `...` that each dimension runs along, for the operands and the outputs."""
    outputs = static.output_types(operands)
    if not static.op.runs_on_shards and not static.sums_over_shards:
        return [(None,) * x.ndim for x in operands], [(None,) * x.ndim for x in outputs]
    axes = static.op.batch_axes(list(zip(static.operand_params, operands, strict=True)))
    given = zip(static.output_params, outputs, strict=True)
    return list(axes.by_argument.values()), [axes.of_result(p, x.ndim) for p, x in given]


class _Layout:
    """Each leading dimension is sharded like that of the first operand that shards it."""

    def __init__(self, static: StaticCall, operands: Sequence[Any], specs: Sequence[Any]) -> None:
        self._sharded: dict[int | None, tuple[Any, ...]] = {}
        operand_axes, self._output_axes = _shardable_axes(static, operands)
        for own, spec in zip(operand_axes, specs, strict=True):
            for axis, entry in zip(own, spec, strict=False):
                names = entry if isinstance(entry, tuple) else () if entry is None else (entry,)
                if names and axis is not None and not set(names) & set(self.axes):
                    self._sharded.setdefault(axis, names)
        self.operand_specs = tuple(map(self._spec, operand_axes))
        self.output_specs = tuple(map(self._spec, self._output_axes))

    def summed(self, outputs: Arrays) -> Arrays:
        """Completes the outputs of one shard: one that lacks a sharded dimension is a sum."""

        def complete(output: Any, own: _Axes) -> Any:
            lacking = [n for axis, names in self._sharded.items() if axis not in own for n in names]
            return jax.lax.psum(output, tuple(lacking)) if lacking else output

        return tuple(map(complete, outputs, self._output_axes))

    @property
    def axes(self) -> tuple[Any, ...]:
        return tuple(name for names in self._sharded.values() for name in names)

    def _spec(self, axes: _Axes) -> PartitionSpec:
        return PartitionSpec(*map(self._sharded.get, axes))
