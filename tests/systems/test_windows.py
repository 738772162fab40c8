"""A kernel DLL in Windows' Python. ./dev windows runs this under Wine."""

import sys
from typing import Annotated

import numpy as np
import opwright
import pytest
from opwright import In, Out

pytestmark = pytest.mark.skipif(sys.platform != "win32", reason="it is for Windows")

X = np.linspace(-2, 2, 200_000, dtype=np.float32)
SWIGLU = X * X / (1 + np.exp(-X))


@pytest.fixture(scope="module")
def lib(build_dir):
    return opwright.load(build_dir / "libkernels.dll")


def run_in_onnxruntime(library, op_type, *inputs, domain="examples"):
    import onnx.parser
    import onnxruntime

    names = [f"x{place}" for place in range(len(inputs))]
    model = onnx.parser.parse_model(f"""
        <ir_version: 9, opset_import: ["" : 18, "{domain}" : 1]>
        graph ({", ".join(f"float[n] {name}" for name in names)}) => (float[n] y) {{
            y = {domain}.{op_type}({", ".join(names)})
        }}""")
    options = onnxruntime.SessionOptions()
    options.register_custom_ops_library(str(library))
    session = onnxruntime.InferenceSession(model.SerializeToString(), options)
    return session.run(None, dict(zip(names, inputs, strict=True)))[0]


def test_numpy(lib):
    np.testing.assert_allclose(lib.swiglu(X, X), SWIGLU, rtol=1e-5)
    assert lib.add(X[::-2], X[::-2]).tolist() == (2 * X[::-2]).tolist()
    with pytest.raises(RuntimeError, match="examples::add_constant: an integer tensor needs"):
        lib.add_constant(np.ones(1, np.int32), 0.5)


def test_a_path_that_is_not_ascii(build_dir, tmp_path):
    copy = tmp_path / "kernels für 日本.dll"
    copy.write_bytes((build_dir / "libkernels.dll").read_bytes())
    assert opwright.load(copy).add(X[:1], X[:1]).tolist() == [-4]


def test_a_file_that_is_no_library(build_dir, tmp_path):
    cut = tmp_path / "cut.dll"
    cut.write_bytes(b"opwright_registry_v1")
    with pytest.raises(RuntimeError, match=r"cannot load .*cut\.dll"):
        opwright.load(cut)


def test_onnxruntime_through_the_package(lib):
    y = run_in_onnxruntime(opwright.onnx.runtime_library(lib), "swiglu", X, X)
    np.testing.assert_allclose(y, SWIGLU, rtol=1e-5)


def test_onnxruntime_with_the_host_inside(build_dir):
    y = run_in_onnxruntime(build_dir / "libkernels_with_hosts.dll", "swiglu", X, X)
    np.testing.assert_allclose(y, SWIGLU, rtol=1e-5)


def test_an_op_in_python():
    @opwright.op("windows::twice", dtypes=["float32"])
    def twice(x: Annotated[In, "..."], out: Annotated[Out, "..."]) -> None:
        out[...] = 2 * x

    library = opwright.onnx.runtime_library(twice)
    assert twice(X).tolist() == (2 * X).tolist()
    assert run_in_onnxruntime(library, "twice", X, domain="windows").tolist() == (2 * X).tolist()


def test_a_lock_keeps_others_out(tmp_path):
    from opwright import _platform

    with (tmp_path / "lock").open("w") as first, (tmp_path / "lock").open("rb") as second:
        _platform.lock(first.fileno(), wait=True)
        with pytest.raises(PermissionError):
            _platform.lock(second.fileno(), wait=False)


def test_pytorch_through_the_stable_adapter(lib):
    import torch

    x = torch.from_numpy(X).requires_grad_()
    y = lib.swiglu(x, x)
    expected = torch.nn.functional.silu(x) * x
    torch.testing.assert_close(y, expected)
    torch.testing.assert_close(*(torch.autograd.grad(each.sum(), x) for each in (y, expected)))
