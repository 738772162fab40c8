"""Runs one function in each host. Each takes tensors, or lists of them, and gives a flat list."""

import jax
import jax.numpy as jnp
import numpy as np
import onnxruntime
import opwright
import torch


class Model(torch.nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, *inputs):
        return self.function(*inputs)


def to_numpy(tensor):
    """Also for the dtypes that NumPy takes from ml_dtypes."""
    name = str(tensor.dtype).removeprefix("torch.")
    return tensor.contiguous().flatten().view(torch.uint8).numpy().view(name).reshape(tensor.shape)


def to_torch(array):
    array = np.array(array)
    raw = torch.from_numpy(array.flatten().view(np.uint8))
    dtype = getattr(torch, array.dtype.name)
    return (
        raw.view(dtype).reshape(array.shape)
        if array.size
        else torch.empty(array.shape, dtype=dtype)
    )


def each(function, tree):
    return jax.tree.map(function, tree)


def flat(outputs):
    return [x if isinstance(x, torch.Tensor) else to_torch(x) for x in jax.tree.leaves(outputs)]


def eager(lib, function, inputs):
    return flat(function(*inputs))


def compiled(lib, function, inputs):
    torch.compiler.reset()
    return flat(torch.compile(function, backend="aot_eager", fullgraph=True, dynamic=True)(*inputs))


def exported(lib, function, inputs):
    program = torch.export.export(Model(function), inputs).run_decompositions({})
    return flat(program.module()(*inputs))


def mapped(lib, function, inputs):
    outputs = torch.vmap(function)(*each(lambda x: torch.stack([x, x]), inputs))
    return [x[1] for x in flat(outputs)]


def numpy(lib, function, inputs):
    return flat(function(*each(to_numpy, inputs)))


class _Foreign:
    def __init__(self, tensor):
        self.__dlpack__ = tensor.__dlpack__


def dlpack(lib, function, inputs):
    return flat(each(torch.from_dlpack, function(*each(_Foreign, inputs))))


def jitted(lib, function, inputs):
    with jax.enable_x64():
        return flat(jax.jit(function)(*each(to_numpy, inputs)))


def jax_mapped(lib, function, inputs):
    with jax.enable_x64():
        outputs = jax.vmap(function)(*each(lambda x: jnp.stack([to_numpy(x)] * 2), inputs))
        return [x[1] for x in flat(outputs)]


def session_of(lib, model):
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 4
    options.register_custom_ops_library(opwright.onnx.runtime_library(lib))
    return onnxruntime.InferenceSession(model.SerializeToString(), options)


def to_onnx(lib, function, inputs, **options):
    table = opwright.onnx.translation_table(lib)
    return torch.onnx.export(
        Model(function).eval(),
        inputs,
        custom_translation_table=table,
        verbose=False,
        opset_version=21,
        **options,
    ).model_proto


def onnx(lib, function, inputs):
    session = session_of(lib, to_onnx(lib, function, inputs))
    names = [port.name for port in session.get_inputs()]
    return flat(session.run(None, dict(zip(names, map(to_numpy, flat(inputs)), strict=True))))


ALL = [eager, compiled, exported, mapped, numpy, dlpack, jitted, jax_mapped, onnx]


def assert_all_close(got, expected):
    torch.testing.assert_close(got, flat(expected))
