"""Translates PyTorch's calls of opwright ops to ONNX nodes, as hosts/onnxruntime reads them."""

from collections.abc import Callable, Iterator
from typing import Any, NoReturn

import numpy as np
import onnx
import onnx_ir as ir
import torch
from onnxscript.values import Op as OnnxOp
from onnxscript.values import Opset

from . import _attributes, _onnx_tracing, _torch
from ._description import Op, Param
from ._library import Library

OPSET_VERSION = 1

Translation = Callable[..., Any]

_Schema = onnx.defs.OpSchema
_NUMBER_TYPES = {"integer": "int64", "real": "double", "boolean": "bool"}
_TENSOR_TYPES = [f"tensor({name.lower()})" for name in ir.DataType.__members__][1:17]


def translations(library: Library, domain: str | None) -> Iterator[tuple[Any, Translation]]:
    """Each op of the library in `torch.ops`, with the function that exports it."""
    _torch.attach(library._source)
    for name in library:
        target = _overload(name)
        op = library._binary.ops.get(name)
        _onnx_tracing.latest[name] = op
        if op is not None and op.side_effects:
            _onnx_tracing.explain_side_effects(target)
        elif op is None or not op.portable:
            if not _is_traced_through(target) or (op and any(r.hidden for r in op.results)):
                reason = "it is an ATen op. Make it a portable kernel, or .composite()"
                yield target, _refusal(name, reason)
        else:
            translation = _translation(op, domain)
            yield target, translation
            if any(param.mutated for param in op.arguments):
                yield _onnx_tracing.functional_twin(op, target), translation


def _overload(name: str) -> Any:
    return _torch.lookup(name if "." in name else f"{name}.default")


def _is_traced_through(target: Any) -> bool:
    key = torch.DispatchKey.CompositeImplicitAutograd
    return bool(target.has_kernel_for_dispatch_key(key))


def _refusal(name: str, reason: str) -> Translation:
    def refuse(*args: Any, **kwargs: Any) -> NoReturn:
        raise _onnx_tracing.not_exportable(name, reason)

    return refuse


def _translation(op: Op, domain: str | None) -> Translation:
    space, _, op_type = op.full_name.partition("::")
    opset = Opset(domain or space, OPSET_VERSION)
    input_params = [p for p in op.arguments if p.kind == "tensor" or _attributes.is_numeric(p)]

    def translate(*args: Any, **kwargs: Any) -> Any:
        inputs: dict[str, Any] = {}
        attributes: dict[str, ir.Attr] = {}
        # Defaults are written out too, so a model keeps its meaning if the op's defaults change.
        for param, value in zip(op.arguments, op.bind(args, kwargs), strict=True):
            if param.kind == "tensor" or _is_computed(value):
                if param not in input_params:
                    reason = f"{param.name} is {param.type}, so it must be constant"
                    raise _onnx_tracing.not_exportable(op.full_name, reason)
                inputs[param.name] = value
            elif found := _attributes.attribute(op, param, value):
                attributes[found[0]] = _attribute(param, *found)
        schema = _schema(op, opset, op_type, input_params, attributes)
        return OnnxOp(opset, op_type, schema)(
            *(inputs.get(param.name) for param in input_params), **attributes
        )

    return translate


def _is_computed(value: Any) -> bool:
    if isinstance(value, list | tuple):
        return any(map(_is_computed, value))
    return isinstance(value, ir.Value)


def _attribute(param: Param, name: str, value: Any) -> ir.Attr:
    if isinstance(value, str):
        return ir.AttrString(name, value)
    many = isinstance(value, list)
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
    op: Op, opset: Opset, op_type: str, inputs: list[Param], attributes: dict[str, ir.Attr]
) -> onnx.defs.OpSchema:
    """Describes one node to the exporter. It is not registered, and not stored in the model."""
    outputs = [result for result in op.results if not result.hidden]
    outputs += [argument for argument in op.arguments if argument.mutated]

    def formal(role: str, param: Param) -> onnx.defs.OpSchema.FormalParameter:
        option = _Schema.FormalParameterOption.Optional
        return _Schema.FormalParameter(
            f"{role} {param.name}", f"T_{param.name}", param_option=option
        )

    def types(param: Param) -> list[str]:
        return _TENSOR_TYPES if param.kind == "tensor" else [f"tensor({_NUMBER_TYPES[param.kind]})"]

    params = {param.name: param for param in (*inputs, *outputs)}.values()
    return _Schema(
        op_type,
        opset.domain,
        opset.version,
        inputs=[formal("input", param) for param in inputs],
        outputs=[formal("output", param) for param in outputs],
        type_constraints=[(f"T_{param.name}", types(param), "") for param in params],
        attributes=[
            _Schema.Attribute(name, getattr(_Schema.AttrType, attribute.type.name), required=True)
            for name, attribute in attributes.items()
        ],
    )
