"""Translates PyTorch's calls of opwright ops to ONNX nodes, as hosts/onnxruntime reads them."""

from collections.abc import Callable
from typing import Any, NoReturn, cast

import numpy as np
import onnx
import onnx_ir as ir
import torch
from onnxscript.values import Op as OnnxOp
from onnxscript.values import Opset

from ..._description import Node, Op, Param
from ..._library import Library
from ..torch import libraries as torch_libraries
from ..torch import private, routes
from ..torch.forms import forms_of
from . import tracing, views

Translation = Callable[..., Any]

_Schema = onnx.defs.OpSchema
_NUMBER_TYPES = {"integer": "int64", "real": "double", "boolean": "bool"}
_TENSOR_TYPES = [f"tensor({name.lower()})" for name in ir.DataType.__members__][1:17]


def add_translations(table: dict[Any, Translation], library: Library, domain: str | None) -> None:
    """Adds each op of the library in `torch.ops`, with the function that exports it."""
    with routes.lock:
        torch_libraries.attach(library._source, library._binary)
        renames = {name: torch_libraries.naming(library._binary, [name]) for name in library}
    for name, rename in renames.items():
        op = library._binary.ops.get(name)
        forms = list(forms_of(op, rename)) if op else []
        for form in forms:
            tracing.forget(form.overload)
        if op and op.side_effects:
            for form in forms:
                tracing.explain_side_effects(form)
        elif op and op.portable:
            table[forms[0].overload] = _translation(op, domain)
            # A node names no build, so this also serves the name if another one has taken it.
            if private.is_defined(name):
                table.setdefault(private.overload_called(name), table[forms[0].overload])
            table[tracing.twin_of(forms)] = _like_entry(table, forms[0].overload)
            if any(param.mutated for param in op.arguments):
                table[torch.ops.prims.as_strided_scatter.default] = views.as_strided_scatter
        else:
            refusal = _refusal(name, "it is an ATen op. Make it a portable kernel, or .composite()")
            overloads = [form.overload for form in forms] or [private.overload_called(rename(name))]
            table.update({each: refusal for each in overloads if not _is_traced_through(each)})


def _like_entry(table: dict[Any, Translation], overload: Any) -> Translation:
    """The user may yet replace that entry."""

    def translate(*args: Any) -> Any:
        return table[overload](*args)

    return translate


def _is_traced_through(target: Any) -> bool:
    key = torch.DispatchKey.CompositeImplicitAutograd
    return bool(target.has_kernel_for_dispatch_key(key))


def _refusal(name: str, reason: str) -> Translation:
    def refuse(*args: Any, **kwargs: Any) -> NoReturn:
        raise tracing.not_exportable(name, reason)

    return refuse


def _translation(op: Op, domain: str | None) -> Translation:
    opset = Opset(domain or op.node.domain, op.node.opset_version)

    def translate(*args: Any, **kwargs: Any) -> Any:
        inputs: dict[str, Any] = {}
        attributes: dict[str, ir.Attr] = {}
        values = args if len(args) == len(op.arguments) else op.bind(args, kwargs)
        for param, value in zip(op.arguments, values, strict=True):
            if param.kind == "tensor" or _is_computed(value):
                if param not in op.node.inputs:
                    reason = f"{param.name} is {param.type}, so it must be constant"
                    raise tracing.not_exportable(op.full_name, reason)
                inputs[param.name] = value
            elif found := op.native.attribute(param.index, value):
                attributes[found[0]] = _attribute(param, *found)
        node = OnnxOp(opset, op.node.op_type, _schema(op.node, opset))
        outputs: Any = node(*(inputs.get(param.name) for param in op.node.inputs))
        # As a keyword argument, an attribute could not be called `self`.
        first = outputs if isinstance(outputs, ir.Value) else outputs[0]
        cast(ir.Node, first.producer()).attributes.update(attributes)
        return outputs

    return translate


def _is_computed(value: Any) -> bool:
    if isinstance(value, list | tuple):
        return any(map(_is_computed, value))
    return isinstance(value, ir.Value)


def _attribute(param: Param, name: str, value: Any) -> ir.Attr:
    if isinstance(value, str):
        return ir.AttrString(name, value)
    many = isinstance(value, tuple)
    if param.kind != "real":
        return (
            ir.AttrInt64s(name, list(map(int, value))) if many else ir.AttrInt64(name, int(value))
        )
    exact = np.array(value, np.float64)
    with np.errstate(over="ignore"):
        fits_float32 = np.array_equal(exact.astype(np.float32), exact)
    if not fits_float32:
        return ir.AttrTensor(name, ir.tensor(exact))
    return ir.AttrFloat32s(name, value) if many else ir.AttrFloat32(name, value)


def _schema(node: Node, opset: Opset) -> onnx.defs.OpSchema:
    """Describes one node to the exporter. It is not registered, and not stored in the model."""

    def formal(role: str, param: Param) -> onnx.defs.OpSchema.FormalParameter:
        option = _Schema.FormalParameterOption.Optional
        return _Schema.FormalParameter(
            f"{role} {param.name}", f"T_{param.name}", param_option=option
        )

    def types(param: Param) -> list[str]:
        return _TENSOR_TYPES if param.kind == "tensor" else [f"tensor({_NUMBER_TYPES[param.kind]})"]

    params = {param.name: param for param in (*node.inputs, *node.outputs)}.values()
    return _Schema(
        node.op_type,
        opset.domain,
        opset.version,
        inputs=[formal("input", param) for param in node.inputs],
        outputs=[formal("output", param) for param in node.outputs],
        type_constraints=[(f"T_{param.name}", types(param), "") for param in params],
    )
