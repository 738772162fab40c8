import jax
import jax.numpy as jnp
import pytest
import torch


@pytest.mark.parametrize("compiled", [False, True])
def test_a_backward_sees_the_new_state_in_pytorch(lib, compiled):
    x, gain = torch.ones(1, 2, requires_grad=True), torch.tensor([[1.0, 2.0]])
    call = (
        torch.compile(lib.amplify, backend="aot_eager", fullgraph=True) if compiled else lib.amplify
    )
    call(x, gain).sum().backward()
    assert x.grad.tolist() == gain.tolist() == [[2, 3]]


def test_a_backward_sees_the_new_state_in_jax(lib):
    def loss(x, gain):
        out, gain = lib.amplify(x, gain)
        return out.sum(), gain

    gradient, gain = jax.jit(jax.grad(loss, has_aux=True))(
        jnp.ones((1, 2)), jnp.array([[1.0, 2.0]])
    )
    assert gradient.tolist() == gain.tolist() == [[2, 3]]
