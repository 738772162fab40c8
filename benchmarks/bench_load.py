"""The time from an edit to its first result, and that of a load from the cache."""

import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import opwright
import torch
import torch.utils.cpp_extension
from measure import BUILD_DIR, Row

PORTABLE = """
#include <opwright/kernel.hpp>
using opwright::In, opwright::Out;

OPWRIGHT_KERNEL(shift, (In<T, "..."> x, Out<T, "..."> out)) {
  ctx.parallel_for(out.numel(), [=](int64_t i) { out[i] = x[i] + AMOUNT; });
}

OPWRIGHT_LIBRARY(edited, m) { m.def(shift).dtypes<float, double>(); }
"""

EXTENSION = """
#include <torch/extension.h>

at::Tensor shift(const at::Tensor& given) {
  const at::Tensor x = given.contiguous();
  at::Tensor out = at::empty_like(x);
  AT_DISPATCH_FLOATING_TYPES(x.scalar_type(), "shift", [&] {
    const scalar_t* from = x.const_data_ptr<scalar_t>();
    scalar_t* to = out.mutable_data_ptr<scalar_t>();
    for (int64_t i = 0; i < x.numel(); ++i) to[i] = from[i] + AMOUNT;
  });
  return out;
}

PYBIND11_MODULE(TORCH_EXTENSION_NAME, m) { m.def("shift", &shift); }
"""


def edit_to_result(path: Path, text: str, amount: int, load: Callable[[], object]) -> float:
    path.write_text(text.replace("AMOUNT", str(amount)))
    start = time.perf_counter()
    result = load().shift(torch.zeros(1))  # type: ignore[attr-defined]
    seconds = time.perf_counter() - start
    assert result.item() == amount
    return seconds


def in_new_process(statement: str) -> float:
    code = f"from time import perf_counter as now; t = now(); {statement}; print(now() - t)"
    return float(subprocess.check_output([sys.executable, "-c", code]))


def rows() -> Iterator[Row]:
    os.environ.setdefault("OPWRIGHT_CACHE_DIR", str(BUILD_DIR / "cache"))
    os.environ["CCACHE_DISABLE"] = "1"
    with tempfile.TemporaryDirectory() as folder:
        source, extension = Path(folder, "portable.cpp"), Path(folder, "extension.cpp")

        def load_extension() -> object:
            return torch.utils.cpp_extension.load("shift", [str(extension)], build_directory=folder)

        # The first load may compile the PyTorch host, which no edit does.
        ours = [
            edit_to_result(source, PORTABLE, n, lambda: opwright.load(source)) for n in range(4)
        ]
        peer = edit_to_result(extension, EXTENSION, 1, load_extension)
        yield Row(
            "Edit to first result", statistics.median(ours[1:]), "cpp_extension.load", peer, 0.1
        )

        statements = (f"import opwright; opwright.load({str(source)!r})", "import torch")
        samples = [[in_new_process(statement) for statement in statements] for _ in range(5)]
        cached, imported = map(statistics.median, zip(*samples, strict=True))
        yield Row("import opwright and a cached load", cached, "import torch", imported, 0.1)
