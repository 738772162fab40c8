"""No sum loses its terms, and each repeats exactly when PyTorch asks for that."""

import jax.numpy as jnp
import numpy as np
import pytest
import torch


@pytest.fixture
def deterministic():
    torch.use_deterministic_algorithms(True)
    yield
    torch.use_deterministic_algorithms(False)


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16, torch.int32, torch.complex64])
@pytest.mark.parametrize(
    ("edges", "nodes", "features"),
    [(0, 0, 3), (0, 4, 3), (5, 1, 1), (40_001, 7, 3), (40_001, 30_000, 3), (500, 90_000, 2)],
)
@pytest.mark.parametrize("threads", [1, 3])
def test_a_scatter_is_rounded_once(lib, on_threads, dtype, edges, nodes, features, threads):
    source = torch.randint(-9, 99, (edges, features)).to(dtype)
    source = source * (1 + 2j) if dtype.is_complex else source
    index = torch.randint(max(nodes, 1), (edges,))
    exact = torch.complex128 if dtype.is_complex else torch.float64
    expected = torch.zeros(nodes, features, dtype=exact).index_add(0, index, source.to(exact))
    got = on_threads(threads, lambda: lib.scatter_sum(source, index, nodes))
    assert torch.equal(got, expected.to(dtype))


def test_numpy_and_jax_sum_too(lib):
    index = np.zeros((1000, 100), "int32")
    counts = np.ones(2, "float32")
    assert lib.count_into(jnp.array(counts), jnp.array(index)).tolist() == [102_001, 1]
    lib.count_into(counts, index)
    assert counts.tolist() == [102_001, 1]


def test_a_float_takes_more_than_2_to_the_24_terms(lib, on_threads):
    index = torch.zeros(1 << 5, 1 << 20, dtype=torch.int32)
    counts = torch.zeros(1)
    on_threads(1, lambda: lib.count_into(counts, index))
    assert counts.item() == 2**25 + 2 * 2**5


@pytest.mark.parametrize("size", [3, 200_000])
def test_an_inout_keeps_what_it_held(lib, on_threads, size):
    counts = torch.full((size, 2), 7, dtype=torch.float16)
    index = torch.randint(3, (10, 500), dtype=torch.int32)
    expected = 7 + torch.bincount(index.flatten(), minlength=size)
    expected[0] += 20
    on_threads(3, lambda: lib.count_into(counts[:, 0], index))
    assert torch.equal(counts, torch.stack([expected, torch.full_like(expected, 7)], 1).half())


def test_lists_optionals_and_nested_loops(lib, on_threads):
    xs = [torch.ones(n) for n in (0, 3, 200_001)]
    halves, total = on_threads(3, lambda: lib.fold_all(xs))
    assert [half.tolist() for half in halves] == [[0, 0], [2, 1], [100_001, 100_000]]
    assert total == 200_004
    assert lib.fold_all(xs, needs_total=False)[1] is None
    assert on_threads(3, lambda: lib.count_nested(300)) == 90_001


def test_an_error_leaves_later_calls_right(lib, on_threads):
    source, index = torch.ones(100_000, 1), torch.zeros(100_000, dtype=torch.int64)
    with pytest.raises(RuntimeError, match="an index is out of range"):
        on_threads(3, lambda: lib.scatter_sum(source, index - 1, 1))
    assert on_threads(3, lambda: lib.scatter_sum(source, index, 1)) == 100_000


@pytest.mark.usefixtures("deterministic")
def test_in_deterministic_mode_threads_change_no_bit(lib, on_threads):
    x, index = torch.randn(400_000), torch.randint(50, (400_000,))
    for call in (
        lambda: lib.fold_atomically(x),
        lambda: lib.scatter_sum(x[:, None], index, 2_000_000),
    ):
        assert torch.equal(on_threads(3, call), on_threads(1, call))


@pytest.mark.parametrize(("count", "value"), [(1 << 20, 0.1), ((1 << 24) + (1 << 20), 1.0)])
def test_a_long_scan(lib, count, value):
    x = torch.full((count,), value)
    expected = x.cumsum(0)[255::1000, None].expand(-1, 2)
    torch.testing.assert_close(lib.cumulative_sums(x)[255::1000], expected, rtol=1e-5, atol=0)


def test_a_long_row(lib):
    assert lib.sum_of_tenths(1 << 28).item() == pytest.approx(0.1 * (1 << 28), rel=1e-5)


@pytest.mark.parametrize("width", [1, 2])
def test_the_gradient_of_a_long_broadcast(lib, width):
    scale = torch.ones(width, requires_grad=True)
    lib.multiply(torch.full((1 << 23, width), 0.1), scale).sum().backward()
    assert scale.grad.tolist() == pytest.approx([0.1 * (1 << 23)] * width, rel=2e-6)


@pytest.mark.parametrize("shape", [(2, 1), (2, 77), (2, 3000)])
def test_the_terms_of_a_broadcast_gradient_are_not_rounded(lib, shape):
    # In bfloat16, 1.0625 squared rounds to 1.125, so the rounded terms would cancel.
    x, gradient = (torch.tensor([[1.0625], [y]]).bfloat16().expand(shape) for y in (-1.125, 1))
    x, scale = x.clone().requires_grad_(), torch.ones(shape[1]).bfloat16().requires_grad_()
    lib.multiply(x, scale).backward(gradient)
    assert scale.grad.tolist() == [2**-8] * shape[1]
    assert torch.equal(x.grad, gradient)


def test_the_weight_gradient_of_rms_norm_over_many_rows(examples):
    x, weight = torch.ones(1 << 22, 1), torch.ones(1)
    gradient = examples.rms_norm_derived_backward(x, weight, 0.0, torch.full_like(x, 0.1))[1]
    assert gradient.item() == pytest.approx(0.1 * (1 << 22), rel=1e-5)


@pytest.mark.parametrize("level", [0, -1e9, 1e4, 1e6])
def test_cross_entropy_does_not_mind_the_level_of_its_logits(examples, level):
    logits = torch.full((1, 4), float(level), requires_grad=True)
    examples.cross_entropy(logits, torch.tensor([0])).backward()
    torch.testing.assert_close(logits.grad, torch.tensor([[-0.75, 0.25, 0.25, 0.25]]))
