"""Kernels with the calling convention of tvm-ffi."""

import importlib.util
import os
import shutil
import sys
from typing import Annotated

import jax
import numpy as np
import opwright
import pytest
import torch
import tvm_ffi
from opwright import In, Out
from python_ops import hosts

X = np.arange(50_001, dtype=np.float32)
LAYOUTS = {"plain": X, "unaligned": X[1:], "strided": X[::3], "empty": X[:0]}
each_call = pytest.mark.parametrize(("run", "layout"), [(r, x) for r in hosts.ALL for x in LAYOUTS])
needs_tvm = pytest.mark.skipif(not importlib.util.find_spec("tvm"), reason="./dev tvm installs TVM")


def signature(x: Annotated[In, "n"], out: Annotated[Out, "n"], by: float = 3.0): ...


@pytest.fixture(scope="module")
def function(built_library):
    return tvm_ffi.load_module(str(built_library("ffi_function")))["scale"]


@pytest.fixture(scope="module")
def scale(function):
    return opwright.op("ffi::scale", dtypes=["float32"], kernel={"float32": function})(signature)


@pytest.fixture(scope="module")
def axpy(example):
    return example("tvm_kernel/axpy.py").axpy


@each_call
def test_any_function_of_tvm_ffi(scale, run, layout):
    np.testing.assert_array_equal(run(scale, LAYOUTS[layout]), 3 * LAYOUTS[layout])


def test_a_function_that_takes_tensors_as_objects(space):
    def body(x, out, by):
        torch.mul(torch.from_dlpack(x), by, out=torch.from_dlpack(out))

    op = opwright.op(f"{space}::scale", dtypes=["float32"], kernel=tvm_ffi.convert(body))(signature)
    assert op(X[1:3]).tolist() == [3, 6]


@pytest.mark.parametrize("text", ["", "plain", "a\0b", "longer than a short string\0é"])
def test_a_string_arrives_whole(space, text):
    def takes_text(x: Annotated[In, "n"], out: Annotated[Out, "n"], text: str): ...

    seen = []
    kernel = tvm_ffi.convert(lambda _x, _out, text: seen.append(str(text)))
    opwright.op(f"{space}::text", dtypes=["float32"], kernel=kernel)(takes_text)(X, text)
    assert seen == [text]


@pytest.mark.parametrize("run", hosts.ALL)
def test_a_function_gets_a_workspace(space, built_library, run):
    def reverse(x: Annotated[In, "n"], out: Annotated[Out, "n"], length: int | None = None): ...

    kernel = tvm_ffi.load_module(str(built_library("ffi_function")))["reverse"]
    op = opwright.op(f"{space}::reverse", dtypes=["float32"], kernel=kernel)(reverse)
    np.testing.assert_array_equal(run(op, X), X[::-1])
    with pytest.raises(RuntimeError, match=r"no memory for the \d+ bytes of a workspace"):
        op(X, 2**60)


@needs_tvm
@pytest.mark.parametrize("run", hosts.ALL)
def test_more_tasks_than_threads_meet_at_a_barrier(space, built_library, tmp_path, run):
    def rotate(x: Annotated[In, "n"], out: Annotated[Out, "n"]): ...

    importlib.import_module("opwright.tvm")
    kernel = tvm_ffi.load_module(shutil.copy(built_library("ffi_function"), tmp_path))["rotate"]
    op = opwright.op(f"{space}::rotate", dtypes=["float32"], kernel=kernel)(rotate)
    np.testing.assert_array_equal(run(op, X[:100]), np.roll(X[:100], -2))
    with pytest.raises(RuntimeError, match="an element is negative"):
        op(X[:100] - 3)


def test_its_error_reaches_the_caller(scale):
    with pytest.raises(RuntimeError, match="ffi::scale: ValueError: scale refuses"):
        scale(X, 0.0)


def test_no_python_runs_below_the_call(scale):
    frames = []
    sys.setprofile(lambda frame, event, _: event == "call" and frames.append(frame.f_code.co_name))
    try:
        scale(X)
    finally:
        sys.setprofile(None)
    assert set(frames) == {"__call__", "is_torch"}  # These choose the host.


def test_wrong_kernels_are_refused(function):
    with pytest.raises(TypeError, match=r"a kernel is a tvm_ffi\.Function"):
        opwright.op("ffi::wrong", dtypes=["float32"], kernel=print)(signature)
    with pytest.raises(TypeError, match="no compiled kernel for float64"):
        opwright.op("ffi::wrong", dtypes=["float64"], kernel={"float32": function})(signature)


@needs_tvm
@each_call
def test_what_tvm_has_compiled(axpy, run, layout):
    x = LAYOUTS[layout]
    np.testing.assert_array_equal(run(axpy, x, x), 3 * x)


@needs_tvm
def test_its_backward(axpy):
    gradients = torch.func.grad(lambda x, y: axpy(x, y).sum(), (0, 1))(*torch.ones(2, 3))
    assert [each.tolist() for each in gradients] == [[2] * 3, [1] * 3]
    assert jax.grad(lambda x: axpy(x, x).sum())(X[:2]).tolist() == [3, 3]


@needs_tvm
def test_it_runs_on_the_threads_of_the_host(python, source_dir):
    code = """
        import os, sys, torch
        sys.path.append(sys.argv[1])
        from axpy import axpy, forward
        x = torch.ones(1_000_000)
        axpy(x[:0], x[:0]), x + x
        before = len(os.listdir("/proc/self/task"))
        assert axpy(x, x).min() == 3
        print(len(os.listdir("/proc/self/task")) - before)
        forward["axpy"](x, x, torch.empty_like(x))
        print(len(os.listdir("/proc/self/task")) - before)"""
    environment = {**os.environ, "TVM_NUM_THREADS": "3"}
    assert python(code, source_dir / "examples/tvm_kernel", env=environment).split() == ["0", "2"]
