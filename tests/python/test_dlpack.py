import contextlib
import ctypes
import os
import sys
import types
from typing import Annotated

import numpy as np
import opwright
import pytest
import tvm_ffi


class Exporter:
    """An array of a library that has no `from_dlpack`."""

    def __init__(self, array):
        self.array = array

    def __dlpack__(self, **options):
        return self.array.__dlpack__(**options)


class LegacyExporter(Exporter):
    def __dlpack__(self, stream=None):
        return self.array.__dlpack__()


class Capsule:
    """Lets NumPy consume a bare capsule."""

    def __init__(self, capsule):
        self.capsule = capsule

    def __dlpack__(self, **options):
        return self.capsule


def test_returns_the_kind_that_it_was_given(lib):
    result = lib.copy(tvm_ffi.from_dlpack(np.arange(3)))
    assert isinstance(result, tvm_ffi.Tensor)
    assert np.from_dlpack(result).tolist() == [0, 1, 2]


def test_asks_the_array_namespace(lib):
    class Standard(Exporter):
        def __array_namespace__(self):
            return types.SimpleNamespace(from_dlpack=lambda x: Standard(np.from_dlpack(x)))

    assert lib.copy(Standard(np.arange(3))).array.tolist() == [0, 1, 2]


@pytest.mark.parametrize("kind", [Exporter, LegacyExporter])
def test_reads_and_writes_in_place(lib, kind):
    x = np.arange(4, dtype=np.float32)
    assert np.from_dlpack(lib.address(kind(x))) == x.ctypes.data
    assert np.from_dlpack(lib.copy(kind(x[::-2]))).tolist() == [3, 1]
    assert np.from_dlpack(lib.copy(kind(np.array(7)))) == 7
    lib.accumulate(kind(x[::2]), kind(np.ones(2, np.float32)))
    assert x.tolist() == [1, 1, 3, 3]


def test_a_result_is_copied_on_request_and_a_copy_is_not_written(lib):
    result = lib.copy(Exporter(np.ones(2, np.float32)))
    copy = np.from_dlpack(Capsule(result.__dlpack__(max_version=(1, 0), copy=True)))
    assert copy.tolist() == [1, 1]
    assert not np.shares_memory(copy, np.from_dlpack(result))
    with pytest.raises(RuntimeError, match=r"it writes total, .*copy"):
        lib.accumulate(result.__dlpack__(max_version=(1, 0), copy=True), result)


def test_honours_the_read_only_flag(lib):
    x = Exporter(np.broadcast_to(np.float32(2), 3))
    assert np.from_dlpack(lib.copy(x)).tolist() == [2, 2, 2]
    with pytest.raises(RuntimeError, match="it writes total, which is read-only"):
        lib.accumulate(x, x)


@pytest.mark.parametrize(("version", "name"), [(None, "dltensor"), ((1, 0), "dltensor_versioned")])
def test_capsules_give_capsules_and_stay_usable(lib, version, name):
    capsule = np.arange(3).__dlpack__(max_version=version)
    result = lib.copy(capsule)
    assert f'"{name}"' in repr(result)
    assert np.from_dlpack(Capsule(result)).tolist() == [0, 1, 2]
    assert np.from_dlpack(Capsule(capsule)).tolist() == [0, 1, 2]
    with pytest.raises(
        TypeError, match="x: it is no DLPack capsule, or one that has been consumed"
    ):
        lib.copy(capsule)


def test_refuses_a_mix_of_kinds(lib):
    x = np.ones(2, np.float32)
    with pytest.raises(TypeError, match="total is a NumPy array, but x is a DLPack array"):
        lib.accumulate(x, Exporter(x))


@pytest.fixture
def cupy(monkeypatch):
    """CPU memory behind the part of CuPy's interface that the host uses. No GPU is involved."""
    current = []

    class Device(contextlib.AbstractContextManager):
        def __init__(self, id=None):
            self.id = current[-1] if id is None else id

        def __enter__(self):
            current.append(self.id)

        def __exit__(self, *exception):
            current.pop()

    class Array:
        def __init__(self, host, device=None, pointer=None, strides=None):
            if pointer is not None:  # As cupy.ndarray(shape, dtype, memptr, strides).
                host, device = np.ndarray(host, device, pointer, strides=strides), None
            self.host, self.device = host, Device(device)
            self.data = types.SimpleNamespace(ptr=host.ctypes.data)
            self.shape, self.strides, self.dtype = host.shape, host.strides, host.dtype
            self.item = host.item

        def __getitem__(self, index):
            return Array(self.host[index])

        def __setitem__(self, index, value):
            self.host[index] = value.host

        def copy(self, order):
            return Array(self.host.copy(order))

    class Stream:
        def __init__(self, ptr):
            self.ptr = ptr

        @staticmethod
        def from_external(stream):
            return Stream(stream.__cuda_stream__()[1])

        def use(self):
            module.streams.append(self.ptr)

        def is_capturing(self):
            return module.is_capturing

    def get_current_stream():
        return Stream(1000 * current[-1])

    module = types.ModuleType("cupy")
    vars(module).update(
        ndarray=Array,
        empty=lambda shape, dtype: Array(np.full(shape, 99, dtype)),
        zeros=lambda shape, dtype: Array(np.zeros(shape, dtype)),
        asarray=lambda array: Array(array),
        broadcast_to=lambda array, shape: Array(
            np.broadcast_to(array.host, shape), array.device.id
        ),
        copyto=lambda target, source: np.copyto(target.host, source.host),
        dtype=np.dtype,
        cuda=types.SimpleNamespace(
            Device=Device,
            get_current_stream=get_current_stream,
            Stream=Stream,
            UnownedMemory=lambda at, size, *_: (ctypes.c_char * size).from_address(at),
            MemoryPointer=lambda memory, offset: memoryview(memory)[offset:],
        ),
        streams=[],  # Each that has been made current.
        is_capturing=False,
    )
    monkeypatch.setitem(sys.modules, "cupy", module)
    return module


