"""Makes one call in each host.

Each takes NumPy arrays, which it does not change. It gives the results and then the new values of
the mutated arguments, as NumPy arrays.
"""

import jax
import jax.numpy as jnp
import numpy as np
import onnx
import onnxruntime
import opwright
import torch
from onnx import helper


def _described(lib, name):
    (op,) = (op for op in lib._binary.ops.values() if op.full_name.endswith(f"::{name}"))
    return op


def _copy(array):
    """With the same strides, if they are those of a slice or a transposition."""
    if array.base is None or array.size == 0:
        return array.copy()
    offset = array.ctypes.data - array.base.ctypes.data
    return np.ndarray(array.shape, array.dtype, array.base.copy(), offset, array.strides)


def _call(lib, name, arguments, wrap, unwrap):
    copies = {k: _copy(v) for k, v in arguments.items() if isinstance(v, np.ndarray)}
    results = getattr(lib, name)(**{**arguments, **{k: wrap(v) for k, v in copies.items()}})
    results = results if isinstance(results, tuple) else () if results is None else (results,)
    written = [p.name for p in _described(lib, name).arguments if p.mutated and p.name in copies]
    return [*map(unwrap, results), *(copies[name] for name in written)]


def in_numpy(lib, name, arguments):
    return _call(lib, name, arguments, lambda array: array, np.asarray)


def in_pytorch(lib, name, arguments):
    return _call(lib, name, arguments, torch.from_numpy, torch.Tensor.numpy)


class _Foreign:
    def __init__(self, array):
        self.__dlpack__ = array.__dlpack__


def in_dlpack(lib, name, arguments):
    return _call(lib, name, arguments, _Foreign, np.from_dlpack)


def in_jax(lib, name, arguments):
    with jax.enable_x64():
        given = {
            k: jnp.asarray(v) if isinstance(v, np.ndarray) else v for k, v in arguments.items()
        }
        return [np.asarray(output) for output in jax.tree.leaves(getattr(lib, name)(**given))]


def in_onnxruntime(lib, name, arguments):
    op = _described(lib, name)
    arrays = {k: np.array(v) for k, v in arguments.items() if isinstance(v, np.ndarray)}
    outputs = [f"new_{p.name}" for p in op.node.outputs if not p.mutated or p.name in arrays]
    node = helper.make_node(
        op.node.op_type,
        [p.name if p.name in arrays else "" for p in op.node.inputs],
        outputs,
        domain=op.node.domain,
        **{name: value for name, value in arguments.items() if name not in arrays},
    )
    inputs = [
        helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(array.dtype), None)
        for name, array in arrays.items()
    ]
    graph = helper.make_graph(
        [node], "call", inputs, [onnx.ValueInfoProto(name=n) for n in outputs]
    )
    opsets = [helper.make_opsetid("", 18), helper.make_opsetid(op.node.domain, 1)]
    model = helper.make_model(graph, opset_imports=opsets, ir_version=10)
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 4
    options.register_custom_ops_library(opwright.onnx.runtime_library(lib))
    return onnxruntime.InferenceSession(model.SerializeToString(), options).run(None, arrays)


HOSTS = [in_numpy, in_pytorch, in_dlpack, in_jax, in_onnxruntime]
