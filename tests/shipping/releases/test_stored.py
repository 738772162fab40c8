"""What each earlier release has stored opens today. Each is installed, to store it."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

HERE = Path(__file__).parent
pytestmark = pytest.mark.slow


def pip(*arguments, **options):
    command = [sys.executable, "-m", "pip", *arguments, "--no-build-isolation", "--no-deps"]
    subprocess.run(command, check=True, **options)


@pytest.fixture(scope="module")
def stored(release, tmp_path_factory):
    folder = tmp_path_factory.mktemp("stored")
    pip("install", "--target", folder / "site", release)
    package = folder / "site" / "opwright"
    cmake_dir = package / "share" / "cmake" / "opwright"
    environment = {**os.environ, "PYTHONPATH": str(package.parent), "opwright_DIR": str(cmake_dir)}
    options = {"cwd": folder, "env": environment}
    compiler = [os.environ.get("CXX", "c++"), "-std=c++20", "-shared", "-fPIC"]
    flags = [f"-I{package}/include", "-DRELEASE=previous", "-o", "libprevious.so"]
    subprocess.run([*compiler, *flags, HERE / "kernels.cpp"], check=True, **options)
    subprocess.run([sys.executable, HERE / "store.py", "libprevious.so"], check=True, **options)
    pip("wheel", release / "examples" / "starter", **options)
    return folder


@pytest.mark.parametrize("adapter", ["stable", "full"])
def test_exported_programs(stored, python, adapter):
    code = """
        import opwright, torch
        opwright.load("libprevious.so")
        for name in ("program.pt2", "decomposed.pt2"):
            print(torch.export.load(name).module()(torch.tensor([1.0, 2.0])).tolist())
    """
    printed = python(code, cwd=stored, env={**os.environ, "OPWRIGHT_TORCH_HOST": adapter})
    assert printed.splitlines() == ["[35.0, 37.0]"] * 2


def test_an_onnx_model(stored, python):
    code = """
        import numpy, onnxruntime, opwright
        options = onnxruntime.SessionOptions()
        library = opwright.load("libprevious.so")
        options.register_custom_ops_library(opwright.onnx.runtime_library(library))
        session = onnxruntime.InferenceSession("model.onnx", options)
        print(session.run(None, {"x": numpy.float32([1, 2])})[0].tolist())
    """
    assert python(code, cwd=stored) == "[35.0, 37.0]"


def test_a_pickled_library(stored, python):
    code = """
        import numpy, pickle
        print(pickle.load(open("library.pickle", "rb")).shift(numpy.ones(2)).tolist())
    """
    assert python(code, cwd=stored) == "[2.0, 3.0]"


def test_a_wheel(stored, python, tmp_path):
    pip("install", "--target", tmp_path, *stored.glob("my_ops*.whl"))
    code = """
        import my_ops, numpy, torch
        for x in (numpy.ones(1), torch.ones(1)):
            print(f"{my_ops.swiglu(x, x).item():.5f}")
    """
    assert python(code, cwd=tmp_path).split() == ["0.73106"] * 2
