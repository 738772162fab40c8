"""Uses the tutorial's wheel in the hosts that are named, where nothing can be compiled."""

import shutil
import sys

import my_ops
import numpy as np
import opwright

assert not any(map(shutil.which, ("c++", "g++", "clang++", "cc")))
X = np.array([1.0, 2.0], np.float32)
VALUES = X * X / (1 + np.exp(-X))
SLOPES = [1.658729, 3.943163]


def in_numpy():
    np.testing.assert_allclose(my_ops.swiglu(X, X), VALUES, rtol=1e-5)
    return np


def in_torch():
    import torch

    for function in (
        my_ops.swiglu,
        torch.compile(my_ops.swiglu, fullgraph=True, backend="aot_eager"),
    ):
        x = torch.tensor(X, requires_grad=True)
        y = function(x, x)
        y.sum().backward()
        np.testing.assert_allclose([y.detach(), x.grad], [VALUES, SLOPES], rtol=1e-5)
    return torch


def in_jax():
    import jax

    both = jax.jit(jax.vmap(jax.value_and_grad(lambda x: my_ops.swiglu(x, x))))(X)
    np.testing.assert_allclose(both, [VALUES, SLOPES], rtol=1e-5)
    return jax


def in_onnxruntime():
    import onnx.parser
    import onnxruntime

    model = onnx.parser.parse_model("""
        <ir_version: 9, opset_import: ["" : 18, "my_ops" : 1]>
        graph (float[n] x) => (float[n] y) { y = my_ops.swiglu(x, x) }""")
    options = onnxruntime.SessionOptions()
    options.register_custom_ops_library(opwright.onnx.runtime_library(my_ops.library))
    session = onnxruntime.InferenceSession(model.SerializeToString(), options)
    np.testing.assert_allclose(session.run(None, {"x": X})[0], VALUES, rtol=1e-5)
    return onnxruntime


for host in sys.argv[1:]:
    print(host, globals()[f"in_{host}"]().__version__, "passed")
