"""Trains a model with the op, exports it, and runs it in ONNX Runtime. Run it in this folder."""

import numpy as np
import onnxruntime
import opwright
import torch

lib = opwright.load("ops.cu")
print(lib.swiglu(np.ones(2), np.ones(2)))
print(lib.swiglu(torch.ones(2), torch.ones(2)))


class Model(torch.nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.gate, self.up = torch.nn.Linear(2, 16), torch.nn.Linear(2, 16)
        self.down = torch.nn.Linear(16, 1)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        y: torch.Tensor = self.down(lib.swiglu(self.gate(x), self.up(x)))
        return y


model = Model()
optimizer = torch.optim.Adam(model.parameters(), lr=0.02)
for _ in range(300):
    x = torch.randn(256, 2)
    loss = (model(x) - x.prod(1, keepdim=True)).square().mean()
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()

torch.onnx.export(
    model.eval(),
    (x,),
    "model.onnx",
    dynamic_shapes=({0: "batch"},),
    custom_translation_table=opwright.onnx.translation_table(lib),
)

options = onnxruntime.SessionOptions()
options.register_custom_ops_library(opwright.onnx.runtime_library(lib))
session = onnxruntime.InferenceSession("model.onnx", options)
(product,) = session.run(None, {"x": np.array([[1.5, -1.0]], np.float32)})
print(f"1.5 times -1 is about {product.item():.2f}")
