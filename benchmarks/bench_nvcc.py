"""The CPU kernel of a .cu file, built by nvcc, against the same file built as C++."""

import shutil
import sys
from collections.abc import Iterator
from functools import partial

import numpy as np
import opwright
from measure import SOURCE_DIR, Row, interleaved


def rows() -> Iterator[Row]:
    if shutil.which("nvcc") is None:
        print("Skipping the CPU kernels of nvcc, because it is not on the PATH", file=sys.stderr)
        return
    x = np.ones((16, 1024), np.float32)
    for file, op, inputs in [
        ("addition/add.cu", "add", (x, x)),
        ("rms_norm/rms_norm.cu", "rms_norm", (x, x[0])),
        ("swiglu/swiglu.cu", "swiglu", (x, x)),
    ]:
        load = partial(opwright.load, SOURCE_DIR / "examples" / file)
        builds = {"nvcc": load(cuda=True, cuda_flags=["-arch=sm_80"]), "C++": load(cuda=False)}
        calls = {name: partial(getattr(lib, op), *inputs) for name, lib in builds.items()}
        times = interleaved(calls, rounds=101, calls=100)
        yield Row(
            f"`{op}` on the CPU, built by nvcc", times["nvcc"], "built as C++", times["C++"], 1.05
        )
