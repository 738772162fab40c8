import gc
import weakref

import pytest
import torch
from torch.autograd import grad, gradcheck, gradgradcheck
from torch.func import jacrev, vjp
from torch.testing import assert_close
from torch.utils.checkpoint import checkpoint


def saved_by(call):
    saved = []
    with torch.autograd.graph.saved_tensors_hooks(lambda t: saved.append(t) or t, lambda t: t):
        call()
    return saved


def test_gradcheck_with_optional_inputs(ops, leaf):
    assert gradcheck(ops.portable.affine, (leaf(2, 3), leaf(3), leaf(3)), check_batched_grad=True)
    assert gradcheck(ops.portable.affine, (leaf(2, 3), leaf(3)))


def test_gradcheck_with_lists(ops, leaf):
    assert gradcheck(
        lambda a, b, w: tuple(ops.aten_ops.weigh([a, b], w)), (leaf(2), leaf(3), leaf())
    )


def test_gradcheck_with_several_results(ops, leaf):
    assert gradcheck(lambda x: ops.portable.summary(x)[:2], (leaf(4),))


def test_unused_gradients_are_zeros_or_none(ops, leaf):
    x = leaf(3)
    sin, cos = ops.aten_ops.sin_cos(x)
    assert_close(grad(cos.sum(), x, retain_graph=True)[0], -x.sin())
    assert_close(grad(sin.sum(), x)[0], 2 * x.cos())


def test_non_differentiable_results_and_arguments(ops, leaf):
    _, _, peak, index = ops.portable.summary(leaf(3))
    assert not peak.requires_grad
    assert not index.requires_grad
    x, y = leaf(2), leaf(2)
    ops.portable.masked(x, y).sum().backward()
    assert_close(x.grad, y)
    assert y.grad is None
    assert not ops.portable.masked(x.detach(), y).requires_grad


def test_only_what_the_backward_names_is_saved(ops, examples, leaf):
    x, y = leaf(3), leaf(3)
    assert saved_by(lambda: examples.add(x, y)) == []
    assert saved_by(lambda: ops.portable.summary(x)) == []
    (only,) = saved_by(lambda: ops.portable.product(x, y))
    assert only is y


def test_saved_tensor_hooks_supply_the_backward(ops, leaf):
    x, y = leaf(3), leaf(3)
    with torch.autograd.graph.saved_tensors_hooks(
        torch.Tensor.tolist, lambda v: 2 * y.new_tensor(v)
    ):
        out = ops.portable.product(x, y.detach())
    assert_close(grad(out.sum(), x)[0], 2 * y)


@pytest.mark.parametrize("reentrant", [False, True])
def test_activation_checkpointing(ops, leaf, reentrant):
    x = leaf(3)
    step = lambda t: ops.portable.sine(ops.portable.exponential(t))  # noqa: E731
    checkpoint(step, x, use_reentrant=reentrant).sum().backward()
    assert_close(x.grad, x.exp().cos() * x.exp())


def test_torch_func(ops, leaf):
    x, w = leaf(2, 3), leaf(3)
    ours = lambda x, w: ops.portable.sine(ops.aten_ops.cube(ops.portable.affine(x, w)))  # noqa: E731
    twin = lambda x, w: (x * w).pow(3).sin()  # noqa: E731
    for transform in (
        lambda f: torch.func.grad(lambda *a: f(*a).sum(), (0, 1))(x, w),
        lambda f: vjp(f, x, w)[1](x),
        lambda f: jacrev(f, (0, 1))(x, w),
    ):
        assert_close(transform(ours), transform(twin))


def test_second_derivatives(ops, leaf):
    assert gradgradcheck(ops.portable.exponential, (leaf(3),))
    assert gradgradcheck(ops.aten_ops.cube, (leaf(3),))
    assert gradgradcheck(ops.aten_ops.gram_composite, (leaf(2, 3),))
    x = leaf()
    assert_close(torch.func.grad(torch.func.grad(ops.portable.exponential))(x), x.exp())


def test_a_second_derivative_that_was_not_given_raises(ops, leaf):
    x, w = leaf(3), leaf(3)
    (first,) = grad(ops.portable.affine(x, w).sum(), x, create_graph=True)
    with pytest.raises(RuntimeError, match=r"portable::affine_backward: .* has no .backward"):
        grad(first.sum(), w)


def test_a_second_derivative_through_a_saved_only_result_raises(ops, leaf):
    x = leaf(3)
    (first,) = grad(ops.portable.sine(x).sum(), x, create_graph=True)
    with pytest.raises(RuntimeError, match="portable::sine: a gradient arrives for slope"):
        grad(first.sum(), x)


def test_without_a_backward_the_forward_works_and_the_backward_raises(ops):
    x = torch.ones(2, requires_grad=True)
    out = ops.legacy.scale_add(x, x)
    assert out.tolist() == [2, 2]
    assert out.grad_fn.name() == "legacy::scale_addBackward"
    with pytest.raises(RuntimeError, match="legacy::scale_add: the gradient of y is needed"):
        ops.legacy.scale_add(x.detach(), x).sum().backward()
    with pytest.raises(RuntimeError, match="legacy::scale_add: the gradient of x is needed"):
        jacrev(lambda t: ops.legacy.scale_add(t, t))(x)


def test_an_input_without_a_gradient_raises_only_when_it_is_needed(ops, leaf):
    x, y = leaf(2), leaf(2)
    assert_close(grad(ops.portable.product(x, y).sum(), x)[0], y)
    with pytest.raises(RuntimeError, match="portable::product_backward gives no grad_y"):
        ops.portable.product(x, y).sum().backward()


def test_a_gradient_that_the_backward_would_drop_raises(ops, leaf):
    total, _, peak, _ = ops.portable.summary_unmarked(leaf(3))
    total.backward(retain_graph=True)
    with pytest.raises(RuntimeError, match="portable::summary_backward takes no grad_peak"):
        peak.backward()


def test_stale_and_freed_saved_tensors_raise(ops, leaf):
    out = ops.portable.exponential(leaf(2))
    out.add_(1)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        out.sum().backward()
    total = ops.portable.exponential(leaf(2)).sum()
    total.backward()
    with pytest.raises(RuntimeError, match="a second time"):
        total.backward()


def test_saved_results_leak_no_memory(ops, leaf):
    gc.disable()
    try:
        out = ops.portable.exponential(leaf(2))
        storage = weakref.ref(out.untyped_storage())
        del out
        assert storage() is None
    finally:
        gc.enable()


def test_a_long_chain_is_freed_without_recursion(examples):
    x = torch.zeros(1, requires_grad=True)
    y = x
    for _ in range(50_000):
        y = examples.add_constant(y, 1.0)
    assert y.item() == 50_000
    del y


@pytest.mark.parametrize("backend", [None, "aot_eager"])
@pytest.mark.parametrize("frozen", [0, 1])
def test_with_a_frozen_factor_the_backward_does_one_product(ops, leaf, backend, frozen):
    def function(a, b):
        return ops.aten_ops.product(a, b)

    inputs = [leaf(3, 3).requires_grad_(i != frozen) for i in (0, 1)]
    out = (torch.compile(function, backend=backend) if backend else function)(*inputs)
    with torch.profiler.profile() as profile:
        (grad,) = torch.autograd.grad(out.sum(), inputs[1 - frozen])
    assert [event.name for event in profile.events()].count("aten::mm") == 1
    (expected,) = torch.autograd.grad(torch.mm(*inputs).sum(), inputs[1 - frozen])
    torch.testing.assert_close(grad, expected)
