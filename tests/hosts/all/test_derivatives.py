"""PyTorch and JAX hand a derivative the same values."""

import jax
import jax.numpy as jnp
import pytest
import torch

X = [1.0, -2.0, 3.0]


def torch_gradient(loss):
    x = torch.tensor(X, requires_grad=True)
    loss(x).backward()
    return x.grad.tolist()


def compiled_gradient(loss):
    return torch_gradient(torch.compile(loss, backend="aot_eager", fullgraph=True))


def jax_gradient(loss):
    with jax.enable_x64():
        return jax.grad(loss)(jnp.array(X, jnp.float32)).tolist()


@pytest.mark.parametrize("gradient", [torch_gradient, compiled_gradient, jax_gradient])
@pytest.mark.parametrize("name", ["positives", "padded"])
def test_the_backward_of_a_trimmed_op_gets_the_rows_that_it_asks_for(lib, gradient, name):
    op = getattr(lib, name)
    assert gradient(lambda x: (op(x) ** 2).sum()) == [2, 0, 6]


def test_the_jvp_of_a_trimmed_op_gets_the_valid_rows(lib):
    tangent = [10.0, 20.0, 30.0]
    in_torch = torch.func.jvp(lib.forward_mode, (torch.tensor(X),), (torch.tensor(tangent),))
    with jax.enable_x64():
        in_jax = jax.jvp(lib.forward_mode, [jnp.array(X, "f4")], [jnp.array(tangent, "f4")])
    for results in (in_torch, in_jax):
        assert [each.tolist() for each in results] == [[1, 3], [10, 30]]


@pytest.mark.parametrize("gradient", [torch_gradient, jax_gradient])
def test_an_optional_gradient_is_left_out_if_the_result_is_unused(lib, gradient):
    assert gradient(lambda x: lib.pair(x)[0].sum()) == [-1] * 3
    assert gradient(lambda x: sum(lib.pair(x)).sum()) == [1] * 3


def test_a_tensor_for_a_number_may_not_lose_its_derivative(lib):
    x, w = torch.ones(2), torch.tensor(1.0)
    by = torch.nn.Parameter(torch.tensor(2.0))
    for call in (
        lambda: lib.gain(x, w, by),
        lambda: lib.gain(x, w, by=by),
        lambda: torch.func.grad(lambda by: lib.gain(x, w, by).sum())(w),
        lambda: torch.func.jvp(lambda by: lib.gain(x, w, by), (w,), (w,)),
    ):
        with pytest.raises(TypeError, match="gradients::gain: by is a number, so the tensor"):
            call()
    assert lib.gain(x, w, by.detach()).tolist() == lib.gain(x, w, 2).tolist() == [2, 2]
    with pytest.raises(NotImplementedError, match="gives no grad_by"):
        jax.grad(lambda by: lib.gain(jnp.ones(2), jnp.ones(()), by).sum())(2.0)


@pytest.mark.parametrize("host", [torch.func, jax], ids=["torch", "jax"])
def test_one_op_has_both_directions(lib, host):
    x, w = map(torch.tensor if host is torch.func else jnp.array, (X, 2.0))
    for jacobian in (host.jacfwd, host.jacrev):
        by_x, by_w = jacobian(lib.gain, (0, 1))(x, w)
        assert (by_x.tolist(), by_w.tolist()) == ((2 * torch.eye(3)).tolist(), X)


@pytest.mark.parametrize("host", [torch, jax], ids=["torch", "jax"])
def test_the_batch_of_a_vmap_rule_does_not_pass_for_a_named_dimension(lib, host):
    x = (torch.tensor if host is torch else jnp.array)(X)
    assert host.vmap(lib.running_sum)(x[None]).tolist() == [[1, -1, 2]]
    with pytest.raises(RuntimeError, match="running_sum: x has rank 0"):
        host.vmap(lib.running_sum)(x)


@pytest.mark.parametrize("host", [torch.func, jax], ids=["torch", "jax"])
def test_a_tangent_is_broadcast_with_its_input(lib, host):
    ones = torch.ones if host is torch.func else jnp.ones
    jacobian = host.jacfwd(lambda x: lib.shift(x, ones((4, 3))))(ones(3))
    assert jacobian.tolist() == [torch.eye(3).tolist()] * 4


@pytest.mark.parametrize("host", [torch.func, jax], ids=["torch", "jax"])
def test_a_derivative_of_another_shape_is_refused(lib, host):
    x = (torch.ones if host is torch.func else jnp.ones)((3, 3))
    for jacobian in (host.jacfwd, host.jacrev):
        with pytest.raises(RuntimeError, match=r"shape|size"):
            jacobian(lib.row_sums)(x)
