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

BY_HAND = '#include "torch_by_hand.cpp"\n'

# The same op as BY_HAND.
ONE_FILE = """
#include <opwright/torch.hpp>
#include "scale.hpp"
namespace ow = opwright;
OPWRIGHT_LIBRARY(demo, m) {
  m.def<&scale>("scale", ow::arg("x"), ow::arg("alpha"))
      .fake(ow::like("x"))
      .backward("scale_backward");
  m.def<&scale>("scale_backward", ow::arg("grad_out"), ow::arg("alpha"))
      .returns("grad_x")
      .fake(ow::like("grad_out"));
}
"""

HOST_APART = "#define OPWRIGHT_SEPARATE_TORCH_HOST\n" + ONE_FILE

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


def repeated(op: str, count: int) -> str:
    return "".join(op.replace("@", str(index)) for index in range(count))


def compile_time(code: str, output: Path, *flags: str) -> float:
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
    start = time.perf_counter()
    subprocess.run(command, input=code, text=True, check=True)
    return time.perf_counter() - start


def best_times(files: dict[str, str], output: Path) -> dict[str, float]:
    """The best of three runs of each file, taking turns so that all see the same noise."""
    runs = [
        {name: compile_time(code, output, "-c") for name, code in files.items()} for _ in range(3)
    ]
    return {name: min(run[name] for run in runs) for name in files}


def load_time(library: Path) -> float:
    command = [sys.executable, "-c", LOAD, str(built_library("bench_torch_ops")), str(library)]
    return min(float(subprocess.check_output(command)) for _ in range(3))


def first_op_of(example: str) -> str:
    """A file that defines only the first op of an example, for two dtypes."""
    text = (SOURCE_DIR / "examples" / example / f"{example}.cu").read_text()
    ops = text.partition("OPWRIGHT_LIBRARY")[0]
    return f"{ops}OPWRIGHT_LIBRARY(one, m) {{ m.def({example}).dtypes<float, ow::bfloat16>(); }}"


def formula_rows(output: Path) -> Iterator[Row]:
    rowwise = ("rms_norm", "layer_norm", "softmax")
    files = {name: first_op_of(name) for name in ("swiglu", *rowwise)}
    plain = (SOURCE_DIR / "tests/python/sources/scale_add.cpp").read_text()
    took = best_times({**files, "plain": plain}, output)
    yield Row("Compile `swiglu`", took["swiglu"], "one `parallel_for`", took["plain"], 2.5)
    for name in rowwise:
        yield Row(f"Compile `{name}`", took[name], "`swiglu`", took["swiglu"], 2.0)


def rows() -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        portable = (SOURCE_DIR / "benchmarks" / "portable_op.cpp").read_text()
        files = {
            "portable": portable,
            "with checker": "#include <opwright/opwright.hpp>\n" + portable,
            "minimal": MINIMAL,
            "apart": HOST_APART,
            "100 more": HOST_APART + repeated(ATEN_OP, 100),
            "by hand": BY_HAND,
            "included": ONE_FILE,
            "all headers": "#include <torch/all.h>\n" + BY_HAND,
        }
        took = best_times(files, folder / "out.o")

        work = "Compile a portable op with backward"
        yield Row(work, took["portable"], "minimal `TORCH_LIBRARY`", took["minimal"], 0.25)
        yield Row(
            f"{work}, `opwright.hpp`",
            took["with checker"],
            "minimal `TORCH_LIBRARY`",
            took["minimal"],
            0.25,
        )
        yield from formula_rows(folder / "out.o")
        peer = "with Meta and Autograd by hand"
        yield Row("Compile an ATen op, host apart", took["apart"], peer, took["by hand"], 1)
        work = "Compile an ATen op, host included"
        yield Row(work, took["included"], peer, took["by hand"])
        yield Row(work, took["included"], "the same, with `torch/all.h`", took["all headers"])
        further = (took["100 more"] - took["apart"]) / 100
        yield Row("Compile each further ATen op", further, "limit", 0.15, 1)

        header = "#include <opwright/kernel.hpp>\nnamespace ow = opwright;\n"
        few, many = (
            compile_time(header + repeated(PORTABLE_OP, n), folder / f"{n}.so", "-shared")
            for n in (20, 200)
        )
        yield Row("Compile each further portable op", (many - few) / 180, "limit", 0.15, 1)
        yield Row("Compile 200 portable ops", many, "20 ops", few, 10)
        few, many = (load_time(folder / f"{n}.so") for n in (20, 200))
        yield Row("Load 200 ops into PyTorch", many, "20 ops", few, 10)
