"""Runs a one-dimensional op of float32 in each host, from NumPy arrays to a NumPy array."""

import jax
import numpy as np
import onnx.parser
import opwright
import torch

import onnxruntime  # isort: skip  # It needs the C++ library that PyTorch has loaded.


def in_numpy(op, *arrays):
    return op(*arrays)


def in_torch(op, *arrays):
    return op(*map(torch.from_numpy, arrays)).numpy()


def in_jax(op, *arrays):
    return np.asarray(jax.jit(op)(*arrays))


def in_onnxruntime(op, *arrays):
    names = [f"x{place}" for place in range(len(arrays))]
    space, _, short = op._name.partition("::")
    # Two branches, so that the runtime's own threads call.
    model = onnx.parser.parse_model(f"""
        <ir_version: 9, opset_import: ["" : 18, "{space}" : 1]>
        graph ({", ".join(f"float[n] {name}" for name in names)}) => (float[n] y) {{
            a = {space}.{short}({", ".join(names)})
            b = {space}.{short}({", ".join(names)})
            y = Max(a, b)
        }}""")
    options = onnxruntime.SessionOptions()
    options.execution_mode = onnxruntime.ExecutionMode.ORT_PARALLEL
    options.log_severity_level = 4
    options.register_custom_ops_library(opwright.onnx.runtime_library(op))
    session = onnxruntime.InferenceSession(model.SerializeToString(), options)
    return session.run(None, dict(zip(names, map(np.ascontiguousarray, arrays), strict=True)))[0]


ALL = [in_numpy, in_torch, in_jax, in_onnxruntime]
