"""Calls fused attention, forward and backward, beside PyTorch's."""

import torch
from built import load_examples

examples = load_examples()
q, k, v = (torch.randn(2, 4, length, 64, requires_grad=True) for length in (100, 333, 333))

ours = examples.attention(q, k, v, causal=True)
theirs = torch.nn.functional.scaled_dot_product_attention(q, k, v, is_causal=True)
gradients = [torch.autograd.grad(out.square().sum(), (q, k, v)) for out in (ours, theirs)]

torch.testing.assert_close((ours, gradients[0]), (theirs, gradients[1]), atol=1e-4, rtol=1e-4)
print(f"100 queries over 333 keys differ from PyTorch's by {(ours - theirs).abs().max():.1e}")
