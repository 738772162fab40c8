"""The Autograd and ADInplaceOrView kernels of every op."""

import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import torch
from torch import is_grad_enabled

from ...._description import Param, as_returned, grouped
from .. import private_dispatch
from ..private import never_compiled
from ..private_dispatch import (
    AFTER_AUTOGRAD,
    after_autograd,
    any_requires_grad,
    are_transforms_active,
    below_autograd,
    in_dual_level,
)
from . import wrappers, writes
from .backward import missing_gradient, needed_places, run_backward
from .flat_call import FlatCall, Outline, spread
from .forward_mode import carries_derivative, has_tangent, run_jvp
from .op import StableOp, Values


class _Transformed(NamedTuple):
    """A call under torch.func or in forward mode. Any other is only its keys."""

    keys: Any
    modes: Callable[[], Any]
    has_tangents: bool


class Autograd:
    """`run(keys, values)` gives what the inner op returns. By default it redispatches."""

    def __init__(self, stable: StableOp, run: Callable[[Any, Values], Any] | None = None) -> None:
        self._stable, op = stable, stable.op
        self._inner = stable.inner
        self._first_list = next((p.index for p in op.arguments if p.is_tensor_list), None)
        self._constants = [p for p in stable.tensors if not p.differentiable and not p.is_seed]
        self._is_plain = not (stable.mutates or self._constants or self._first_list is not None)
        self._has_stand_in = stable.has_stand_in and not stable.mutates
        self._run = run or self.below
        self._apply = _function(stable, self._run, self._first_list is not None).apply

    def run(self, keys: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        if in_dual_level() or (is_grad_enabled() and any_requires_grad(*args, **kwargs)):
            return self.differentiate(keys, self._inner.values(args, kwargs))
        if self._has_stand_in:
            return self.below(keys, self._inner.values(args, kwargs))
        return after_autograd(self._inner.redispatch, keys, *args, **kwargs)

    def below(self, keys: Any, values: Values) -> Any:
        if self._has_stand_in:
            with below_autograd():
                return wrappers.redispatch(self._stable, keys & AFTER_AUTOGRAD, values)
        return self._inner.apply(after_autograd, values, self._inner.redispatch, keys)

    def differentiate(self, keys: Any, values: Values) -> Any:
        if self._is_plain and not in_dual_level() and not are_transforms_active():
            return self._apply(keys, *values)
        stable, op = self._stable, self._stable.op
        if not stable.tensors:
            return self.below(keys, values)
        with private_dispatch.allowing_single_levels():
            if stable.mutates:
                values = _prepare_mutation(stable, values)
            values = stable.mapped(
                values, lambda p, x: x.detach() if p in self._constants and not p.mutated else x
            )
            given = stable.given(values)
            has_tangents = any(has_tangent(tensor) for _, tensor in given)
            if not op.results or not (has_tangents or any(x.requires_grad for _, x in given)):
                return self._run(keys, values)
            call = _Transformed(keys, private_dispatch.present_modes(), has_tangents)
            outputs = self._apply(call, *spread(op.arguments, values))
        if self._first_list is None:
            return outputs
        return as_returned(grouped(op.results, op.ports(op.results, values), outputs))


def _function(stable: StableOp, run: Callable[[Any, Values], Any], has_lists: bool) -> Any:
    """Its inputs are the call and the spread arguments. With lists, its outputs are spread too."""
    op = stable.op
    lists = sum(param.is_tensor_list for param in op.arguments)
    is_single = len(op.results) == 1 and not has_lists

    @functools.cache
    def flat_for(count: int) -> FlatCall:
        return FlatCall(stable, (count - len(op.arguments)) // lists + 1 if lists else 0)

    def forward(ctx: Any, call: Any, *inputs: Any) -> Any:
        flat = flat_for(len(inputs))
        if type(call) is _Transformed:
            with call.modes():
                returned = run(call.keys, grouped(op.arguments, flat.inputs, inputs))
            if has_lists:
                returned = tuple(spread(op.results, stable.inner.unpacked(returned)))
        else:
            returned = run(call, inputs)
        row = (*inputs, returned) if is_single else (*inputs, *returned)
        ctx.save_for_backward(*[row[place] for place in flat.saved])
        kept = [row[place] for place in flat.others]
        ctx.kept = (
            kept + [Outline.of(row[place]) for place in flat.outlined] if flat.outlined else kept
        )
        ctx.set_materialize_grads(False)
        if flat.constant:
            constants = (row[len(inputs) + place] for place in flat.constant)
            ctx.mark_non_differentiable(*(tensor for tensor in constants if tensor is not None))
        if type(call) is _Transformed and call.has_tangents:
            ctx.row = row
        return returned

    def gradients_of(count: int, stored: Values, needed: Sequence[int], gradients: Values) -> Any:
        return run_backward(stable, flat_for(count), stored, tuple(needed), gradients)

    @never_compiled
    def backward(ctx: Any, *gradients: Any) -> Any:
        count, stored = len(ctx.needs_input_grad) - 1, (*ctx.saved_tensors, *ctx.kept)
        return None, *gradients_of(count, stored, needed_places(ctx), gradients)

    def key(ctx: Any) -> Any:
        """Compiled autograd asks for this first. It could not trace into the engine."""
        torch.compiler.allow_in_graph(gradients_of)  # type: ignore[no-untyped-call]
        return private_dispatch.function_key(ctx)

    def jvp(ctx: Any, _call: Any, *tangents: Any) -> Any:
        row, ctx.row = ctx.row, None  # The results would keep themselves alive.
        return tuple(run_jvp(stable, flat_for(len(tangents)), row, tangents))

    return private_dispatch.single_level_function(
        op.full_name, key, forward=forward, backward=backward, jvp=jvp
    )


def _prepare_mutation(self: StableOp, values: Values) -> Values:
    """Refuses writes that would falsify a derivative, or gives them a history that raises."""
    op, given = self.op, self.given(values)
    is_recorded = is_grad_enabled()
    op.native.check_mutation(
        [(p.index, is_recorded and x.requires_grad, x.is_leaf, has_tangent(x)) for p, x in given]
    )
    # What a derivative is given must not be overwritten through the state.
    if op.backward or op.jvp:
        return writes.separated(self, values)
    sources = [(p, x) for p, x in given if x.requires_grad and (p.differentiable or p.mutated)]
    for param, tensor in given if is_recorded and sources else ():
        if param.mutated and carries_derivative(param, tensor):
            # A copy from itself moves no data, and has PyTorch apply its rules for views.
            tensor.copy_(
                _Overwritten.apply(self, sources, tensor.detach(), *(x for _, x in sources))
            )
    return values


def _overwrite(
    ctx: Any, stable: StableOp, sources: Sequence[tuple[Param, Any]], alias: Any, *_: Any
) -> Any:
    obstacles = stable.obstacles(frozenset())
    ctx.missing = [(Outline.of(tensor), obstacles[param.index]) for param, tensor in sources]
    return alias.detach()


def _refuse_gradients(ctx: Any, gradient: Any) -> Any:
    return None, None, None, *(missing_gradient(x, [gradient], why) for x, why in ctx.missing)


_Overwritten = private_dispatch.single_level_function(
    "opwright::overwritten", forward=_overwrite, backward=_refuse_gradients
)


def bump_versions(self: StableOp, values: Values) -> None:
    """It comes before the kernel, since one that throws may have written too."""
    written = [tensor for param, tensor in self.given(values) if param.mutated]
    if not torch.is_inference_mode_enabled() and any(tensor.is_inference() for tensor in written):
        raise RuntimeError(
            f"{self.op.full_name}: "
            "Inplace update to inference tensor outside InferenceMode is not allowed"
        )
    torch.autograd.graph.increment_version(written)


def run_mutation(self: StableOp, keys: Any, values: Values) -> Any:
    bump_versions(self, values)
    with below_autograd(), private_dispatch.without_key("ADInplaceOrView"):
        return wrappers.redispatch(self, keys & private_dispatch.AFTER_MUTATION, values)
