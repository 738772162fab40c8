"""Turns every form of an op's call into one that the exporter can translate: the op's twin.

The twin returns what the ONNX node does: the visible results, then the mutated arguments. Each hook
stays for good, but acts only during an ONNX export.
"""

import functools
import itertools
from collections.abc import Callable, Sequence
from typing import Any

import torch

from ..._description import Op, Param, as_returned
from ..torch import private
from ..torch.forms import Form

_SPACE = "opwright_onnx"

_numbers = itertools.count()
_forms: dict[str, Form] = {}  # By the overload's name, as of the last table.
_twins: dict[Op, Any] = {}


def not_exportable(name: str, reason: str) -> RuntimeError:
    return RuntimeError(f"{name} cannot be exported to ONNX: {reason}")


def forget(overload: Any) -> None:
    _forms.pop(overload.name(), None)


def explain_side_effects(form: Form) -> None:
    """PyTorch cannot trace such an op, and would leave the reason out of its error."""
    _forms[form.overload.name()] = form
    _hook(form.overload, private.fake_mode(), _refuse_side_effects)


def twin_of(forms: Sequence[Form]) -> Any:
    """The twin of an op, whose public form is the first."""
    _unpack_functionalized()
    needs_twin = _mutated(forms[0].op, forms[0].op.arguments)
    for form in forms if needs_twin else forms[1:]:
        _forms[form.overload.name()] = form
        _hook(form.overload, private.functional_mode(), _call_twin)
    _twins[forms[0].op] = _define_twin(forms[0])
    return _twins[forms[0].op]


def call_as_node(op: Op, values: Sequence[Any]) -> Any:
    """Like a call of the public op."""
    if op not in _twins:
        raise not_exportable(op.full_name, "the translation table does not hold it")
    return as_returned(_visible_results(op, values))


@functools.cache
def _hook(overload: Any, mode: type, hook: Callable[..., Any]) -> None:
    torch.library.register_torch_dispatch(overload, mode, hook)


@functools.cache
def _unpack_functionalized() -> None:
    private.unpack_functionalized(lambda overload: _being_exported(overload) is not None)


def _being_exported(overload: Any) -> Form | None:
    return _forms.get(overload.name()) if torch.onnx.is_in_onnx_export() else None


def _refuse_side_effects(mode: Any, overload: Any, types: Any, args: Any, kwargs: Any) -> Any:
    form = _being_exported(overload)
    if form is None or not form.op.side_effects:
        return mode.__torch_dispatch__(overload, types, args, kwargs)
    reason = "it has side effects, which an ONNX graph does not keep"
    raise not_exportable(form.op.full_name, reason)


def _call_twin(mode: Any, overload: Any, types: Any, args: Any, kwargs: Any) -> Any:
    form = _being_exported(overload)
    if form is None or form.op.side_effects:
        return mode.__torch_dispatch__(overload, types, args, kwargs)
    visible = [result for result in form.op.results if not result.hidden]
    with mode:
        outputs = _visible_results(form.op, form.split(args, kwargs)[1])
        known = {result.index: output for result, output in zip(visible, outputs, strict=True)}
        for result in visible:
            if result.cut_to is not None and len(form.results) > len(visible):
                known[result.cut_to] = torch.full((), known[result.index].shape[0])
        # Only derivatives read the others.
        return as_returned([known.get(result.index, torch.empty(0)) for result in form.results])


def _visible_results(op: Op, values: Sequence[Any]) -> list[Any]:
    outputs = _twins[op](*values)
    outputs = [outputs] if isinstance(outputs, torch.Tensor) else list(outputs)
    for old in reversed(_mutated(op, values)):
        new = outputs.pop()
        if old is not None:
            old.copy_(new)
    return outputs


@functools.cache
def _define_twin(public: Form) -> Any:
    op = public.op

    def run(*values: Any) -> Any:
        copies = [_for_twin(*pair) for pair in zip(op.arguments, values, strict=True)]
        results = public.call((), copies)
        changed = (torch.empty(0) if x is None else x for x in _mutated(op, copies))
        return as_returned((*results, *changed))

    name = f"{_SPACE}::{op.name.replace('::', '_')}_{next(_numbers)}"
    # A Scalar can be symbolic, and a float cannot.
    arguments = (f"{p.type.replace('float', 'Scalar')} _{p.index}" for p in op.arguments)
    results = ["Tensor"] * len(op.node.outputs)
    torch.library.define(name, f"({', '.join(arguments)}) -> ({', '.join(results)})")
    torch.library.impl(name, "default", run)
    torch.library.register_fake(name, run)
    return private.overload_called(name)


def _for_twin(param: Param, value: Any) -> Any:
    if isinstance(value, list | tuple):
        return [_for_twin(param, item) for item in value]
    if param.kind == "real" and isinstance(value, torch.SymFloat | torch.SymInt):
        return 1.0  # No size depends on it.
    return value.clone() if param.mutated and value is not None else value


def _mutated(op: Op, values: Sequence[Any]) -> list[Any]:
    return [value for param, value in zip(op.arguments, values, strict=True) if param.mutated]
