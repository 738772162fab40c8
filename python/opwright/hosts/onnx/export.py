"""Translates PyTorch's calls of opwright ops to ONNX nodes, as hosts/onnxruntime reads them."""

from collections.abc import Callable, Sequence
from typing import Any, NoReturn, cast

import numpy as np
import onnx
import onnx_ir as ir
import onnxscript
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
_TENSOR_TYPES = [f"tensor({name.lower()})" for name in ir.DataType.__members__][1:21]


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
        attributes = {name: ir.AttrInt64(name, mark) for name, mark in op.node.marks.items()}
        values = args if len(args) == len(op.arguments) else op.bind(args, kwargs)
        for param, value in zip(op.arguments, values, strict=True):
            if param.kind == "tensor" or _is_computed(value):
                if param not in op.node.inputs:
                    reason = f"{param.name} is {param.type}, so it must be constant"
                    raise tracing.not_exportable(op.full_name, reason)
                inputs[param.name] = _draw_seed() if param.is_seed and value is None else value
            else:
                constant = value.numpy() if isinstance(value, ir.DataType) else value
                if found := op.native.attribute(param.index, constant):
                    attributes[found[0]] = _attribute(param, *found)
        in_ports, out_ports = op.ports(op.node.inputs, values), op.ports(op.node.outputs, values)
        node = OnnxOp(opset, op.node.op_type, _schema(op.node, opset, in_ports, out_ports))
        given: list[tuple[Param, Any]] = [(p, inputs.get(p.name)) for p in op.node.inputs]
        outputs: Any = node(*(x for p, v in given for x in (v if p.is_tensor_list else [v])))
        outputs = [outputs] if isinstance(outputs, ir.Value) else list(outputs)
        # As a keyword argument, an attribute could not be called `self`.
        cast(ir.Node, outputs[0].producer()).attributes.update(attributes)
        return outputs[0] if len(outputs) == 1 and not out_ports[0].is_tensor_list else outputs

    return translate


def _draw_seed() -> Any:
    standard: Any = onnxscript.opset18
    real = standard.RandomUniform(shape=[2], low=-(2.0**30), high=2.0**30, dtype=ir.DataType.DOUBLE)
    return standard.Cast(real, to=ir.DataType.INT32)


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


def _schema(
    node: Node, opset: Opset, inputs: Sequence[Param], outputs: Sequence[Param]
) -> onnx.defs.OpSchema:
    """Describes one node to the exporter. It is not registered, and not stored in the model."""

    def formals(role: str, ports: Sequence[Param]) -> list[onnx.defs.OpSchema.FormalParameter]:
        option = _Schema.FormalParameterOption.Optional
        return [
            _Schema.FormalParameter(f"{role} {place}", f"T_{param.name}", param_option=option)
            for place, param in enumerate(ports)
        ]

    def types(param: Param) -> list[str]:
        return _TENSOR_TYPES if param.kind == "tensor" else [f"tensor({_NUMBER_TYPES[param.kind]})"]

    params = {param.name: param for param in (*inputs, *outputs)}.values()
    return _Schema(
        node.op_type,
        opset.domain,
        opset.version,
        inputs=formals("input", inputs),
        outputs=formals("output", outputs),
        type_constraints=[(f"T_{param.name}", types(param), "") for param in params],
    )
