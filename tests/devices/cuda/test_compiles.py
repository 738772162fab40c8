"""All CUDA code without PyTorch's headers compiles. ./dev cuda checks more, and takes longer."""

import re
import shutil
import subprocess

import pytest


def with_fewer_dtypes(source):
    """Those that take the most registers, which halves the time."""
    usual = r"float, double, ((?:\w+::)?)float16, (?:\w+::)?bfloat16>"
    text = re.sub(usual, r"double, \1bfloat16>", source.read_text())
    return f'#line 1 "{source}"\n' + text.replace('#include "', f'#include "{source.parent}/')


@pytest.mark.skipif(shutil.which("nvcc") is None, reason="there is no nvcc on the PATH")
def test_nvcc_has_no_warning_and_spills_no_register(source_dir, tmp_path):
    sources = [*source_dir.glob("examples/**/*.cu"), source_dir / "tests/kernels/grids.cu"]
    (tmp_path / "all.cu").write_text("".join(map(with_fewer_dtypes, sorted(sources))))
    command = ["nvcc", "-std=c++20", "--extended-lambda", "--expt-relaxed-constexpr", "-c"]
    command += ["-arch=sm_80", "-Werror=all-warnings", "-Xptxas=--warn-on-spills"]
    done = subprocess.run(
        [*command, f"-I{source_dir}/include", "all.cu"],
        cwd=tmp_path,
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
