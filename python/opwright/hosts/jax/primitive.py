"""The primitive that every op is, and how it is typed, run and lowered."""

import dataclasses
from collections.abc import Sequence
from functools import partial
from typing import Any

import jax
from jax._src.dispatch import prim_requires_devices_during_lowering
from jax.extend.core import Primitive
from jax.interpreters import mlir

from ..._binary import Binary
from ..._description import Op, grouped
from . import sharding
from .site import Arrays, Site, trimmed

call_p = Primitive("opwright_call")
call_p.multiple_results = True


def visible_outputs(
    binary: Binary, op: Op, values: Sequence[Any], *, sums_over_shards: bool = False
) -> Arrays:
    """The results that callers see, and then the new value of each `InOut`."""
    site, operands = Site.of(binary, op, values)
    outputs = run(dataclasses.replace(site, sums_over_shards=sums_over_shards), *operands)
    results = site.results(outputs)
    visible = [trimmed(op, p, results[p.index], results) for p in op.results if not p.hidden]
    mutated = [param for param in op.arguments if param.mutated]
    return (*visible, *grouped(mutated, site.output_params, outputs))


def run(site: Site, *operands: Any) -> Arrays:
    site.output_types(operands)  # Errors show the whole arrays, and not their shards.
    return tuple(call_p.bind(*sharding.vary_alike(sharding.placed(site, operands)), site=site))


_compiled = jax.jit(run, static_argnums=0)


def _run_now(*operands: Any, site: Site) -> Any:
    with jax.disable_jit(False):
        return _compiled(site, *operands)


def _typed_call(site: Site, *operands: Any) -> Arrays:
    def on_shards(*shards: Any) -> Arrays:
        shards = sharding.vary_alike(shards)
        return sharding.vary_alike(site.custom_call(*shards), shards)

    return sharding.on_explicit_shards(site, on_shards, operands)


def _output_types(*operands: Any, site: Site) -> tuple[Any, Any]:
    traced = jax.make_jaxpr(partial(_typed_call, site))(*operands)
    return traced.out_avals, traced.effects if site.op.side_effects else set()


def _lower(context: Any, *operands: Any, site: Site) -> Any:
    function: Any = partial(_typed_call, site)
    if sharding.is_left_to_xla(context):
        function = sharding.on_automatic_shards(site, function, context.avals_in)
    return mlir.lower_fun(function, multiple_results=True)(context, *operands)


call_p.def_impl(_run_now)
call_p.def_effectful_abstract_eval(_output_types)
mlir.register_lowering(call_p, _lower)
prim_requires_devices_during_lowering.add(call_p)  # For custom_partitioning. It has no public way.