def test_cupy_calls_use_the_device_of_the_array_and_its_current_stream(lib, cupy):
    x = np.arange(4, dtype=np.float32)
    seen = lib.pretend_cuda(cupy.ndarray(x[::-2], device=3))
    assert (seen.device.id, seen.host.tolist()) == (3, [3003])
    assert x.tolist() == [0, 2, 2, 6]


@pytest.mark.filterwarnings("ignore:.*copies all")
def test_cupy_takes_lists_broadcasts_and_seeds(lib, cupy):
    x = np.zeros((2, 2), np.float32)
    add, batch = np.arange(3, dtype=np.float32)[:, None], np.ones((2, 3), np.float32)
    columns = [cupy.ndarray(column, 1) for column in x.T]
    lib.pretend_cuda_lists(columns, cupy.ndarray(add, 1), cupy.ndarray(batch, 1))
    assert 2 <= x[0, 0] == x[0, 1] < 3
    assert x[1].tolist() == [0, 0]


def test_cupy_errors(lib, cupy):
    first, second = (cupy.ndarray(np.ones(2, np.float32), device) for device in (0, 1))
    with pytest.raises(RuntimeError, match="total is on cuda:0, but x is on cuda:1"):
        lib.accumulate(first, second)
    with pytest.raises(RuntimeError, match="no kernel for CUDA; there are kernels for CPU"):
        lib.copy(first)


@pytest.mark.slow
def test_mxnet(python, built_library):
    executable = os.environ.get("OPWRIGHT_MXNET_PYTHON")
    if not executable:
        pytest.skip("set OPWRIGHT_MXNET_PYTHON to a Python with mxnet 1.9.1 and opwright")
    code = """
        import sys, mxnet as mx, opwright
        lib = opwright.load(sys.argv[1])
        x = mx.nd.array([1, 2, 3])
        y = mx.nd.from_dlpack(lib.copy(x.to_dlpack_for_read()))
        lib.accumulate(x.to_dlpack_for_write(), y.to_dlpack_for_read())
        print(y.asnumpy().tolist(), x.asnumpy().tolist())
    """
    env = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    printed = python(code, built_library("array_test_ops"), executable=executable, env=env)
    assert printed == "[1.0, 2.0, 3.0] [2.0, 4.0, 6.0]"


def test_an_op_in_python_gets_cupy_arrays_on_the_current_stream(cupy):
    @opwright.op("on_cupy::copy", dtypes=["float64"])
    def copy(x: Annotated[opwright.In, "m n", "strided"], out: Annotated[opwright.Out, "m n"]):
        assert isinstance(x, cupy.ndarray)
        out[...] = x

    x = np.arange(6.0).reshape(2, 3).T
    assert copy(cupy.ndarray(x, 2)).host.tolist() == x.tolist()
    assert cupy.streams == [2000, 2000]  # The call's, and then the caller's again.
    cupy.is_capturing = True
    with pytest.raises(RuntimeError, match="a CUDA graph cannot capture an op in Python"):
        copy(cupy.ndarray(x, 2))
    assert len(cupy.streams) == 4


def test_an_op_in_python_is_kept_out_of_cuda_graphs():
    import torch

    @opwright.op("on_cupy::tagged", dtypes=["float32"])
    def tagged(x: Annotated[opwright.In, "n"], out: Annotated[opwright.Out, "n"]):
        out[...] = x

    tagged(torch.ones(1))
    assert torch.Tag.cudagraph_unsafe in torch.ops.on_cupy.tagged.default.tags


def test_an_op_in_python_cannot_change_an_in_on_a_gpu(cupy):
    @opwright.op("on_cupy::spoil", dtypes=["float64"])
    def spoil(x: Annotated[opwright.In, "n"], total: Annotated[opwright.InOut, "n"]):
        x.host[...] += 1
        total[...] = x

    x, total = np.ones(1), np.zeros(1)
    spoil(cupy.ndarray(x, 0), cupy.ndarray(total, 0))
    assert (x, total) == (1, 2)
