"""The primitive that every op is, and how it is typed, run and lowered."""

import dataclasses
from collections.abc import Sequence
from functools import partial
from typing import Any
from weakref import WeakKeyDictionary

import jax
from jax._src.dispatch import prim_requires_devices_during_lowering
from jax.extend.core import Primitive
from jax.interpreters import mlir

from ..._binary import Binary
from ..._description import Op, grouped
from . import sharding
from .static_call import Arrays, StaticCall, trimmed

call_p = Primitive("opwright_call")
call_p.multiple_results = True


def visible_outputs(
    binary: Binary, op: Op, values: Sequence[Any], *, sums_over_shards: bool = False
) -> Arrays:
    """The results that callers see, and then the new value of each `InOut`."""
    static, operands = StaticCall.of(binary, op, values)
    outputs = run(dataclasses.replace(static, sums_over_shards=sums_over_shards), *operands)
    results = static.results(outputs)
    visible = [
        x if p.cut_to is None else trimmed(op, p, x, results[p.cut_to])
        for p, x in zip(op.results, results, strict=True)
        if not p.hidden
    ]
    mutated = [param for param in op.arguments if param.mutated]
    return (*visible, *grouped(mutated, static.output_params, outputs))


def run(static: StaticCall, *operands: Any) -> Arrays:
    static.output_types(operands)  # Errors show the whole arrays, and not their shards.
    return tuple(
        call_p.bind(*sharding.vary_alike(sharding.placed(static, operands)), static=static)
    )


_compiled = jax.jit(run, static_argnums=0)
_first_numbers: WeakKeyDictionary[Op, list[bytes]] = WeakKeyDictionary()


def _run_now(*operands: Any, static: StaticCall) -> Any:
    """Only an op's first numbers are compiled in. Any others share one program, which takes them
    as operands. On a GPU, that one must wait for the stream to read them."""
    numbers = [number.tobytes() for number in static.numbers.values()]
    with jax.disable_jit(False):
        if not numbers or _first_numbers.setdefault(static.op, numbers) == numbers:
            outputs = _compiled(static, *operands)
        else:
            static, operands = static.with_numbers_as_operands(tuple(map(_as_jax_array, operands)))
            with jax.enable_x64(True):
                outputs = _compiled(static, *operands)
    # Nobody ever waits for an empty array, so a failed check would go unseen.
    return outputs if any(each.size for each in outputs) else jax.block_until_ready(outputs)


def _as_jax_array(operand: Any) -> Any:
    """It then has its dtype, whatever `enable_x64` says later."""
    return operand if isinstance(operand, jax.Array) else jax.numpy.asarray(operand)


def _typed_call(static: StaticCall, *operands: Any) -> Arrays:
    def on_shards(*shards: Any) -> Arrays:
        shards = sharding.vary_alike(shards)
        return sharding.vary_alike(static.custom_call(*shards), shards)

    return sharding.on_explicit_shards(static, on_shards, operands)


def _output_types(*operands: Any, static: StaticCall) -> tuple[Any, Any]:
    traced = jax.make_jaxpr(partial(_typed_call, static))(*operands)
    return traced.out_avals, traced.effects if static.op.side_effects else set()


def _lower(context: Any, *operands: Any, static: StaticCall) -> Any:
    function: Any = partial(_typed_call, static)
    if sharding.is_left_to_xla(context):
        function = sharding.on_automatic_shards(static, function, context.avals_in)
    return mlir.lower_fun(function, multiple_results=True)(context, *operands)


call_p.def_impl(_run_now)
call_p.def_effectful_abstract_eval(_output_types)
mlir.register_lowering(call_p, _lower)
prim_requires_devices_during_lowering.add(call_p)  # For custom_partitioning. It has no public way.
