import pytest
import torch
from torch.testing import assert_close


@torch.library.custom_op("before::softplus", mutates_args=())
def softplus(x: torch.Tensor, beta: float = 1.0) -> torch.Tensor:
    return (x * beta).exp().log1p() / beta


@softplus.register_fake
def _(x, beta=1.0):
    return torch.empty_like(x)


def setup_context(ctx, inputs, output):
    x, ctx.beta = inputs
    ctx.save_for_backward(x)


def backward(ctx, grad_out):
    return grad_out * (ctx.saved_tensors[0] * ctx.beta).sigmoid(), None


softplus.register_autograd(backward, setup_context=setup_context)


@pytest.fixture(autouse=True)
def _library(built_library):
    torch.ops.load_library(built_library("manual_ops"))


@pytest.mark.parametrize("name", ["clip_into", "softplus"])
def test_a_port_keeps_its_schema(name):
    before, after = (
        getattr(ops, name).default._schema for ops in (torch.ops.before, torch.ops.after)
    )
    assert str(before).replace("before", "after") == str(after)


def test_a_port_keeps_its_values():
    x, out = torch.linspace(-2, 2, 5, requires_grad=True), torch.zeros(5)
    torch.ops.after.clip_into(result=out, input=x.detach(), limit=1.0)
    assert out.tolist() == [-1, -1, 0, 1, 1]
    before, after = softplus(x, 2.0), torch.ops.after.softplus(x, 2.0)
    assert_close(after, before)
    assert_close(*(torch.autograd.grad(y.sum(), x) for y in (after, before)))


def test_a_port_needs_no_autograd_or_autocast_code():
    x = torch.ones(3, 1, dtype=torch.bfloat16, requires_grad=True)
    with torch.autocast("cpu"):
        picked = torch.ops.after.pick(x, torch.tensor([2, 2]))
    picked.sum().backward()
    assert picked.dtype == torch.bfloat16
    assert x.grad.tolist() == [[0], [0], [2]]
