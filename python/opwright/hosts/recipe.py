"""Follows the engine's recipe of a backward or a jvp, for the hosts that are written in Python."""

from collections.abc import Callable, Container, Mapping, Sequence
from typing import Any

from .._description import Derivative, Op, Param


def arguments_for(
    op: Op,
    derivative: Derivative,
    values: Mapping[Param, Any],
    flows: Mapping[Param, Any],
    needed: Container[Param],
    defaults: Sequence[Any],
    zeros_like: Callable[[Any], Any],
    trimmed: Callable[[Param, Any, Any], Any],
) -> list[Any]:
    """One value for each argument of the derivative.

    Args:
        values: what `derivative.kept` asks for. An outline is anything with a shape and a dtype.
        flows: the gradients or tangents, with None for a tensor that has none.
        needed: those whose derivatives are wanted.
        defaults: of the derivative's arguments.
        trimmed: takes a result, its value or derivative, and the count of its valid rows.
    """
    arguments: list[Any] = []
    for kind, param, rows, dimension, is_optional in derivative.sources:
        value = values.get(param)
        if kind == "flow":
            value = _filled(param, flows.get(param), value, is_optional, zeros_like)
        elif kind == "need":
            value = param in needed
        elif kind == "dtype":
            value = next((x.dtype for x in param.arrays_in(value)), defaults[len(arguments)])
        elif kind != "value" and value is not None:
            if kind == "size" and not -len(value.shape) <= dimension < len(value.shape):
                op.native.check_rank(derivative is op.backward, len(arguments), len(value.shape))
            value = value.shape[dimension] if kind == "size" else list(value.shape)
        arguments.append(
            value if rows is None or value is None else trimmed(param, value, values[rows])
        )
    return arguments


def _filled(
    param: Param, flow: Any, model: Any, is_optional: bool, zeros_like: Callable[[Any], Any]
) -> Any:
    if not param.is_tensor_list:
        return zeros_like(model) if flow is None and model is not None and not is_optional else flow
    if is_optional and all(each is None for each in flow):
        return None
    return [zeros_like(like) if x is None else x for x, like in zip(flow, model, strict=True)]
