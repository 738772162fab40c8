"""Rows of every length, and the examples that are built on them."""

import pytest
import torch
from torch.nn import functional

INF = float("inf")
LENGTHS = [1, 7, 8, 31, 32, 33, 47, 64, 109, 16_385, 70_001, 1_100_003]


@pytest.mark.parametrize("length", LENGTHS)
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16, torch.int32])
def test_sum_max_min_and_a_start_that_counts_once(lib, length, dtype):
    x = (100 * torch.rand(3, length) + 1).to(dtype)
    exact = x.double()
    expected = torch.stack([exact.sum(1), exact.amax(1), exact.amin(1), exact.sum(1) + 10], 1)
    torch.testing.assert_close(lib.extremes(x).double(), expected, rtol=1e-6, atol=0)


def test_no_elements_and_no_rows(lib):
    assert lib.extremes(torch.ones(0)).tolist() == [0, -INF, INF, 10]
    assert lib.extremes(torch.ones(0, dtype=torch.int32)).tolist() == [0, -(2**31), 2**31 - 1, 10]
    assert lib.extremes(torch.ones(0, 5)).shape == (0, 4)


def test_a_nan_anywhere_reaches_the_result(lib):
    assert lib.extremes(torch.ones(109, 109).fill_diagonal_(float("nan"))).isnan().all()


@pytest.mark.parametrize("length", LENGTHS)
def test_a_struct_is_reduced(lib, length):
    x = torch.randint(50, (3, length)).float()
    assert torch.equal(lib.argmax(x), x.argmax(1))


@pytest.mark.parametrize("length", [0, 1, 33, 109])
def test_a_scan_keeps_the_order(lib, length):
    x = torch.randn(3, length, dtype=torch.float64)
    expected, state = torch.empty_like(x), 1
    for j in range(length):
        expected[:, j] = state = 0.5 * state + x[:, j]
    torch.testing.assert_close(lib.scans(x), (x.cumsum(1), expected, x.sum(1)))


@pytest.mark.parametrize("shape", [(1, 300_001), (2, 70_001), (5000, 9)])
@pytest.mark.parametrize("length", [0, 1, 10**9])
def test_threads_and_hints_change_no_sum(lib, on_threads, shape, length):
    x = torch.randn(shape)
    alone = on_threads(1, lambda: lib.centre(x))
    torch.testing.assert_close(alone, x - x.mean(1, keepdim=True))
    assert torch.equal(on_threads(3, lambda: lib.centre(x, length)), alone)


@pytest.mark.parametrize("shape", [(1, 300_001), (40, 5000)])
def test_a_loop_sees_earlier_ones_and_once_runs_once(lib, on_threads, shape):
    x, calls = torch.randn(shape), torch.zeros(shape[0], dtype=torch.int64)
    expected = (x - x[:, :1]).flip(1) + 1
    assert torch.equal(on_threads(3, lambda: lib.mirror(x, calls)), expected)
    assert (calls == 1).all()


@pytest.mark.parametrize("shape", [(1, 300_001), (40, 5000)])
def test_an_exception_reaches_the_caller(lib, on_threads, shape):
    x = torch.ones(shape)
    x[-1, -1] = 0
    with pytest.raises(RuntimeError, match="all_positive: an element is not positive"):
        on_threads(3, lambda: lib.all_positive(x))


EXAMPLES = {
    "swiglu": (lambda x, y: functional.silu(x) * y, lambda x: [torch.randn_like(x)]),
    "rms_norm": (lambda x, w: functional.rms_norm(x, w.shape, w, 1e-6), lambda x: [x[0, 0] + 1]),
    "add_rms_norm": (
        lambda x, y, w: torch.stack((functional.rms_norm(x + y, w.shape, w, 1e-6), x + y)),
        lambda x: [x + 1, x[0, 0]],
    ),
    "layer_norm": (
        lambda x, w, b: functional.layer_norm(x, w.shape, w, b),
        lambda x: [x[0, 0] + 1, x[0, 1]],
    ),
    "softmax": (lambda x: x.softmax(-1), lambda x: []),
    "cross_entropy": (
        lambda x, t: functional.cross_entropy(x.movedim(-1, 1), t, reduction="none"),
        lambda x: [torch.randint(x.shape[-1], x.shape[:-1]).index_fill(1, torch.tensor(0), -100)],
    ),
}


@pytest.mark.parametrize("name", EXAMPLES)
@pytest.mark.parametrize("shape", [(1, 2, 1), (7, 5, 109), (1, 2, 70_001)])
@pytest.mark.parametrize("dtype", [torch.float64, torch.float32, torch.float16, torch.bfloat16])
def test_an_example_agrees_with_pytorch(examples, name, shape, dtype):
    reference, further = EXAMPLES[name]
    x = (3 * torch.randn(shape)).to(dtype)
    inputs = [x, *further(x)]

    def run(function, dtype):
        given = [
            t.to(dtype).clone().requires_grad_() if t.is_floating_point() else t for t in inputs
        ]
        result = function(*given)
        result = torch.stack(result) if isinstance(result, tuple) else result
        weights = torch.arange(result.numel()).remainder(3).view(result.shape).to(dtype)
        return result, *torch.autograd.grad(result, [t for t in given if t.requires_grad], weights)

    tolerance = max(16 * torch.finfo(dtype).eps, 1e-13)
    for got, exact in zip(
        run(getattr(examples, name), dtype), run(reference, torch.float64), strict=True
    ):
        scale = exact.abs().max().item() + 1
        torch.testing.assert_close(got.double(), exact, rtol=tolerance, atol=tolerance * scale)


def test_masked_logits_and_wrong_targets(examples):
    logits = torch.tensor([[-INF, 0, 0], [1e4, -1e4, 0]])
    assert examples.softmax(logits).tolist() == [[0, 0.5, 0.5], [1, 0, 0]]
    assert examples.cross_entropy(logits, torch.tensor([0, 1])).tolist() == [INF, 2e4]
    for target in (-1, 3):
        with pytest.raises(RuntimeError, match="a target is not one of the classes"):
            examples.cross_entropy(logits, torch.tensor([0, target]))
