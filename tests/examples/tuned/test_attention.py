from functools import partial

import pytest
import torch
from examples.tuned.compare import (
    LAYOUTS,
    assert_as_accurate,
    assert_within_twice_pytorchs_error,
    with_gradients,
)

# (queries, keys, depth, value depth): around the edges of vectors, panels and blocks.
SIZES = [
    (1, 7, 3, 3),
    (1, 1500, 64, 64),
    (3, 200, 17, 17),
    (5, 9, 1, 1),
    (17, 33, 20, 7),
    (64, 96, 32, 32),
    (65, 97, 80, 80),
    (130, 50, 16, 48),
    (300, 300, 64, 64),
    (70, 700, 128, 128),
]

both_masks = pytest.mark.parametrize("causal", [False, True], ids=["full", "causal"])
few_and_many = pytest.mark.parametrize("queries", [1, 3, 100])


def sdpa(q, k, v, causal=False, scale=None):
    return torch.nn.functional.scaled_dot_product_attention(q, k, v, is_causal=causal, scale=scale)


def operands(n, m, d, e, dtype=torch.float32, heads=None):
    """q, k, v and a gradient, by default with enough heads for errors to be no matter of luck."""
    heads = -(-1000 // (min(n, m) * min(d, e))) if heads is None else heads
    return [torch.randn(1, heads, *shape).to(dtype) for shape in [(n, d), (m, d), (m, e), (n, e)]]


def assert_close(actual, expected, dtype=torch.float32):
    tolerance = max(2e-5, 4 * torch.finfo(dtype).eps)
    torch.testing.assert_close(actual, expected, rtol=tolerance, atol=tolerance, equal_nan=True)


def assert_same(op, other, tensors, **options):
    *inputs, grad = tensors
    results, expected = (with_gradients(partial(f, **options), inputs, grad) for f in (op, other))
    assert_close(results, expected, grad.dtype)


@both_masks
@pytest.mark.parametrize("sizes", SIZES, ids=str)
def test_accuracy(tuned, dtype, sizes, causal):
    *inputs, grad = operands(*sizes, dtype)
    assert_as_accurate(
        partial(tuned.attention, causal=causal), partial(sdpa, causal=causal), inputs, grad
    )


@few_and_many
@pytest.mark.parametrize("scale", [-0.7, 0.0, 3.0, 30.0])
def test_scales_and_large_logits(tuned, dtype, queries, scale):
    *inputs, grad = operands(queries, 100, 16, 16, dtype, heads=500 // queries)
    assert_as_accurate(
        partial(tuned.attention, scale=scale), partial(sdpa, scale=scale), inputs, grad
    )


@few_and_many
@both_masks
def test_huge_logits_pick_one_key(tuned, queries, causal):
    q, k, v, grad = operands(queries, 150, 24, 24, heads=2)
    out, _, _, grad_v = with_gradients(
        partial(tuned.attention, causal=causal, scale=1e20), [q, k, v], grad
    )
    scores = q.double() @ k.double().mT
    if causal:
        scores.masked_fill_(torch.ones_like(scores).triu(1).bool(), -torch.inf)
    picks = (scores == scores.amax(-1, keepdim=True)).float()
    assert torch.equal(out, picks @ v)
    assert_close(grad_v, picks.mT @ grad)


@few_and_many
def test_keys_with_a_score_of_minus_infinity_are_ignored(tuned, dtype, queries):
    q, k, v, _ = operands(queries, 250, 8, 8, dtype, heads=200 // queries)
    q[..., 0] = 1
    k[..., :200, 0] = -torch.inf
    exact = sdpa(q.double(), k[..., 200:, :].double(), v[..., 200:, :].double())
    assert_within_twice_pytorchs_error([tuned.attention(q, k, v)], [sdpa(q, k, v)], [exact])
    k[..., 0] = -torch.inf
    assert torch.equal(tuned.attention(q, k, v), torch.zeros_like(q))


@few_and_many
@pytest.mark.parametrize("value", [torch.inf, -torch.inf, torch.nan])
@pytest.mark.parametrize("position", range(3), ids=["q", "k", "v"])
def test_infinities_and_nan_spread_as_in_float64(tuned, dtype, queries, position, value):
    inputs = operands(queries, 110, 8, 8, dtype, heads=2)[:3]
    inputs[position][0, 0, -1, 2] = value
    q, k, v = (x.double() for x in inputs)
    exact = (q @ k.mT).softmax(-1) @ v
    assert_close(tuned.attention(*inputs, scale=1.0), exact.to(dtype), dtype)


@pytest.mark.parametrize(("queries", "row"), [(3, 1), (100, 5), (100, 70)])
@pytest.mark.parametrize("value", [torch.inf, torch.nan])
@pytest.mark.parametrize("position", range(4), ids=["q", "k", "v", "grad"])
def test_the_causal_mask_hides_infinities_and_nan(tuned, plain, queries, row, position, value):
    tensors = operands(queries, 110, 4, 4, heads=1)
    tensors[position][0, 0, row, 2] = value
    assert_same(tuned.attention, plain.attention, tensors, causal=True)
    assert tuned.attention(*tensors[:3], causal=True)[..., :row, :].isfinite().all()


@both_masks
@pytest.mark.parametrize("empty", range(5), ids=["heads", "queries", "keys", "depth", "values"])
def test_empty(tuned, plain, dtype, empty, causal):
    sizes = [2, 7, 6, 5, 4]
    sizes[empty] = 0
    tensors = operands(*sizes[1:], dtype, heads=sizes[0])
    assert_same(tuned.attention, plain.attention, tensors, causal=causal)


@few_and_many
@pytest.mark.parametrize("layout", LAYOUTS)
def test_strides(tuned, dtype, queries, layout):
    *inputs, grad = map(LAYOUTS[layout], operands(queries, 101, 16, 22, dtype, heads=2))
    results = with_gradients(tuned.attention, inputs, grad)
    expected = with_gradients(tuned.attention, [x.contiguous() for x in inputs], grad.contiguous())
    torch.testing.assert_close(results, expected, rtol=0, atol=0)


@both_masks
@pytest.mark.parametrize("heads", [1, 2, 5])
def test_thread_counts(tuned, threads, heads, causal):
    assert_same(tuned.attention, sdpa, operands(270, 250, 16, 16, heads=heads), causal=causal)


@both_masks
def test_either_backward_fits_either_forward(tuned, plain, dtype, causal):
    q, k, v, grad = operands(70, 100, 12, 10, dtype, heads=1)
    forwards = [ops._attention(q, k, v, causal) for ops in (plain, tuned)]
    assert_close(*forwards, dtype)
    expected, *others = (
        ops.attention_backward(grad, q, k, v, out, lse, causal, None)
        for ops in (plain, tuned)
        for out, lse in forwards
    )
    for grads in others:
        assert_close(grads, expected, dtype)


@pytest.mark.parametrize(
    ("positions", "group", "past"), [(1, 3, 200), (50, 3, 0), (70, 2, 131), (9, 8, 95), (5, 1, 2)]
)
@pytest.mark.parametrize("dtype", [torch.float32, torch.float64], ids=["tuned", "plain"])
def test_groups_of_queries_behind_a_cache(tuned, dtype, positions, group, past):
    def reference(q, k, v):
        visible = torch.arange(k.size(2)) <= past + torch.arange(q.size(2))[:, None] // group
        return torch.nn.functional.scaled_dot_product_attention(q, k, v, visible)

    op = partial(tuned.attention, causal=True, group=group, past=past)
    # A cache may have room for more keys, and what that holds must not matter.
    tensors = operands(positions * group, past + positions + 7, 20, 12, dtype, heads=2)
    assert_same(op, reference, tensors)
    q, k, v, _ = tensors
    expected = op(q, k, v)
    k[:, :, past + positions - 1 :] = v[:, :, past + positions - 1 :] = torch.nan
    assert_close(op(q, k, v)[:, :, :-group], expected[:, :, :-group])


def test_groups_must_be_whole(tuned):
    q = torch.ones(5, 2)
    for options, message in [
        ({"group": 2}, "whole groups"),
        ({"group": 0}, "at least one"),
        ({"past": -1}, "negative"),
    ]:
        with pytest.raises(RuntimeError, match=message):
            tuned.attention(q, q, q, **options)
