"""Runs the models that export.py wrote. It needs no PyTorch.

python run.py build/dev/lib/libexamples_portable.so models
"""

import argparse
from pathlib import Path

import numpy as np
import onnxruntime
import opwright

INPUTS = {
    "sum": {"x": [10, 20, 30], "y": [100, 200, 300]},
    "biased_relu": {"x": [10, -20, -30, 40]},
    "quantized_offset": {"x": [1, 2]},
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("library", help="the example kernels: a built library or their sources")
    parser.add_argument("folder", type=Path, help="where the models are")
    arguments = parser.parse_args()

    lib = opwright.load(arguments.library)
    options = onnxruntime.SessionOptions()
    options.register_custom_ops_library(opwright.onnx.runtime_library(lib))
    for name, inputs in INPUTS.items():
        session = onnxruntime.InferenceSession(arguments.folder / f"{name}.onnx", options)
        arrays = {key: np.array(values, np.float32) for key, values in inputs.items()}
        (result,) = session.run(None, arrays)
        print(f"{name}:", *(f"{value:g}" for value in result))


if __name__ == "__main__":
    main()
