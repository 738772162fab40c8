import jax
import jax.numpy as jnp
import numpy as np
import pytest
import torch
from signatures import runners
from signatures.runners import assert_all_close


def ragged(**options):
    return [torch.randn(shape, **options) for shape in [(3, 5), (), (4097,), (2, 1, 2)]]


def test_lists_go_in_and_come_out(lib, run):
    xs, rows, by = ragged(), [torch.randn(2, 3), torch.randn(5, 3)], torch.randn(3)

    def function(xs, rows, by):
        return lib.squared_norms(xs), lib.scale_rows(rows, by), lib.scale_rows(rows[:1], by)

    expected = [torch.stack([(x * x).sum() for x in xs]), [r * by for r in rows], rows[0] * by]
    assert_all_close(run(function, xs, rows, by), expected)


@pytest.mark.parametrize("runner", [r for r in runners.ALL if r is not runners.dlpack])
def test_a_list_is_mutated(lib, runner):
    params, grads = ragged(), ragged()
    expected = [p - 0.5 * g for p, g in zip(params, grads, strict=True)]

    def function(params, grads):
        params = [p * 1 if p.ndim else p[None] * 1 for p in params]
        # JAX returns the new values.
        return lib.descend(params, [g if g.ndim else g[None] for g in grads], 0.5) or params

    expected[1] = expected[1][None]
    assert_all_close(runner(lib, function, (params, grads)), expected)


@pytest.mark.filterwarnings("ignore:.*cannot take params")
@pytest.mark.parametrize("wrap", [lambda x: x, torch.Tensor.numpy], ids=["torch", "numpy"])
def test_items_may_be_strided_empty_and_overlap_what_is_written(lib, wrap):
    base = torch.arange(12.0).view(3, 4)
    before = base.clone()
    params, grads = [base[:, 0], base[:0], base[:, 1]], [base[:, 1], base[:0], base[:, 0]]
    lib.descend([*map(wrap, params)], [*map(wrap, grads)], 2.0)
    assert torch.equal(base[:, :2], before[:, :2] - 2 * before[:, [1, 0]])
    assert torch.equal(base[:, 2:], before[:, 2:])


def test_empty_lists(lib):
    assert lib.descend([], [], 1.0) is None
    for by in (torch.ones(2), np.ones(2), jnp.ones(2)):
        assert lib.scale_rows([], by) == []


@pytest.mark.parametrize("ones", [torch.ones, lambda *s: np.ones(s, np.float32)])
def test_a_list_that_does_not_fit_is_refused(lib, ones):
    x = ones(4)
    cases = {
        "params has 2 tensors and grads has 1": ([ones(1), ones(1)], [x]),
        r"grads\[1\] has ... = \[4\], but ... = \[3\] \(from params\[1\]\)": (
            [ones(4), ones(3)],
            [x, x],
        ),
        r"params\[0\] is float32 and params\[1\] is bool": ([ones(4), x > 0], [x, x]),
        r"params\[0\] and params\[2\] are both mutated": (
            [x[2:], ones(1), x[:3]],
            [ones(2), ones(1), ones(3)],
        ),
    }
    for message, lists in cases.items():
        with pytest.raises(RuntimeError, match=message):
            lib.descend(*lists, 1.0)
    with pytest.raises(RuntimeError, match=r"xs\[1\] has 5 columns, but n = 4 \(from by\)"):
        lib.scale_rows([ones(1, 4), ones(1, 5)], x)
    with pytest.raises((TypeError, RuntimeError), match="[Ll]ist"):
        lib.scale_rows(ones(1, 4), x)


def test_derivatives(lib):
    xs = [torch.randn(n, 3, dtype=torch.float64, requires_grad=True) for n in (2, 1)]
    by = torch.randn(3, dtype=torch.float64)
    assert torch.autograd.gradcheck(lambda *xs: lib.squared_norms(xs), xs)
    assert torch.autograd.gradcheck(
        lambda *xs: tuple(lib.scale_rows(xs, by)), xs, check_forward_ad=True
    )
    a, b, by = jnp.ones((2, 3)), jnp.ones((1, 3)), jnp.arange(3.0)
    grad = jax.grad(lambda b: lib.squared_norms([a, lib.scale_rows([a, b], by)[1]])[1])(b)
    assert grad.tolist() == [[0, 2, 8]]
    tangents = jax.jvp(lambda b: lib.scale_rows([a, b], by), [b], [b])[1]
    assert [t.tolist() for t in tangents] == [[[0] * 3] * 2, [[0, 1, 2]]]


def test_a_node_from_before_its_op_gained_an_input_is_refused(lib):
    model = runners.to_onnx(lib, lambda xs: lib.squared_norms(xs), (ragged(),))
    (mark,) = model.graph.node[0].attribute
    mark.i += 1
    with pytest.raises(Exception, match="1 inputs before its lists, but the op now has 0"):
        runners.session_of(lib, model)
