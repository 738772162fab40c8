"""The rule for vmap."""

from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
from jax.custom_batching import custom_vmap

from .custom_call import Arrays, Site


def batchable(site: Site) -> Callable[..., Arrays]:
    if site.op.side_effects:
        return site.run  # custom_vmap takes no effects, and the custom call loops by itself.

    def rule(size: int, batched: Sequence[bool], *operands: Any) -> tuple[Arrays, tuple[bool, ...]]:
        results = _run_batch(site, size, batched, operands)
        return results, (True,) * len(results)

    function = custom_vmap(lambda *operands: site.run(*operands))
    function.def_vmap(rule)
    return function


def _run_batch(site: Site, size: int, batched: Sequence[bool], operands: Arrays) -> Arrays:
    """Runs the op on operands of which some have one more leading dimension."""
    given = zip(site.positions, operands, batched, strict=True)
    how, takes_batch = site.op.native.plan_batch([(i, x.ndim - has, has) for i, x, has in given])
    if how == "loop":
        return _run_loop(site, batched, operands)
    if how == "rule" and site.op.vmap is not None:
        site = site.calling(site.binary.ops[site.op.vmap])
    widened = [
        jnp.broadcast_to(operand, (size, *operand.shape)) if takes and not has else operand
        for operand, takes, has in zip(operands, takes_batch, batched, strict=True)
    ]
    return batchable(site)(*widened)


def _run_loop(site: Site, batched: Sequence[bool], operands: Arrays) -> Arrays:
    def run_slice(slices: list[Any]) -> Arrays:
        pairs = zip(slices, operands, strict=True)
        return batchable(site)(*(one if one is not None else whole for one, whole in pairs))

    stacks = [operand if has else None for operand, has in zip(operands, batched, strict=True)]
    results: Arrays = jax.lax.map(run_slice, stacks)
    return results
