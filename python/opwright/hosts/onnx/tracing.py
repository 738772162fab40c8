"""Steps in where PyTorch's tracing would fail before it consults a translation table.

Each hook stays for good, but acts only during an ONNX export.
"""

import functools
import itertools
from collections.abc import Callable, Sequence
from typing import Any

import torch

from ..._description import Op, as_returned
from ..torch import private

_SPACE = "opwright_onnx"

latest: dict[str, Op | None] = {}  # By full name: the op that the last table was made for.

_numbers = itertools.count()
_hooked: set[tuple[str, type]] = set()


def not_exportable(name: str, reason: str) -> RuntimeError:
    return RuntimeError(f"{name} cannot be exported to ONNX: {reason}")


def explain_side_effects(target: Any) -> None:
    """PyTorch cannot trace such an op, and would leave the reason out of its error."""
    _hook(target, private.fake_mode(), _refuse_side_effects)


def functional_twin(op: Op, target: Any) -> Any:
    """An op that stands in for a mutating one, and returns its results and then the new values.

    The exporter cannot translate the wrapper that PyTorch would put around `target` otherwise.
    """
    _hook(target, private.functional_mode(), _functionalize)
    return _twin(op, target)


def _hook(target: Any, mode: type, hook: Callable[..., Any]) -> None:
    if (target.name(), mode) not in _hooked:
        _hooked.add((target.name(), mode))
        torch.library.register_torch_dispatch(target, mode, hook)


def _being_exported(target: Any) -> Op | None:
    return latest[target.name()] if torch.onnx.is_in_onnx_export() else None


def _refuse_side_effects(mode: Any, target: Any, types: Any, args: Any, kwargs: Any) -> Any:
    op = _being_exported(target)
    if op is None or not op.side_effects:
        return mode.__torch_dispatch__(target, types, args, kwargs)
    raise not_exportable(op.full_name, "it has side effects, which an ONNX graph does not keep")


@functools.cache
def _twin(op: Op, target: Any) -> Any:
    def run(*values: Any) -> Any:
        copies = {
            param.name: value.clone() if param.mutated and value is not None else value
            for param, value in zip(op.arguments, values, strict=True)
        }
        results = _as_tuple(target(**copies))
        changed = (torch.empty(0) if x is None else x for x in _mutated(op, [*copies.values()]))
        return as_returned((*results, *changed))

    name = f"{op.name.replace('::', '_')}_{next(_numbers)}"
    arguments = ", ".join(f"{param.type} {param.name}" for param in op.arguments)
    count = len(op.node.outputs)
    torch.library.define(f"{_SPACE}::{name}", f"({arguments}) -> ({', '.join(['Tensor'] * count)})")
    torch.library.impl(f"{_SPACE}::{name}", "default", run)
    torch.library.register_fake(f"{_SPACE}::{name}", run)
    return getattr(getattr(torch.ops, _SPACE), name).default


def _functionalize(mode: Any, target: Any, types: Any, args: Any, kwargs: Any) -> Any:
    op = _being_exported(target)
    if op is None or not _mutated(op, op.arguments):
        return mode.__torch_dispatch__(target, types, args, kwargs)
    values = op.bind(args, kwargs)
    mutated = _mutated(op, values)
    with mode:
        outputs = _as_tuple(_twin(op, target)(*values))
        for old, new in zip(mutated, outputs[-len(mutated) :], strict=True):
            if old is not None:
                old.copy_(new)
    return as_returned(outputs[: -len(mutated)])


def _mutated(op: Op, values: Sequence[Any]) -> list[Any]:
    return [value for param, value in zip(op.arguments, values, strict=True) if param.mutated]


def _as_tuple(returned: Any) -> tuple[Any, ...]:
    if isinstance(returned, torch.Tensor):
        return (returned,)
    return tuple(returned or ())
