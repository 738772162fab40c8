"""Runs ops on JAX arrays, with rules for grad and vmap.

There are three layers: `_differentiable` around `_batchable` around `_jax_ffi.custom_call`. Each
gives all of an op's results, hidden ones too and untrimmed.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.custom_batching import custom_vmap
from jax.custom_derivatives import CustomVJPPrimal, SymbolicZero

from ._binary import Binary
from ._description import Derivative, Op
from ._jax_ffi import Call, is_traced

Arrays = tuple[Any, ...]


def call(binary: Binary, op: Op, values: Sequence[Any]) -> Any:
    """Gives None, the one visible result, or a tuple of them."""
    results = _visible(binary, op, values)
    return results if len(results) > 1 else results[0] if results else None


def _visible(binary: Binary, op: Op, values: Sequence[Any]) -> Arrays:
    site, operands = Call.of(binary, op, values)
    run = _differentiable(site) if any(map(is_traced, operands)) else site.run
    results = run(*operands)
    return tuple(
        _trimmed(op, index, results) for index, result in enumerate(op.results) if not result.hidden
    )


def _trimmed(op: Op, index: int, results: Arrays) -> Any:
    param, result = op.results[index], results[index]
    if param.cut_to is None:
        return result
    try:
        count = int(results[param.cut_to])
    except jax.errors.ConcretizationTypeError:
        raise TypeError(
            f"{op.full_name}: the size of {param.name} depends on the data, "
            "so JAX cannot run it under jit or vmap"
        ) from None
    if not 0 <= count <= len(result):
        raise RuntimeError(
            f"{op.full_name}: the kernel set {op.results[param.cut_to].name} to {count}, "
            f"but {param.name} has {len(result)} rows"
        )
    return result[:count]


def _batchable(site: Call) -> Callable[..., Arrays]:
    if site.op.side_effects:
        return site.run  # custom_vmap takes no effects, and the custom call loops by itself.

    def rule(size: int, batched: Sequence[bool], *operands: Any) -> tuple[Arrays, tuple[bool, ...]]:
        results = _run_batch(site, size, batched, operands)
        return results, (True,) * len(results)

    function = custom_vmap(lambda *operands: site.run(*operands))
    function.def_vmap(rule)
    return function


def _run_batch(site: Call, size: int, batched: Sequence[bool], operands: Arrays) -> Arrays:
    """Runs the op on operands of which some have one more leading dimension."""
    op, params = site.op, site.operand_params
    varying = [param for param, varies in zip(params, batched, strict=True) if varies]

    def in_one_call(callee: Op, takes_batch: Sequence[bool]) -> Arrays:
        widened = [
            jnp.broadcast_to(operand, (size, *operand.shape)) if takes and not has else operand
            for operand, takes, has in zip(operands, takes_batch, batched, strict=True)
        ]
        return _batchable(site.calling(callee))(*widened)

    if op.vmap is not None and all(param.kind == "tensor" for param in varying):
        return in_one_call(site.binary.ops[op.vmap], [param.kind == "tensor" for param in params])
    if op.slices_are_independent and all(param.batched for param in varying):
        return in_one_call(op, [param.batched for param in params])

    def run_slice(slices: list[Any]) -> Arrays:
        chosen = (
            one if one is not None else whole for one, whole in zip(slices, operands, strict=True)
        )
        return _batchable(site)(*chosen)

    stacks = [operand if has else None for operand, has in zip(operands, batched, strict=True)]
    results: Arrays = jax.lax.map(run_slice, stacks)
    return results


def _differentiable(site: Call) -> Callable[..., Arrays]:
    # A JAX function has a rule for one direction only.
    if site.op.backward is None and site.op.jvp is not None:
        return _with_jvp(site, site.op.jvp)
    return _with_backward(site)


@jax.tree_util.register_static
@dataclass(frozen=True)
class _Forward:
    """What a backward knows of its forward without keeping an array."""

    needs_gradient: tuple[bool, ...]  # Per operand.
    operand_shapes: tuple[tuple[int, ...], ...]


def _with_backward(site: Call) -> Callable[..., Arrays]:
    op, rule = site.op, site.op.backward
    sources = {(source.kind, source.index) for source in rule.inputs} if rule else set()
    function = jax.custom_vjp(_batchable(site))

    def forward(*primals: CustomVJPPrimal) -> tuple[Arrays, Any]:
        operands = [primal.value for primal in primals]
        results = function(*operands)
        known = _Forward(
            tuple(primal.perturbed for primal in primals), tuple(x.shape for x in operands)
        )
        kept_operands = [
            x if ("argument", index) in sources else None
            for index, x in zip(site.positions, operands, strict=True)
        ]
        kept_results = [x if ("result", i) in sources else None for i, x in enumerate(results)]
        return results, (known, kept_operands, kept_results)

    def backward(saved: Any, gradients: Arrays) -> Arrays:
        known, operands, results = saved
        flowing = [i for i, x in enumerate(gradients) if op.results[i].differentiable and _flows(x)]
        wanted = [
            index
            for index, needed in zip(site.positions, known.needs_gradient, strict=True)
            if needed and op.arguments[index].differentiable
        ]
        if not flowing or not wanted:
            return (None,) * len(operands)
        if rule is None:
            raise NotImplementedError(f"{op.full_name} has no backward")
        for index in flowing:
            if ("gradient", index) not in sources:
                name = op.results[index].name
                raise NotImplementedError(f"{op.full_name}: its backward takes no grad_{name}")
        for index in wanted:
            if index not in rule.outputs:
                name = op.arguments[index].name
                raise NotImplementedError(f"{op.full_name}: its backward gives no grad_{name}")

        found = _apply(
            site,
            rule,
            argument=site.values(operands),
            result=results,
            gradient=gradients,
            argument_size=site.values(known.operand_shapes),
            result_size=[gradient.shape for gradient in gradients],
        )
        return tuple(found[index] if index in wanted else None for index in site.positions)

    function.defvjp(forward, backward, symbolic_zeros=True)
    return function


def _with_jvp(site: Call, rule: Derivative) -> Callable[..., Arrays]:
    op = site.op
    taken = {source.index for source in rule.inputs if source.kind == "tangent"}
    function = jax.custom_jvp(_batchable(site))

    def push_forward(operands: Arrays, tangents: Arrays) -> tuple[Arrays, Arrays]:
        carried: dict[int, Any] = {}
        for index, tangent in zip(site.positions, tangents, strict=True):
            param = op.arguments[index]
            if param.differentiable and _flows(tangent) and index not in taken:
                raise NotImplementedError(f"{op.full_name}: its jvp takes no tangent_{param.name}")
            carried[index] = tangent if param.differentiable else _zero_tangent(tangent)
        results = function(*operands)
        found = _apply(
            site,
            rule,
            argument=site.values(operands),
            result=results,
            tangent=[carried.get(index) for index in range(len(op.arguments))],
            argument_size=site.values([operand.shape for operand in operands]),
            result_size=[result.shape for result in results],
        )

        def tangent_of(index: int, result: Any) -> Any:
            param = op.results[index]
            if not param.differentiable or not jnp.issubdtype(result.dtype, jnp.floating):
                return _zero_tangent(result)
            if index in found:
                return found[index]
            if param.hidden:  # Only a derivative of the jvp could see this, and must not get zeros.
                return jnp.full_like(result, jnp.nan)
            raise NotImplementedError(f"{op.full_name}: its jvp gives no tangent_{param.name}")

        return results, tuple(tangent_of(index, result) for index, result in enumerate(results))

    function.defjvp(push_forward, symbolic_zeros=True)
    return function


def _apply(site: Call, rule: Derivative, **pools: Sequence[Any]) -> dict[int, Any]:
    """Calls a derivative with values from the pool that each source names."""
    values = []
    for source in rule.inputs:
        value = pools[source.kind][source.index]
        if isinstance(value, SymbolicZero):
            value = jnp.zeros(value.shape, value.dtype)
        values.append(value[-source.from_end] if source.kind.endswith("_size") else value)
    results = _visible(site.binary, site.binary.ops[rule.name], values)
    return dict(zip(rule.outputs, results, strict=True))


def _flows(derivative: Any) -> bool:
    return not isinstance(derivative, SymbolicZero) and derivative.dtype != jax.dtypes.float0


def _zero_tangent(like: Any) -> Any:
    if jnp.issubdtype(like.dtype, jnp.floating):
        return jnp.zeros(like.shape, like.dtype)
    return np.zeros(like.shape, jax.dtypes.float0)
