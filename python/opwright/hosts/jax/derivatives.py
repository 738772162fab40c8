"""The rules for jvp and grad.

The tangents of a call come from a second primitive, which is linear in the operands' tangents. To
run it is to call the op's jvp, and to transpose it is to call the op's backward.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
from jax.extend.core import Primitive
from jax.interpreters import ad, batching, mlir

from ..._description import Derivative, Param
from . import sharding
from .primitive import call_p, visible_outputs
from .static_call import Arrays, StaticCall, trimmed

_CONSTANTS = {"none": None, "yes": True, "no": False}

tangent_p = Primitive("opwright_tangent")
tangent_p.multiple_results = True


@dataclass(frozen=True)
class _Linear:
    """The operands of `tangent_p` are the saved values, and then one tangent per `flowing`."""

    static: StaticCall
    operand_types: tuple[Any, ...]
    output_types: tuple[Any, ...]
    flowing: tuple[int, ...]  # The operands that have a tangent.

    def __repr__(self) -> str:
        return repr(self.static)

    @property
    def carrying(self) -> list[int]:
        """The outputs that get a tangent."""
        given = enumerate(zip(self.static.output_params, self.output_types, strict=True))
        return [
            i for i, (p, x) in given if p.differentiable and jnp.issubdtype(x.dtype, jnp.inexact)
        ]

    def saved(self, operands: Arrays, outputs: Arrays) -> list[Any]:
        params = (*self.static.operand_params, *self.static.output_params)
        return [x for param, x in zip(params, (*operands, *outputs), strict=True) if param.saved]

    def call(
        self,
        rule: Derivative | None,
        sources: Sequence[tuple[str, int, int, bool]],
        saved: Sequence[Any],
        seeds: dict[int, Any],
    ) -> dict[int, Any]:
        """Calls a derivative. It takes gradients by output and gives them by operand, and tangents
        the other way round."""
        assert rule is not None  # The engine gives no sources otherwise.
        static, kept = self.static, iter(saved)
        is_backward = rule is static.op.backward
        operands = [next(kept) if param.saved else None for param in static.operand_params]
        given = [next(kept) if param.saved else None for param in static.output_params]
        results = static.results(given)
        for place, param in reversed(list(enumerate(static.operand_params))):
            if param.mutated:  # As in PyTorch, a derivative sees the state that the call has left.
                operands[place] = given.pop()
        values = {"argument": static.values(operands), "result": results}
        types = {
            "argument": static.values(self.operand_types),
            "result": static.results(self.output_types),
        }
        seeded = self.output_types if is_backward else self.operand_types
        flows = [seeds.get(place, like) for place, like in enumerate(seeded)]

        def fetch(param: Param, kind: str, index: int, dimension: int, is_trimmed: bool) -> Any:
            side, _, aspect = kind.partition("_")
            if kind in _CONSTANTS:
                return _CONSTANTS[kind]
            if aspect in ("size", "shape"):
                if (whole := types[side][index]) is None:
                    return None
                return whole.shape[dimension] if aspect == "size" else whole.shape
            if aspect == "dtype":
                return next((x.dtype for x in jax.tree.leaves(types[side][index])), param.default)
            if kind in values:
                value = values[kind][index]
            else:
                flow = (static.results if is_backward else static.values)(flows)[index]
                value = jax.tree.map(partial(_seed_for_kernel, is_backward), flow)
            return trimmed(static.op, static.op.results[index], value, results) if is_trimmed else value

        callee = static.binary.ops[rule.name]
        outputs = visible_outputs(
            static.binary,
            callee,
            [fetch(p, *source) for p, source in zip(callee.arguments, sources, strict=True)],
            sums_over_shards=is_backward and static.op.backward_runs_on_shards,
        )
        found = {i: iter(jax.tree.leaves(x)) for i, x in zip(rule.outputs, outputs, strict=True)}
        owners = static.operand_params if is_backward else static.output_params
        wholes = self.operand_types if is_backward else self.output_types
        derivatives = {}
        for place, (param, whole) in enumerate(zip(owners, wholes, strict=True)):
            if (array := next(found.get(param.index, iter(())), None)) is None:
                continue
            array = _as_gradient(array, whole) if is_backward else self._as_tangent(place, array)
            if array.shape != whole.shape:
                raise RuntimeError(
                    f"{static.op.full_name}: {rule.name} gives a derivative of the shape "
                    f"{list(array.shape)} for {param.name}, which has {list(whole.shape)}"
                )
            derivatives[place] = sharding.placed_like(array, whole)
        return derivatives

    def _as_tangent(self, place: int, tangent: Any) -> Any:
        result, whole = self.static.output_params[place], self.output_types[place]
        if result.cut_to is not None:
            # A jvp may give only the valid rows of a trimmed result, which here still has all.
            return jnp.zeros(whole.shape, whole.dtype).at[: len(tangent)].set(tangent)
        is_repeated = self.static.op.native.plan_tangent(result.index) == "repeated"
        if is_repeated and tangent.shape != whole.shape:
            return jnp.broadcast_to(tangent, whole.shape)
        return tangent


def _seed_for_kernel(is_backward: bool, seed: Any) -> Any:
    """A type stands for zeros. A backward is written for PyTorch, whose complex gradients are the
    conjugates of JAX's."""
    if isinstance(seed, jax.core.ShapedArray):
        return ad.zeros_like_aval(seed)
    return jnp.conj(seed) if is_backward and jnp.iscomplexobj(seed) else seed


