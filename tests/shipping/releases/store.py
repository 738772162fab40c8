"""Run under an earlier release, it stores in the current folder all that its users could."""

import pickle
import sys
from pathlib import Path

import opwright
import torch


class Model(torch.nn.Module):
    """A plain op, one that trims, and one that takes no tensor."""

    def forward(self, x):
        ops = torch.ops.previous
        return ops.positives(ops.shift(x, [4, 5])) + ops.total([10, 20])


library = opwright.load(sys.argv[1])
Path("library.pickle").write_bytes(pickle.dumps(library))
example = (torch.tensor([1.0, -9.0]),)
program = torch.export.export(Model(), example)
torch.export.save(program, "program.pt2")
torch.export.save(program.run_decompositions(), "decomposed.pt2")
table = opwright.onnx.translation_table(library)
torch.onnx.export(Model().eval(), example, "model.onnx", custom_translation_table=table)
