import pytest
import torch
from examples.tuned.compare import LAYOUTS, assert_as_accurate, with_gradients

# (m, k, n): around the edges of tiles, panels and blocks, and thin enough for each method.
SIZES = [
    (1, 1, 1),
    (1, 2100, 1),
    (7, 3, 5),
    (13, 17, 19),
    (48, 256, 64),
    (49, 257, 65),
    (128, 256, 512),
    (771, 35, 263),
    (1, 531, 1040),
    (4, 70, 37),
    (150, 1100, 3),
    (5, 5000, 5),
]


def operands(m, k, n, dtype=torch.float32, batches=None):
    """a, b and a gradient, by default in enough batches for errors to be no matter of luck."""
    batches = batches or -(-500 // min(m * k, k * n, m * n))
    return [torch.randn(batches, *shape).to(dtype) for shape in [(m, k), (k, n), (m, n)]]


def whole_operands(*sizes, **options):
    """Their products are exact, in whatever order they are summed."""
    return [x.mul(2).round() for x in operands(*sizes, **options)]


def assert_exact(op, a, b, grad):
    exact = with_gradients(torch.matmul, [a.double(), b.double()], grad.double())
    results = with_gradients(op, [a, b], grad)
    expected = [x.to(a.dtype) for x in exact]
    torch.testing.assert_close(results, expected, rtol=0, atol=0, equal_nan=True)


@pytest.mark.parametrize("sizes", SIZES, ids=str)
def test_accuracy(tuned, dtype, sizes):
    a, b, grad = operands(*sizes, dtype)
    assert_as_accurate(tuned.matmul, torch.matmul, [a, b], grad)


def test_every_shape_of_tile(tuned):
    for m in range(1, 14):
        for n in range(1, 82, 4):
            assert_exact(tuned.matmul, *whole_operands(m, 6, n, batches=2))


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("sizes", [(53, 261, 70), (2, 40, 64), (30, 40, 2)], ids=str)
def test_strides(tuned, dtype, layout, sizes):
    tensors = whole_operands(*sizes, dtype=dtype, batches=2)
    assert_exact(tuned.matmul, *map(LAYOUTS[layout], tensors))


@pytest.mark.parametrize("sizes", [(200, 70, 300), (1, 300, 1500), (1700, 300, 2)], ids=str)
def test_thread_counts(tuned, threads, sizes):
    assert_exact(tuned.matmul, *whole_operands(*sizes, batches=1))


@pytest.mark.parametrize("sizes", [(0, 3, 4, 5), (2, 0, 4, 5), (2, 3, 0, 5), (2, 3, 4, 0)], ids=str)
def test_empty(tuned, dtype, sizes):
    batches, m, k, n = sizes
    shapes = [(m, k), (k, n), (m, n)]
    assert_exact(tuned.matmul, *(torch.ones(batches, *s, dtype=dtype) for s in shapes))


@pytest.mark.parametrize("sizes", [(9, 300, 21), (3, 300, 21), (21, 300, 3)], ids=str)
def test_infinities_and_nan_reach_only_their_rows_and_columns(tuned, dtype, sizes):
    a, b, grad = whole_operands(*sizes, dtype=dtype, batches=2)
    a[0, 1, 0], a[1, -1, -1] = torch.inf, torch.nan
    b[0, -1, -1], b[1, 5, 0] = -torch.inf, torch.inf
    assert_exact(tuned.matmul, a, b, grad)


def test_agrees_with_the_plain_kernel(tuned, plain, dtype):
    a, b, grad = operands(23, 45, 67, dtype, batches=2)
    results, expected = (with_gradients(ops.matmul, [a, b], grad) for ops in (tuned, plain))
    torch.testing.assert_close(results, expected, rtol=2 * torch.finfo(dtype).eps, atol=2e-5)


def test_is_not_the_plain_kernel(tuned, plain):
    # Adding ones to 2^24 changes nothing, so only a sum in blocks can see them.
    a = torch.ones(8, 1000)
    a[:, 0] = 2**24
    assert (plain.matmul(a, torch.ones(1000, 8)) == 2**24).all()
    assert (tuned.matmul(a, torch.ones(1000, 8)) > 2**24).all()
