"""What the exporter lacks for an op that writes to a view, in a program that is decomposed."""

from collections.abc import Sequence
from typing import Any

import onnxscript

onnx: Any = onnxscript.opset18


def as_strided_scatter(
    base: Any, source: Any, size: Sequence[Any], stride: Sequence[Any], storage_offset: Any
) -> Any:
    def integer(value: Any) -> Any:
        return onnx.Constant(value_int=value) if isinstance(value, int) else onnx.Squeeze(value)

    def flat(tensor: Any) -> Any:
        return onnx.Reshape(tensor, onnx.Constant(value_ints=[-1]))

    places = integer(storage_offset)
    for count, step in zip(size, stride, strict=True):
        steps = onnx.Mul(onnx.Range(integer(0), integer(count), integer(1)), integer(step))
        places = onnx.Add(onnx.Unsqueeze(places, onnx.Constant(value_ints=[-1])), steps)
    written = onnx.ScatterElements(flat(base), flat(places), flat(source))
    return onnx.Reshape(written, onnx.Shape(base), allowzero=1)
