"""The time of one node in ONNX Runtime, against a hand-written Lite custom op.

Both run the same model: a chain long enough that the cost of starting a run does not count.
"""

import sys
from collections.abc import Callable, Iterator

import numpy as np
import onnx
import onnxruntime
import opwright
from measure import BUILD_DIR, Row, built_library, interleaved

NODES = 500


def chain(length: int) -> bytes:
    nodes = "\n".join(f"x{i + 1} = examples.add(x{i}, y)" for i in range(NODES))
    text = f"""<ir_version: 10, opset_import: ["": 18, "examples": 1]>
        chain (float[{length}] x0, float[{length}] y) => (float[{length}] x{NODES}) {{ {nodes} }}"""
    return bytes(onnx.parser.parse_model(text).SerializeToString())


def runner(library: str, length: int) -> Callable[[], object]:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1  # The peer uses no thread pool.
    options.register_custom_ops_library(library)
    session = onnxruntime.InferenceSession(chain(length), options)
    inputs = {"x0": np.zeros(length, np.float32), "y": np.ones(length, np.float32)}
    np.testing.assert_array_equal(session.run(None, inputs)[0], np.full(length, NODES))
    return lambda: session.run(None, inputs)


def rows() -> Iterator[Row]:
    if not any((BUILD_DIR / "lib").glob("libonnxruntime_lite_add.*")):
        print("onnxruntime: skipped, since its C++ headers were not found", file=sys.stderr)
        return
    libraries = {
        "ours": opwright.onnx.runtime_library(opwright.load(built_library("examples_portable"))),
        "peer": str(built_library("onnxruntime_lite_add")),
    }
    for length in (1, 4096):
        runners = {name: runner(library, length) for name, library in libraries.items()}
        times = interleaved(runners, rounds=200, calls=3)
        yield Row(
            f"ONNX Runtime node: add, {length} float32",
            times["ours"] / NODES,
            "Lite custom op",
            times["peer"] / NODES,
            target=1.05,
        )
