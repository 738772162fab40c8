"""The rules for grad and jvp."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.custom_derivatives import CustomVJPPrimal, SymbolicZero

from ..._binary import Binary
from ..._description import Derivative, Op, Param
from . import sharding
from .batching import batchable
from .custom_call import Arrays, Site, is_traced, trimmed


def visible_results(binary: Binary, op: Op, values: Sequence[Any]) -> Arrays:
    site, operands = Site.of(binary, op, values)
    run = _differentiable(site) if any(map(is_traced, operands)) else site.run
    results = run(*sharding.vary_alike(operands))
    return tuple(trimmed(op, p, results[p.index], results) for p in op.results if not p.hidden)


def _differentiable(site: Site) -> Callable[..., Arrays]:
    # A JAX function has a rule for one direction only.
    if site.op.backward is None and site.op.jvp is not None:
        return _with_jvp(site)
    return _with_backward(site)


@jax.tree_util.register_static
@dataclass(frozen=True)
class _Forward:
    """What a backward knows of its forward without keeping an array."""

    needs_gradient: tuple[bool, ...]  # Per operand.
    operand_shapes: tuple[tuple[int, ...], ...]


def _with_backward(site: Site) -> Callable[..., Arrays]:
    op = site.op
    function = jax.custom_vjp(batchable(site))

    def forward(*primals: CustomVJPPrimal) -> tuple[Arrays, Any]:
        operands = [primal.value for primal in primals]
        results = function(*operands)
        known = _Forward(
            tuple(primal.perturbed for primal in primals), tuple(x.shape for x in operands)
        )
        return results, (known, _saved(site.operand_params, operands), _saved(op.results, results))

    def backward(saved: Any, gradients: Arrays) -> Arrays:
        known, operands, results = saved
        flowing = _flowing(op.results, gradients)
        needs = zip(site.operand_params, known.needs_gradient, strict=True)
        wanted = {param.index for param, needed in needs if needed and param.differentiable}
        if not flowing or not wanted:
            return (None,) * len(operands)
        with _missing_derivative():
            sources = op.native.plan_backward(flowing, wanted)
        found = _apply(
            site,
            op.backward,
            sources,
            argument=site.values(operands),
            result=results,
            gradient=gradients,
            argument_size=site.values(known.operand_shapes),
            result_size=[gradient.shape for gradient in gradients],
        )
        return tuple(found[index] if index in wanted else None for index in site.positions)

    function.defvjp(forward, backward, symbolic_zeros=True)
    return function


def _with_jvp(site: Site) -> Callable[..., Arrays]:
    op = site.op
    function = jax.custom_jvp(batchable(site))

    def push_forward(operands: Arrays, tangents: Arrays) -> tuple[Arrays, Arrays]:
        flowing = _flowing(site.operand_params, tangents)
        with _missing_derivative():
            sources = op.native.plan_jvp(flowing)
        results = function(*operands)
        carried = {
            index: tangent if index in flowing else jnp.zeros_like(operand)
            for index, operand, tangent in zip(site.positions, operands, tangents, strict=True)
        }
        found = _apply(
            site,
            op.jvp,
            sources,
            argument=site.values(operands),
            result=results,
            tangent=[carried.get(param.index) for param in op.arguments],
            argument_size=site.values([operand.shape for operand in operands]),
            result_size=[result.shape for result in results],
        )
        return results, tuple(_tangent(op, param, results, found) for param in op.results)

    function.defjvp(push_forward, symbolic_zeros=True)
    return function


def _tangent(op: Op, param: Param, results: Arrays, found: dict[int, Any]) -> Any:
    result = results[param.index]
    if not jnp.issubdtype(result.dtype, jnp.floating):
        return np.zeros(result.shape, jax.dtypes.float0)
    with _missing_derivative():
        kind = op.native.plan_tangent(param.index) if param.differentiable else "none"
    if kind != "computed":
        return jnp.full_like(result, jnp.nan if kind == "poisoned" else 0)
    tangent = found[param.index]
    if param.cut_to is None or len(tangent) == len(result):
        return tangent
    # The jvp gave only the valid rows.
    return jnp.zeros_like(result).at[: int(results[param.cut_to])].set(tangent)


def _apply(
    site: Site,
    rule: Derivative | None,
    sources: Sequence[tuple[str, int, int, bool]],
    **pools: Sequence[Any],
) -> dict[int, Any]:
    """Calls a derivative with values from the pool that each source names."""
    assert rule is not None  # The engine gives no sources otherwise.

    def fetch(kind: str, index: int, from_end: int, is_trimmed: bool) -> Any:
        value = None if kind == "none" else pools[kind][index]
        if isinstance(value, SymbolicZero):
            value = jnp.zeros(value.shape, value.dtype)
        if is_trimmed:
            return trimmed(site.op, site.op.results[index], value, pools["result"])
        return value[-from_end] if value is not None and from_end else value

    values = [fetch(*source) for source in sources]
    results = visible_results(site.binary, site.binary.ops[rule.name], values)
    return dict(zip(rule.outputs, results, strict=True))


def _saved(params: Sequence[Param], values: Sequence[Any]) -> list[Any]:
    return [value if param.saved else None for param, value in zip(params, values, strict=True)]


def _flowing(params: Sequence[Param], derivatives: Arrays) -> set[int]:
    return {
        param.index
        for param, value in zip(params, derivatives, strict=True)
        if param.differentiable
        and not isinstance(value, SymbolicZero)
        and value.dtype != jax.dtypes.float0
    }


@contextmanager
def _missing_derivative() -> Iterator[None]:
    """JAX's own functions raise this type of error for it."""
    try:
        yield
    except RuntimeError as error:
        raise NotImplementedError(str(error)) from None
