"""The cost of a call on NumPy arrays of one element, against apache-tvm-ffi."""

from collections.abc import Iterator

import numpy as np
import opwright
from measure import Row, built_library, interleaved


def rows() -> Iterator[Row]:
    add = opwright.load(built_library("examples_portable")).add
    import tvm_ffi  # It imports PyTorch, for which `load` would compile a host.

    peer_add = tvm_ffi.load_module(str(built_library("tvm_ffi_add"))).add
    x, y = np.ones(1, np.float32), np.ones(1, np.float32)

    def ours() -> np.ndarray:
        result: np.ndarray = add(x, y)
        return result

    def peer() -> np.ndarray:
        result = np.empty_like(x)
        peer_add(x, y, result)
        return result

    assert ours().tolist() == peer().tolist() == [2]
    times = interleaved({"ours": ours, "peer": peer}, rounds=101, calls=2000)
    yield Row("NumPy call, one element", times["ours"], "apache-tvm-ffi", times["peer"], 1.0)
