"""The rule for vmap."""

import dataclasses
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
from jax.interpreters import batching

from .primitive import call_p, run
from .static_call import Arrays, StaticCall


def _batch(
    operands: Arrays, axes: Sequence[int | None], *, static: StaticCall
) -> tuple[Arrays, list[int]]:
    batched = [axis is not None for axis in axes]
    given = zip(operands, axes, strict=True)
    operands = tuple(x if axis is None else jnp.moveaxis(x, axis, 0) for x, axis in given)
    outputs = _run_batch(static, batched, operands)
    return outputs, [0] * len(outputs)


def _run_batch(static: StaticCall, batched: Sequence[bool], operands: Arrays) -> Arrays:
    """Runs the op on operands of which some have one more leading dimension."""
    size = len(operands[batched.index(True)])
    given = list(zip(static.operand_params, operands, batched, strict=True))
    # Nothing is mutated in JAX, so each slice can have an InOut of its own.
    described = [(p.index, x.ndim - has, has or p.mutated) for p, x, has in given]
    how, paddings, result_paddings = static.op.native.plan_batch(described)
    if how == "loop":
        return _run_loop(static, batched, operands)
    if how == "rule" and static.op.vmap is not None:
        static = dataclasses.replace(
            static, op=static.binary.ops[static.op.vmap], sums_over_shards=False
        )

    def widened(x: Any, has_batch: bool, padding: int | None) -> Any:
        if padding is None:
            return x
        whole = x if has_batch else jnp.broadcast_to(x, (size, *x.shape))
        return jnp.expand_dims(whole, range(1, 1 + padding))

    outputs = run(static, *map(widened, operands, batched, paddings))
    padded = [0 if p.mutated else result_paddings[p.index] for p in static.output_params]
    return tuple(jnp.squeeze(x, range(1, 1 + n)) for x, n in zip(outputs, padded, strict=True))


def _run_loop(static: StaticCall, batched: Sequence[bool], operands: Arrays) -> Arrays:
    def run_slice(slices: list[Any]) -> Arrays:
        pairs = zip(slices, operands, strict=True)
        return run(static, *(one if one is not None else whole for one, whole in pairs))

    stacks = [operand if has else None for operand, has in zip(operands, batched, strict=True)]
    outputs: Arrays = jax.lax.map(run_slice, stacks)
    return outputs


batching.primitive_batchers[call_p] = _batch