def _jvp(operands: Arrays, tangents: Arrays, *, static: StaticCall) -> tuple[Arrays, list[Any]]:
    outputs = call_p.bind(*operands, static=static)
    flowing = tuple(
        place
        for place, (param, tangent) in enumerate(zip(static.operand_params, tangents, strict=True))
        if param.differentiable
        and type(tangent) is not ad.Zero
        and tangent.dtype != jax.dtypes.float0
    )
    linear = _Linear(
        static, tuple(map(jax.typeof, operands)), tuple(map(jax.typeof, outputs)), flowing
    )
    found = {}
    if flowing and linear.carrying:
        given = (*linear.saved(operands, outputs), *(tangents[place] for place in flowing))
        found = dict(zip(linear.carrying, tangent_p.bind(*given, linear=linear), strict=True))
    zeros = [ad.Zero(output.to_tangent_aval()) for output in linear.output_types]
    return outputs, [found.get(place, zero) for place, zero in enumerate(zeros)]


def _push_forward(*given: Any, linear: _Linear) -> list[Any]:
    static, count = linear.static, len(linear.flowing)
    with _missing_derivative():
        sources = static.op.native.plan_jvp({static.positions[place] for place in linear.flowing})
        kinds = {
            i: static.op.native.plan_tangent(static.output_params[i].index) for i in linear.carrying
        }
    seeds = dict(zip(linear.flowing, given[-count:], strict=True))
    found = linear.call(static.op.jvp, sources, given[:-count], seeds)
    return [
        found[place]
        if kind in ("computed", "repeated")
        else ad.zeros_like_aval(linear.output_types[place]) + (jnp.nan if kind == "poisoned" else 0)
        for place, kind in kinds.items()
    ]


def _pull_back(gradients: Sequence[Any], *given: Any, linear: _Linear) -> list[Any]:
    static, count = linear.static, len(linear.flowing)
    tangents = zip(linear.flowing, given[-count:], strict=True)
    wanted = {place for place, tangent in tangents if ad.is_undefined_primal(tangent)}
    arriving = zip(linear.carrying, gradients, strict=True)
    seeds = {place: gradient for place, gradient in arriving if type(gradient) is not ad.Zero}
    if not seeds:
        return [None] * len(given)
    with _missing_derivative():
        sources = static.op.native.plan_backward(
            {static.output_params[place].index for place in seeds},
            {static.positions[place] for place in wanted},
        )
    found = linear.call(static.op.backward, sources, given[:-count], seeds)
    pulled = [found[place] if place in wanted else None for place in linear.flowing]
    return [None] * (len(given) - count) + pulled


def _as_gradient(gradient: Any, whole: Any) -> Any:
    """As in PyTorch, the gradient of an input that was broadcast is summed."""
    extra = gradient.ndim - whole.ndim
    ones = [extra + d for d, size in enumerate(whole.shape) if size == 1]
    if extra >= 0 and gradient.shape != whole.shape:
        gradient = gradient.sum([*range(extra), *ones], keepdims=True).squeeze(tuple(range(extra)))
    return jnp.conj(gradient) if jnp.iscomplexobj(gradient) else gradient


@contextmanager
def _missing_derivative() -> Iterator[None]:
    """JAX's own functions raise this type of error for it."""
    try:
        yield
    except RuntimeError as error:
        raise NotImplementedError(str(error)) from None


def _tangent_types(*_: Any, linear: _Linear) -> list[Any]:
    return [linear.output_types[index].to_tangent_aval() for index in linear.carrying]


def _tangent_jvp(given: Arrays, tangents: Arrays, *, linear: _Linear) -> Any:
    moving = [place for place, tangent in enumerate(tangents) if type(tangent) is not ad.Zero]

    def push_forward(*moved: Any) -> list[Any]:
        values = dict(enumerate(given)) | dict(zip(moving, moved, strict=True))
        return _push_forward(*values.values(), linear=linear)

    return jax.jvp(push_forward, [given[i] for i in moving], [tangents[i] for i in moving])


def _tangent_batch(given: Arrays, axes: Sequence[int | None], *, linear: _Linear) -> Any:
    tangents = jax.vmap(partial(_push_forward, linear=linear), tuple(axes))(*given)
    return tangents, [0] * len(tangents)


ad.primitive_jvps[call_p] = _jvp
tangent_p.def_impl(_push_forward)
tangent_p.def_abstract_eval(_tangent_types)
mlir.register_lowering(tangent_p, mlir.lower_fun(_push_forward, multiple_results=True))
ad.primitive_transposes[tangent_p] = _pull_back
ad.primitive_jvps[tangent_p] = _tangent_jvp
batching.primitive_batchers[tangent_p] = _tangent_batch
