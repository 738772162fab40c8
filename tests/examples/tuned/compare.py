"""Compares an op and its gradients with PyTorch's."""

import torch


def with_gradients(function, inputs, grad):
    """The result, then the gradient of each input."""
    inputs = [x.detach().requires_grad_() for x in inputs]
    out = function(*inputs)
    return [out.detach(), *torch.autograd.grad(out, inputs, grad)]


def errors(results, exact):
    return [(x.double() - y).norm().item() for x, y in zip(results, exact, strict=True)]


def assert_within_twice_pytorchs_error(ours, pytorchs, exact):
    """Takes lists of tensors. An error is the root of the summed squares over one tensor."""
    assert [(x.shape, x.dtype) for x in ours] == [(x.shape, x.dtype) for x in pytorchs]
    pairs = list(zip(errors(ours, exact), errors(pytorchs, exact), strict=True))
    assert all(error <= 2 * allowed for error, allowed in pairs), pairs


def assert_as_accurate(op, builtin, inputs, grad):
    """Checks the result and the gradients against those of `builtin` in float64."""
    assert_within_twice_pytorchs_error(
        with_gradients(op, inputs, grad),
        with_gradients(builtin, inputs, grad),
        with_gradients(builtin, [x.double() for x in inputs], grad.double()),
    )


LAYOUTS = {
    "transposed": lambda x: x.mT.contiguous().mT,
    "sliced": lambda x: torch.nn.functional.pad(x, (1, 2), value=torch.nan)[..., 1:-2],
    "stepped": lambda x: torch.stack([x, torch.full_like(x, torch.nan)], dim=-1)[..., 0],
    "interleaved": lambda x: x.transpose(-2, -3).contiguous().transpose(-2, -3),
    "expanded": lambda x: x[..., :1, :].expand_as(x),
}
