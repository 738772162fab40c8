"""Exports three PyTorch models that use a custom op.

python export.py build/dev/lib/libexamples_portable.so models
"""

import argparse
from collections.abc import Callable
from pathlib import Path

import opwright
import torch

Add = Callable[[torch.Tensor, torch.Tensor], torch.Tensor]


class Sum(torch.nn.Module):
    def __init__(self, lib: opwright.Library) -> None:
        super().__init__()
        self.add: Add = lib.add

    def forward(self, x: torch.Tensor, y: torch.Tensor) -> torch.Tensor:
        return self.add(x, y)


class BiasedRelu(torch.nn.Module):
    def __init__(self, lib: opwright.Library) -> None:
        super().__init__()
        self.add: Add = lib.add
        self.bias = torch.nn.Parameter(torch.tensor([1.5, 2.5, 3.5, 4.5]))

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return self.add(torch.relu(x), self.bias)


class QuantizedOffset(torch.nn.Module):
    def __init__(self, lib: opwright.Library) -> None:
        super().__init__()
        self.add: Add = lib.add
        self.offset = torch.nn.Buffer(torch.tensor([10, 20], dtype=torch.uint8))

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return self.add(x, self.offset.float() * 0.125)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("library", help="the example kernels: a built library or their sources")
    parser.add_argument("folder", type=Path, help="where to write the models")
    arguments = parser.parse_args()
    folder = arguments.folder
    folder.mkdir(parents=True, exist_ok=True)

    lib = opwright.load(arguments.library)
    table = opwright.onnx.translation_table(lib)
    torch.onnx.export(
        Sum(lib).eval(),
        (torch.zeros(8), torch.ones(8)),
        folder / "sum.onnx",
        dynamic_shapes={"x": {0: "length"}, "y": {0: torch.export.Dim.DYNAMIC}},
        custom_translation_table=table,
    )
    for name, model, x in (
        ("biased_relu", BiasedRelu(lib), torch.zeros(4)),
        ("quantized_offset", QuantizedOffset(lib), torch.zeros(2)),
    ):
        path = folder / f"{name}.onnx"
        torch.onnx.export(model.eval(), (x,), path, custom_translation_table=table)


if __name__ == "__main__":
    main()
