"""Calls both matrix products, and shows what a wrong shape gets."""

import torch
from built import load_examples

examples = load_examples()
a, b = torch.randn(128, 256), torch.randn(512, 256).t()

for op in (examples.matmul, examples.matmul_aten):
    torch.testing.assert_close(op(a, b), a @ b, atol=1e-3, rtol=0)
    print(f"{op} differs from torch.matmul by {(op(a, b) - a @ b).abs().max():.1e}")

try:
    examples.matmul(torch.zeros(3, 4), torch.zeros(5, 6))
except RuntimeError as error:
    print(f"A wrong shape raises:\n{error}")
