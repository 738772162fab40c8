import os
import threading
import time

import ml_dtypes
import numpy as np
import pytest
from numpy.testing import assert_array_equal


def grid():
    return np.arange(24, dtype=np.float32).reshape(2, 3, 4)


def read_only(x):
    x.flags.writeable = False
    return x


def unaligned(x):
    moved = np.empty(x.nbytes + 1, np.uint8)[1:].view(x.dtype).reshape(x.shape)
    moved[...] = x
    assert not moved.flags.aligned
    return moved


def field_of_records(x):
    records = np.zeros(x.shape, [("value", x.dtype), ("tag", np.uint8)])
    records["value"] = x
    return records["value"]


WRITABLE = {
    "contiguous": lambda x: x,
    "transposed": lambda x: x.T,
    "sliced": lambda x: x[:, ::2, 1:3],
    "negative strides": lambda x: x[::-1, ::-1, ::-1],
    "offset": lambda x: x[1:],
    "unaligned": unaligned,
    "byte-swapped": lambda x: x.astype(x.dtype.newbyteorder()),
    "field of records": field_of_records,
    "empty": lambda x: x[:, :0],
    "rank 40": lambda x: x.reshape((1,) * 37 + x.shape)[..., ::2],
    "subclass": lambda x: x.view(np.recarray),
}
LAYOUTS = {
    **WRITABLE,
    "read-only": read_only,
    "broadcast": lambda x: np.broadcast_to(x[0, :, :1], x.shape),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_reads_any_layout(lib, layout):
    x = LAYOUTS[layout](grid())
    for result in (lib.copy(x), lib.copy_strided(x)[0]):
        assert type(result) is np.ndarray
        assert result.dtype == np.float32
        assert result.shape == x.shape
        assert result.tolist() == x.tolist()


@pytest.mark.parametrize("layout", WRITABLE)
def test_writes_any_layout(lib, layout):
    total = WRITABLE[layout](grid())
    expected = total + 1
    assert lib.accumulate(total, np.ones(total.shape, np.float32)) is None
    assert total.tolist() == expected.tolist()


@pytest.mark.parametrize("x", [np.array(3.5), np.float64(3.5), np.array(3.5, ">f8")])
def test_rank_zero(lib, x):
    assert_array_equal(lib.copy(x), np.array(3.5), strict=True)


@pytest.mark.parametrize("dtype", [*"?bhilqBHILQefd", ml_dtypes.bfloat16])
def test_every_dtype(lib, dtype):
    x = np.arange(6).astype(dtype)[::-2]
    assert_array_equal(lib.copy(x), x, strict=True)


@pytest.mark.parametrize("layout", ["contiguous", "offset", "read-only"])
def test_contiguous_arrays_are_not_copied(lib, layout):
    x = LAYOUTS[layout](grid())
    assert lib.address(x) == x.ctypes.data


def test_strided_kernels_get_no_copy_if_the_leading_dimensions_fold(lib):
    for x in (grid()[..., ::2], grid()[::-1, ::-1, ::-1], np.broadcast_to(grid()[0, 0], (5, 4))):
        assert lib.copy_strided(x)[1] == x.ctypes.data


@pytest.mark.parametrize(
    ("total", "message"),
    [
        (read_only(grid()), "it writes total, which is read-only"),
        (np.float32(1), "it writes total, which is read-only"),
        (np.lib.stride_tricks.as_strided(grid(), (3, 4), (0, 4)), "its elements share memory"),
        (np.lib.stride_tricks.as_strided(grid(), (3, 4), (4, 4)), "its elements share memory"),
    ],
)
def test_refuses_writes_that_would_be_wrong(lib, total, message):
    with pytest.raises(RuntimeError, match=message):
        lib.accumulate(total, np.ones(total.shape, np.float32))


def test_an_input_may_overlap_what_is_written(lib):
    x = np.array([1, 2, 3, 4], np.float32)
    lib.accumulate(x[1:], x[:-1])
    assert x.tolist() == [1, 3, 5, 7]


def test_written_arrays_may_interleave_but_not_overlap(lib):
    x = np.arange(8, dtype=np.float32).reshape(2, 4)
    lib.exchange(x[:, :2], x[:, 2:])
    assert x.tolist() == [[2, 3, 0, 1], [6, 7, 4, 5]]
    for a, b in ((x, x), (x[:, :2], x[:, 1:3]), (x[0], x[0, ::-1])):
        with pytest.raises(RuntimeError, match="a and b are both mutated, but they overlap"):
            lib.exchange(a, b)


@pytest.mark.parametrize(
    ("x", "error", "message"),
    [
        (np.ones(2, np.complex64), RuntimeError, r"no CPU kernel for \(x: complex64\)"),
        (np.ones(2), RuntimeError, r"\(x: float64\); there are kernels for \(float32\)"),
        (np.ones(2, object), TypeError, "x: no kernel can take the dtype object"),
        (np.zeros(2, "M8[s]"), TypeError, "x: no kernel can take the dtype datetime64"),
        (np.zeros(2, "V2"), TypeError, "x: no kernel can take the dtype void16"),
        (np.ma.masked_less(grid(), 2), TypeError, "x: a kernel would ignore its mask"),
        ([1.0], TypeError, "x: expected an array, got list"),
        (None, TypeError, "x: expected an array, got NoneType"),
    ],
)
def test_refuses_other_arrays(lib, x, error, message):
    with pytest.raises(error, match=f"arrays::address: .*{message}"):
        lib.address(x)


def test_checks_shapes(portable):
    with pytest.raises(RuntimeError, match=r"examples::matmul: b has 5 rows, but k = 4 \(from a\)"):
        portable.matmul(np.ones((3, 4)), np.ones((5, 6)))


def test_the_backward_is_an_op(portable):
    a, b, grad = np.arange(6.0).reshape(2, 3), np.arange(12.0).reshape(3, 4), np.ones((2, 4))
    grad_a, grad_b = portable.matmul_backward(grad, a, b)
    assert_array_equal(grad_a, grad @ b.T)
    assert_array_equal(grad_b, a.T @ grad)


def test_trims_results(portable):
    boxes = np.array([[0, 0, 1, 1], [0, 0, 1, 1], [2, 2, 3, 3]], float)
    assert portable.nms(boxes, np.array([1.0, 2, 3]), 0.5).tolist() == [2, 1]
    assert portable.nms(boxes[:0], np.ones(0), 0.5).shape == (0,)


def test_other_threads_run_while_a_kernel_does(lib):
    flags = np.zeros(2, np.int64)

    def answer():
        while not flags[0]:
            time.sleep(0.001)
        flags[1] = 1

    thread = threading.Thread(target=answer, daemon=True)
    thread.start()
    lib.handshake(flags)
    assert flags.tolist() == [1, 1]


def test_the_pool_has_the_threads_asked_for_even_after_a_fork(python, built_library):
    code = """
        import os, sys, opwright
        lib = opwright.load(sys.argv[1])
        print(lib.meet(), flush=True)
        if os.fork() == 0:
            print(lib.meet(), flush=True)
            os._exit(0)
        os.wait()
    """
    env = {**os.environ, "OPWRIGHT_NUM_THREADS": "3"}
    assert python(code, built_library("array_test_ops"), env=env).split() == ["3", "3"]
