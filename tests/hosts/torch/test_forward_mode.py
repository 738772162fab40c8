import pytest
import torch
from torch.autograd import forward_ad, gradcheck
from torch.func import grad, hessian, jacfwd, jvp
from torch.testing import assert_close


def test_gradcheck(ops, leaf):
    only = {"check_forward_ad": True, "check_backward_ad": False}
    assert gradcheck(ops.portable.affine, (leaf(2, 3), leaf(3), leaf(3)), **only)
    assert gradcheck(ops.portable.affine, (leaf(2, 3), leaf(3)), **only)
    assert gradcheck(ops.aten_ops.cube, (leaf(3),), check_batched_forward_grad=True, **only)
    assert gradcheck(ops.portable.sine, (leaf(3),), **only)


def test_jacfwd_and_hessian(ops, leaf):
    x = leaf(3)
    assert_close(jacfwd(ops.portable.sine)(x), x.cos().diag())
    assert_close(hessian(lambda t: ops.aten_ops.cube(t).sum())(x), (6 * x).diag())
    assert_close(jacfwd(jacfwd(lambda t: ops.aten_ops.cube(t).sum()))(x), (6 * x).diag())


def test_without_a_rule_it_raises(ops, examples, leaf):
    x = leaf(3)
    with pytest.raises(RuntimeError, match=r"examples::add_constant: forward mode .* no .jvp"):
        jvp(examples.add_constant, (x,), (x,))
    with forward_ad.dual_level(), pytest.raises(RuntimeError, match="aten_ops::bump: forward mode"):
        ops.aten_ops.bump(forward_ad.make_dual(torch.ones(1), torch.ones(1)))


def test_a_tangent_that_the_rule_would_drop_raises(ops, leaf):
    x, y = leaf(3), leaf(3)
    with pytest.raises(RuntimeError, match="portable::product_jvp takes no tangent_y"):
        jvp(ops.portable.product, (x, y), (x, y))
    assert_close(jvp(ops.portable.masked, (x, y), (x, y))[1], x * y)


def test_forward_over_reverse_through_a_saved_only_result_raises(ops, leaf):
    x = leaf()
    with pytest.raises(RuntimeError, match="portable::sine_backward: forward mode"):
        jvp(grad(ops.portable.sine), (x,), (x,))


def test_integer_results_need_no_rule(examples):
    def best(scores):
        return scores[examples.nms(torch.tensor([[0.0, 0, 1, 1]] * 2), scores, 0.5)]

    assert jvp(best, (torch.tensor([1.0, 2]),), (torch.tensor([5.0, 7]),))[1].tolist() == [7]
