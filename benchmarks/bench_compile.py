"""How long files take to compile at -O2, and how compiling and loading grow with the ops."""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

from measure import BUILD_DIR, SOURCE_DIR, Row, built_library

MINIMAL = """
#include <torch/library.h>
#include "scale.hpp"
TORCH_LIBRARY(demo, m) {
  m.def("scale(Tensor x, float alpha) -> Tensor");
  m.impl("scale", at::kCPU, scale);
}
"""

PORTABLE_OP = """
OPWRIGHT_KERNEL(op@, (ow::In<T, "..."> x, ow::Out<T, "..."> out, double alpha = 1.0)) {
  ctx.parallel_for(x.numel(), [=](int64_t i) { out[i] = T(alpha) * x[i] + @; });
}
OPWRIGHT_LIBRARY(many, m) { m.def(op@).dtypes<float>(); }
"""

ATEN_OP = """
OPWRIGHT_OP(op@, (const at::Tensor& x, double alpha = 1.0) -> at::Tensor) { return x * alpha + @; }
OPWRIGHT_LIBRARY(many, m) { m.def(op@).fake(ow::like("x")); }
"""

LOAD = """
import ctypes, sys, time, torch
torch.ops.load_library(sys.argv[1])
start = time.perf_counter()
registry = ctypes.CDLL(sys.argv[2]).opwright_registry_v1
registry.restype = ctypes.c_int64
torch.ops.opwright._attach(registry())
print(time.perf_counter() - start)
"""


def source(header: str, op: str, count: int) -> str:
    ops = "".join(op.replace("@", str(index)) for index in range(count))
    return f"#include <opwright/{header}>\nnamespace ow = opwright;\n{ops}"


def compile_time(code: str, output: Path, *flags: str, runs: int = 1) -> float:
    cache = (BUILD_DIR / "CMakeCache.txt").read_text()
    torch = Path(cache.split("OPWRIGHT_TORCH_ROOT:PATH=")[1].splitlines()[0]) / "include"
    folders = (
        SOURCE_DIR / "include",
        SOURCE_DIR / "benchmarks",
        torch,
        torch / "torch/csrc/api/include",
    )
    command = [os.environ.get("CXX", "c++"), "-std=c++20", "-O2", "-DNDEBUG", "-fPIC", *flags]
    command += [*(f"-I{folder}" for folder in folders), "-xc++", "-", "-o", str(output)]
    times = []
    for _ in range(runs):
        start = time.perf_counter()
        subprocess.run(command, input=code, text=True, check=True)
        times.append(time.perf_counter() - start)
    return min(times)


def load_time(library: Path) -> float:
    command = [sys.executable, "-c", LOAD, str(built_library("bench_torch_ops")), str(library)]
    return min(float(subprocess.check_output(command)) for _ in range(3))


def rows() -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        out = folder / "out.o"

        minimal = compile_time(MINIMAL, out, "-c", runs=2)
        starter = (SOURCE_DIR / "examples" / "starter" / "ops.cpp").read_text()
        portable = compile_time(starter, out, "-c", runs=3)
        yield Row(
            "Compile a portable op with backward",
            portable,
            "minimal `TORCH_LIBRARY`",
            minimal,
            0.25,
        )

        peer = "with Meta and Autograd by hand"
        by_hand = compile_time('#include "torch_by_hand.cpp"', out, "-c", runs=2)
        one = source("torch.hpp", ATEN_OP, 1)
        separate = ("-c", "-DOPWRIGHT_SEPARATE_TORCH_HOST")
        alone = compile_time(one, out, *separate, runs=2)
        yield Row("Compile an ATen op, host apart", alone, peer, by_hand, 1)
        whole = compile_time(one, out, "-c", runs=2)
        yield Row("Compile an ATen op, host included", whole, peer, by_hand, 1)

        more = compile_time(source("torch.hpp", ATEN_OP, 101), out, *separate)
        yield Row("Compile each further ATen op", (more - alone) / 100, "limit", 0.15, 1)

        few, many = (
            compile_time(source("opwright.hpp", PORTABLE_OP, n), folder / f"{n}.so", "-shared")
            for n in (20, 200)
        )
        yield Row("Compile each further portable op", (many - few) / 180, "limit", 0.15, 1)
        yield Row("Compile 200 portable ops", many, "20 ops", few, 10)
        few, many = (load_time(folder / f"{n}.so") for n in (20, 200))
        yield Row("Load 200 ops into PyTorch", many, "20 ops", few, 10)
