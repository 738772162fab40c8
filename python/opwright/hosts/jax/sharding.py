"""Gives a call the types by which JAX tracks sharding."""

from collections.abc import Sequence
from typing import Any

import jax


def vary_alike(arrays: Sequence[Any], models: Sequence[Any] = ()) -> tuple[Any, ...]:
    """Under shard_map, makes each array vary along every axis that any of them or a model does.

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
