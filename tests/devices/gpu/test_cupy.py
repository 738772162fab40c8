"""CuPy arrays on a real GPU."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

cupy = pytest.importorskip("cupy", reason="CuPy is not installed")
if not cupy.cuda.is_available():
    pytest.skip("CuPy finds no GPU", allow_module_level=True)


@pytest.fixture(scope="module")
def lib(opwright, built_library):
    lib = opwright.load(built_library("examples_portable"))
    if not any(kernel.device == "CUDA" for kernel in lib._binary.ops["examples::add"].kernels):
        pytest.skip("the examples were built without nvcc")
    return lib


def test_results_are_cupy_arrays_in_any_layout(lib):
    x = np.arange(24, dtype=np.float32).reshape(4, 6)
    for view in (lambda x: x, lambda x: x.T, lambda x: x[::-1, 1::2], lambda x: x[:0]):
        result = lib.add_constant(view(cupy.asarray(x)), 1)
        assert isinstance(result, cupy.ndarray)
        assert_array_equal(result.get(), view(x) + 1, strict=True)


def test_the_backward_agrees_with_the_cpu(lib):
    grad = np.random.default_rng(0).standard_normal((1, 2, 2, 2))
    rois = np.array([[0.0, 1, 1, 5, 6]])
    options = (1, 8, 8, 1.0, 2)
    result = lib.roi_align_backward(cupy.asarray(grad), cupy.asarray(rois), *options)
    assert_allclose(result.get(), lib.roi_align_backward(grad, rois, *options))


def test_kernels_run_on_the_current_stream(lib):
    # A graph replays only the launches that were made on the stream that it captured.
    with cupy.cuda.Stream(non_blocking=True) as stream:
        x = cupy.zeros(1000, cupy.float32)
        lib.add_constant(x, 1)  # The pool keeps this result's memory for the capture.
        stream.begin_capture()
        result = lib.add_constant(x, 1)
        graph = stream.end_capture()
        x.fill(41)
        graph.launch(stream)
        assert_array_equal(result.get(stream), 42)


def test_kernels_run_on_the_device_of_their_arrays(lib):
    if cupy.cuda.runtime.getDeviceCount() < 2:
        pytest.skip("there is only one GPU")
    with cupy.cuda.Device(1):
        x = cupy.ones(3)
    result = lib.add(x, x)
    assert (result.device.id, result.get().tolist()) == (1, [2, 2, 2])
    with pytest.raises(RuntimeError, match="x is on cuda:1, but y is on cuda:0"):
        lib.add(x, cupy.ones(3))
