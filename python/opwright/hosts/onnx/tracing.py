"""Turns every form of an op's call into one that the exporter can translate: the op's twin.

The twin returns the outputs of the ONNX node: the visible results and the mutated arguments. Each
hook stays for good, but acts only during an ONNX export.
"""

import functools
import itertools
from collections.abc import Callable, Sequence
from typing import Any

import torch

from ..._description import Op, Param, as_returned, dtype_name, grouped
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
    op = forms[0].op
    needs_twin = op.has_complex or any(p.mutated or p.wrappers for p in op.node.outputs)
    for form in forms if needs_twin else forms[1:]:
        _forms[form.overload.name()] = form
        _hook(form.overload, private.functional_mode(), _call_twin)
    _twins[op] = _define_twin(forms[0])
    return _twins[op]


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
    owners = op.ports(op.node.outputs, values)
    given = [
        (p, x) for p, value in zip(op.arguments, values, strict=True) for x in p.arrays_in(value)
    ]
    for param, tensor in (*given, *zip(owners, outputs, strict=True)):
        if tensor.is_complex():
            reason = f"{param.name} is {dtype_name(tensor.dtype)}, which ONNX Runtime does not have"
            raise not_exportable(op.full_name, reason)
    found = dict(zip(op.node.outputs, grouped(op.node.outputs, owners, outputs), strict=True))
    for param in filter(lambda p: p.mutated, op.arguments):
        olds, news = param.arrays_in(values[param.index]), param.arrays_in(found[param])
        for old, new in zip(olds, news, strict=False):
            old.copy_(new)
    visible = [result for result in op.results if not result.hidden]
    return [found[p] if op.is_needed(p, values) else None for p in visible]


@functools.cache
def _define_twin(public: Form) -> Any:
    op = public.op
    has_lists = any(param.is_tensor_list for param in op.node.outputs)

    def run(*values: Any) -> Any:
        copies = [_for_twin(*pair) for pair in zip(op.arguments, values, strict=True)]
        found = dict(zip(op.arguments, copies, strict=True))
        found |= zip(public.results, public.call((), copies), strict=True)
        # The node has an output even for a tensor that is left out.
        outputs = [
            tensor
            for p in op.node.outputs
            for tensor in p.arrays_in(torch.empty(0) if found[p] is None else found[p])
        ]
        return outputs if has_lists else as_returned(outputs)

    name = f"{_SPACE}::{op.name.replace('::', '_')}_{next(_numbers)}"
    # A Scalar can be symbolic, and a float cannot.
    arguments = (f"{p.type.replace('float', 'Scalar')} _{p.index}" for p in op.arguments)
    results = ["Tensor[]"] if has_lists else ["Tensor"] * len(op.node.outputs)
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
