import pytest
import torch
from torch.func import grad, vmap
from torch.testing import assert_close

pytestmark = pytest.mark.filterwarnings("error::UserWarning", "ignore:.*copies all its")


def test_independent_slices_take_one_call_also_nested(ops):
    op, x, shared = ops.portable.call_number, torch.zeros(2, 3, 4), torch.zeros(4)
    assert vmap(op, (1, None))(x, shared).unique().numel() == 1
    assert vmap(vmap(op, (0, None)), (0, None))(x, shared).unique().numel() == 1


def test_a_batched_argument_without_the_ellipsis_loops(ops):
    assert (
        vmap(ops.portable.call_number)(torch.zeros(3, 4), torch.zeros(3, 4)).unique().numel() == 3
    )


@pytest.mark.parametrize("in_dims", [(0, 0), (2, 1), (None, 0), (1, None)])
def test_any_batch_dimension(examples, in_dims):
    a, b = (torch.randn((3, 3) if d is None else (3, 3, 3)) for d in in_dims)
    for op in (examples.matmul, examples.matmul_aten):
        assert_close(vmap(op, in_dims)(a, b), vmap(torch.matmul, in_dims)(a, b))


def test_the_batch_never_passes_for_a_missing_dimension(examples):
    with pytest.raises(RuntimeError, match="a has rank 1, but needs rank 2 or more"):
        vmap(examples.matmul)(torch.zeros(3, 3), torch.zeros(3, 3))


def test_per_sample_gradients_of_a_shared_weight_are_not_summed(ops):
    x, w = torch.randn(5, 2, 3), torch.randn(3)
    got = vmap(grad(lambda w, x: ops.portable.affine(x, w).sum()), (None, 0))(w, x)
    assert_close(got, x.sum(1))


def test_grad_of_vmap_with_a_saved_only_result(ops, leaf):
    x = leaf(2, 3)
    assert_close(grad(lambda t: vmap(ops.portable.sine)(t).sum())(x), x.cos())
    assert_close(vmap(grad(lambda t: ops.portable.sine(t).sum()))(x), x.cos())


def test_tensors_of_an_outer_vmap_inside_grad_and_an_inner_vmap(examples):
    def nest(add):
        def outer(a, b):
            def loss(w):
                return vmap(lambda c: (add(a, a) + add(a, w)) * w * c)(torch.arange(4.0)).sum()

            return grad(loss)(b)

        return vmap(outer)(torch.arange(6.0).view(2, 3), torch.arange(6.0).view(2, 3) - 2)

    assert_close(nest(examples.add), nest(torch.add))


def test_a_rule_takes_one_call_and_other_ops_loop(ops):
    x = torch.randn(4, 3)
    for op, calls in [(ops.aten_ops.row_sums_with_rule, 1), (ops.aten_ops.row_sums, 3)]:
        before = ops.aten_ops.tick_count()
        assert_close(vmap(op, 1)(x), x.sum(0))
        assert ops.aten_ops.tick_count() - before == calls


def test_a_loop_over_lists_and_several_results(ops):
    a, b, w = torch.randn(3, 2), torch.randn(4), torch.randn(3)
    got = vmap(lambda a, w: ops.aten_ops.weigh([a, b], w))(a, w)
    assert_close(got, [a * w[:, None], b * w[:, None]])
    assert_close(vmap(ops.aten_ops.sin_cos)(a), (a.sin(), a.cos()))


def test_an_empty_batch(ops, examples):
    assert vmap(ops.aten_ops.row_sums)(torch.zeros(0, 2, 3)).shape == (0, 2)
    assert vmap(examples.add_constant)(torch.zeros(0, 2)).shape == (0, 2)


def test_mutation(ops):
    total = torch.zeros(2, 3)
    vmap(lambda t, x: (ops.portable.accumulate(t, x), t)[1], (1, None))(
        total, torch.tensor([1.0, 2])
    )
    vmap(ops.aten_ops.bump)(total)
    assert total.tolist() == [[2] * 3, [3] * 3]
    with pytest.raises(RuntimeError, match="the mutated argument total must be batched too"):
        vmap(lambda x: ops.portable.accumulate(torch.zeros(3), x))(total)


def test_a_scalar_result_cannot_be_batched(ops):
    with pytest.raises(RuntimeError, match="aten_ops::count_positive: vmap cannot batch out"):
        vmap(ops.aten_ops.count_positive)(torch.zeros(2, 2))


def test_a_random_op_is_refused(ops):
    x = torch.zeros(2)
    with pytest.raises(RuntimeError, match="schemas::noise: it is random"):
        vmap(lambda y: y + ops.schemas.noise(x), randomness="different")(x)
    with pytest.raises(RuntimeError, match="suspect::draw: it is random"):
        vmap(lambda y: y + ops.suspect.draw(x), randomness="different")(x)


def test_a_composite_op_follows_randomness_with_no_batched_tensor(ops):
    x = torch.zeros(8)
    draw = vmap(lambda y: y + ops.aten_ops.jitter(x), randomness="different")
    assert not torch.equal(*draw(torch.zeros(2)))


@pytest.mark.parametrize("strategy", ["reverse-mode", "forward-mode"])
def test_a_vectorized_jacobian(ops, leaf, strategy):
    """It uses PyTorch's older vmap."""
    jacobian = torch.autograd.functional.jacobian
    for op, inputs in [
        (ops.portable.times, (leaf(2, 3), leaf(3))),
        (ops.portable.affine, (leaf(2, 3), leaf(3), leaf(3))),
        (ops.portable.sine, (leaf(3),)),
    ]:
        got = jacobian(op, inputs, vectorize=True, strategy=strategy)
        assert_close(got, jacobian(op, inputs))


def test_batched_gradients_of_lists_and_of_gradients(ops, leaf):
    def weigh(a, b, weight):
        return tuple(ops.aten_ops.weigh([a, b], weight))

    def total(x):
        return ops.portable.exponential(x).sum()

    x = leaf(3)
    torch.autograd.gradcheck(weigh, (x, leaf(3), leaf()), check_batched_grad=True)
    assert_close(torch.autograd.functional.hessian(total, x, vectorize=True), x.exp().diag())


@pytest.mark.filterwarnings("ignore:Please use")
def test_the_older_vmap_nests(ops, leaf):
    from torch._vmap_internals import vmap as older

    a, b = leaf(2, 4), leaf(3, 4)
    got = older(lambda a: older(lambda b: ops.portable.times(a, b))(b))(a)
    assert_close(got, a[:, None] * b)
