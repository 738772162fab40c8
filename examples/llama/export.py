"""Exports the forward pass with the example ops to ONNX, and runs it in ONNX Runtime."""

from pathlib import Path
from typing import Any

import opwright
import torch
from built import examples_library
from contest import CUSTOM, STOCK, argument_parser, load
from generate import DEFAULT_PROMPT, encode


class Logits(torch.nn.Module):
    def __init__(self, model: Any) -> None:
        super().__init__()
        self.model = model

    def forward(self, ids: torch.Tensor) -> Any:
        # Without a cache, transformers would trace a mask for packed sequences.
        return self.model(ids, use_cache=True).logits


def export(model: Any, path: Path) -> Any:
    """Writes a model for sequences of any length, and returns a session of it."""
    import onnxruntime  # Not before torch: it would load a libstdc++ that is too old for conda's.

    library = opwright.load(examples_library())
    torch.onnx.export(
        Logits(model).eval(),
        (torch.zeros(1, 5, dtype=torch.int64),),
        path,
        input_names=["ids"],
        dynamic_shapes=({1: torch.export.Dim.DYNAMIC},),
        custom_translation_table=opwright.onnx.translation_table(library),
    )
    options = onnxruntime.SessionOptions()
    options.register_custom_ops_library(opwright.onnx.runtime_library(library))
    return onnxruntime.InferenceSession(path, options)


def main() -> None:
    parser = argument_parser(__doc__)
    parser.add_argument("output", type=Path, help="the .onnx file; the weights go beside it")
    arguments = parser.parse_args()
    if not arguments.output.parent.is_dir():
        parser.error(f"there is no folder {arguments.output.parent}")
    model, tokenizer = load(arguments.model, CUSTOM)
    ids = encode(tokenizer, DEFAULT_PROMPT)
    (logits,) = export(model, arguments.output).run(None, {"ids": ids.numpy()})
    with torch.no_grad():
        gap = (torch.from_numpy(logits) - load(arguments.model, STOCK)[0](ids).logits).abs().max()
    print(f"In ONNX Runtime, the logits are within {gap:.1e} of the stock model's.")


if __name__ == "__main__":
    main()
