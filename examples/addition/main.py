"""Calls the addition ops, eagerly and compiled."""

import torch
from built import load_examples

examples = load_examples()
x = torch.arange(4.0, requires_grad=True)

print(examples.add_constant.default._schema)
print("add_constant(x) =", examples.add_constant(x).tolist())
torch.testing.assert_close(examples.add_constant(x), x + 10)

compiled = torch.compile(examples.add, backend="aot_eager", fullgraph=True)
compiled(x, x).sum().backward()
print("the gradient of a compiled add(x, x) =", x.grad)
torch.testing.assert_close(x.grad, torch.full((4,), 2.0))
