"""The rules for jvp and grad.

The tangents of a call come from a second primitive, which is linear in the operands' tangents. To
run it is to call the op's jvp, and to transpose it is to call the op's backward.
"""

from collections.abc import Container, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
from jax.extend.core import Primitive
from jax.interpreters import ad, batching, mlir

from ..._description import Derivative, Param, grouped
from .. import recipe
from . import sharding
from .primitive import call_p, visible_outputs
from .static_call import Arrays, StaticCall, trimmed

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

    def _values(self, saved: Sequence[Any]) -> dict[Param, Any]:
        """Of the arguments and results. A type stands for an array that was not saved."""
        static, kept = self.static, iter(saved)
        params = (*static.operand_params, *static.output_params)
        types = (*self.operand_types, *self.output_types)
        arrays = [next(kept) if p.saved else like for p, like in zip(params, types, strict=True)]
        operands, outputs = arrays[: len(self.operand_types)], arrays[len(self.operand_types) :]
        results = static.results(outputs)
        for place, param in reversed(list(enumerate(static.operand_params))):
            if param.mutated:  # As in PyTorch, a derivative sees the state that the call has left.
                operands[place] = outputs.pop()
        all_params = (*static.op.arguments, *static.op.results)
        return dict(zip(all_params, (*static.values(operands), *results), strict=True))

    def call(
        self,
        rule: Derivative | None,
        saved: Sequence[Any],
        seeds: dict[int, Any],
        needed: Container[Param],
    ) -> dict[int, Any]:
        """Calls a derivative. It takes gradients by output and gives them by operand, and tangents
        the other way round."""
        assert rule is not None  # The engine has refused otherwise.
        static, op = self.static, self.static.op
        is_backward = rule is op.backward
        seeded = static.output_params if is_backward else static.operand_params
        given = [_for_kernel(is_backward, seeds.get(place)) for place in range(len(seeded))]
        sides = op.results if is_backward else op.arguments
        flows = dict(zip(sides, grouped(sides, seeded, given), strict=True))
        callee = static.binary.ops[rule.name]
        arguments = recipe.arguments_for(
            op,
            rule,
            self._values(saved),
            flows,
            needed,
            [param.default for param in callee.arguments],
            _zeros_like,
            partial(trimmed, op),
        )
        sums = is_backward and op.backward_runs_on_shards
        outputs = visible_outputs(static.binary, callee, arguments, sums_over_shards=sums)
        found = {p: iter(jax.tree.leaves(x)) for p, x in zip(rule.targets, outputs, strict=True)}
        owners = static.operand_params if is_backward else static.output_params
        wholes = self.operand_types if is_backward else self.output_types
        derivatives = {}
        for place, (param, whole) in enumerate(zip(owners, wholes, strict=True)):
            if (array := next(found.get(param, iter(())), None)) is None:
                continue
            array = _as_gradient(array, whole) if is_backward else self._as_tangent(place, array)
            if array.shape != whole.shape:
                raise RuntimeError(
                    f"{op.full_name}: {rule.name} gives a derivative of the shape "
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


def _zeros_like(model: Any) -> Any:
    return ad.zeros_like_aval(
        model if isinstance(model, jax.core.ShapedArray) else jax.typeof(model)
    )


def _for_kernel(is_backward: bool, seed: Any) -> Any:
    """A backward is written for PyTorch, whose complex gradients are the conjugates of JAX's."""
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
        static.op.native.check_tangents({static.positions[i] for i in linear.flowing})
        kinds = {
            i: static.op.native.plan_tangent(static.output_params[i].index) for i in linear.carrying
        }
    seeds = dict(zip(linear.flowing, given[-count:], strict=True))
    found = linear.call(static.op.jvp, given[:-count], seeds, static.op.results)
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
    obstacles = static.op.native.obstacles({static.output_params[i].index for i in seeds})
    needed = [static.operand_params[place] for place in sorted(wanted)]
    for param in needed:
        if obstacles[param.index]:
            raise NotImplementedError(obstacles[param.index])
    found = linear.call(static.op.backward, given[:-count], seeds, needed)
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
