"""Arithmetic in shape text, conditions, broadcasting and layouts."""

import itertools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import torch
from signatures import runners
from signatures.runners import Model, assert_all_close
from torch.export import Dim


def test_arithmetic_and_conditions(lib, run):
    x, y, q, k = torch.randn(3, 8), torch.randn(6), torch.randn(2, 6, 5), torch.randn(2, 2, 5)

    def function(x, y, q, k):
        return lib.gated(x), lib.pair_sums(y), lib.share_heads(q, k)

    expected = [x[:, :4] * x[:, 4:], y.view(3, 2).sum(1), q * k.repeat_interleave(3, 1)]
    assert_all_close(run(function, x, y, q, k), expected)


@pytest.mark.parametrize(
    ("name", "shapes", "message"),
    [
        ("gated", [(3, 7)], r"2\*d = 7 \(from gate_up\), which no whole size gives"),
        ("pair_sums", [(0,)], r"n\+1 = 0 \(from x\), which no whole size gives"),
        ("pair_sums", [(5,)], r"\(n\+1\)/2 must be whole, but 5 does not divide by 2"),
        ("share_heads", [(9, 2), (4, 2)], r"must divide by kv_heads \(heads = 9, kv_heads = 4\)"),
        ("share_heads", [(9, 2), (0, 2)], "there must be a key"),
        ("masked", [(3, 4), (2, 4)], r"mask has 2 rows, which does not broadcast to m = 3"),
        ("masked", [(1, 4), (2, 4)], r"mask has 2 rows, which does not broadcast to m = 1"),
        ("masked", [(3, 4), (2, 3, 4)], r"mask has ... = \[2\], which does not broadcast to"),
        ("outer_sum", [(2, 3), (4, 1)], r"b has 4 rows, which does not broadcast to m = 2"),
        ("outer_sum", [(1, 2, 3), ()], "a has rank 3, but needs rank 2 or less"),
    ],
)
def test_sizes_that_do_not_fit_are_named(lib, name, shapes, message):
    for make in (torch.ones, lambda s: torch.ones(s, device="meta"), jnp.ones):
        with pytest.raises(RuntimeError, match=message):
            getattr(lib, name)(*map(make, shapes))


def test_a_condition_holds_for_symbolic_sizes(lib):
    inputs = (torch.randn(2, 6, 5), torch.randn(2, 3, 5))
    dynamic = ({1: Dim.DYNAMIC}, {1: Dim.DYNAMIC})
    program = torch.export.export(Model(lib.share_heads), inputs, dynamic_shapes=(dynamic,))
    assert program.module()(torch.randn(2, 8, 5), torch.randn(2, 4, 5)).shape == (2, 8, 5)
    with pytest.raises((AssertionError, RuntimeError), match="%|Mod"):
        program.module()(torch.randn(2, 9, 5), torch.randn(2, 4, 5))


def test_one_graph_serves_every_size(lib):
    graphs = []

    def backend(graph, inputs):
        graphs.append(graph)
        return graph

    function = torch.compile(lambda x: lib.gated(x), backend=backend, dynamic=True, fullgraph=True)
    assert [function(torch.ones(3, n)).shape for n in (8, 14)] == [(3, 4), (3, 7)]
    assert len(graphs) == 1


def test_broadcasting(lib, run):
    x = torch.randn(2, 3, 4, 5)
    # With (2, 1, ...) and (3, ...), no one stride steps through `...`.
    masks = [torch.randn(s) for s in [(), (5,), (4, 1), (2, 1, 1, 5), (3, 4, 5), (2, 3, 4, 5)]]
    a, b = torch.randn(3, 1), torch.randn(4)

    def function(x, masks, a, b):
        return [lib.masked(x, mask) for mask in masks], lib.outer_sum(a, b), lib.outer_sum(b, b)

    assert_all_close(run(function, x, masks, a, b), [[x * m for m in masks], a + b, (b + b)[None]])


def test_every_way_to_broadcast_and_to_batch(lib):
    for sizes in [(2, 3, 4), (2, 0, 4)]:
        x = torch.randn(5, *sizes, dtype=torch.float64)
        shapes = {s[n:] for s in itertools.product(*((1, d) for d in sizes)) for n in range(4)}
        for shape, axes in itertools.product(sorted(shapes), [(0, 0), (0, None), (None, 0)]):
            pair = x, torch.randn(5, *shape, dtype=torch.float64)
            inputs = [t if axis == 0 else t[0] for t, axis in zip(pair, axes, strict=True)]
            expected = torch.vmap(torch.mul, axes)(*inputs)
            torch.testing.assert_close(torch.vmap(lib.masked, axes)(*inputs), expected)


def test_the_gradient_of_a_broadcast_input_is_summed(lib):
    x, mask = (torch.randn(s, dtype=torch.float64, requires_grad=True) for s in [(2, 3, 4), (3, 1)])
    assert torch.autograd.gradcheck(lib.masked, (x, mask))
    x, mask = jnp.arange(24.0).reshape(2, 3, 4), jnp.ones((3, 1))
    grad = jax.grad(lambda mask: lib.masked(x, mask).sum())(mask)
    np.testing.assert_allclose(grad, x.sum((0, 2))[:, None])


def test_a_strided_out_has_right_values(lib, run):
    x = torch.randn(2, 3, 4, 6).contiguous(memory_format=torch.channels_last)
    assert_all_close(run(lambda x: lib.halve_width(x), x), [x[..., ::2] + x[..., 1::2]])


@pytest.mark.parametrize("runner", [runners.eager, runners.compiled])
def test_channels_last_survives(lib, runner):
    x = torch.randn(2, 3, 4, 6)
    for layout in (torch.channels_last, torch.contiguous_format):
        given = x.contiguous(memory_format=layout)
        (out,) = runner(lib, lambda x: lib.halve_width(x), (given,))
        assert out.is_contiguous(memory_format=layout)
        assert lib.halve_width(given.to("meta")).stride() == out.stride()
        assert lib.halve_width(given.numpy()).strides == out.numpy().strides
