"""Trains a small model through the example ops, and its plain PyTorch twin beside it."""

from collections.abc import Callable
from dataclasses import dataclass

import torch
from built import load_examples
from torch import Tensor


@dataclass
class Ops:
    """What the twins differ in."""

    add: Callable[[Tensor, Tensor], Tensor]
    add_constant: Callable[[Tensor, float], Tensor]
    matmul: Callable[[Tensor, Tensor], Tensor]
    attention: Callable[[Tensor, Tensor, Tensor], Tensor]


def losses(ops: Ops, steps: int = 100) -> list[float]:
    """Teaches one attention block to subtract the mean of a sequence from each of its items."""
    random = torch.Generator().manual_seed(0)
    weights = [(torch.randn(16, 16, generator=random) / 4).requires_grad_() for _ in range(4)]
    optimizer = torch.optim.Adam(weights, lr=0.01)

    def project(x: Tensor, weight: Tensor) -> Tensor:
        return ops.matmul(x.flatten(0, 1), weight).view_as(x)

    curve = []
    for _ in range(steps):
        x = torch.randn(32, 8, 16, generator=random)
        q, k, v = (project(x, weight) for weight in weights[:3])
        out = ops.add_constant(ops.add(x, project(ops.attention(q, k, v), weights[3])), 1.0)
        loss = (out - (x - x.mean(1, keepdim=True) + 1)).square().mean()
        optimizer.zero_grad()
        torch.autograd.backward(loss)
        optimizer.step()
        curve.append(loss.item())
    return curve


def main() -> None:
    examples = load_examples()
    ours = losses(Ops(examples.add, examples.add_constant, examples.matmul, examples.attention))
    attention = torch.nn.functional.scaled_dot_product_attention
    twin = losses(Ops(torch.add, torch.add, torch.matmul, attention))

    print("step  opwright   PyTorch")
    for step in (0, 10, 30, len(ours) - 1):
        print(f"{step:4}  {ours[step]:.6f}  {twin[step]:.6f}")
    torch.testing.assert_close(ours, twin, rtol=1e-3, atol=0)
    if not ours[-1] < ours[0] / 10:
        raise SystemExit("the model did not learn")


if __name__ == "__main__":
    main()
