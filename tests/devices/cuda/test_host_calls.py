"""A loop body that calls a host function works on the GPU, or does not compile."""

import json
import shlex
import subprocess

import pytest

SOURCE = """
#include <algorithm>
inline float on_host(float x) { return 3 * x; }
__host__ __device__ inline float before_the_header(float x) { return EARLY(x); }
#include <opwright/opwright.hpp>
using opwright::In, opwright::Out;
OPWRIGHT_KERNEL(f, (In<float, "n"> x, std::optional<In<float, "n">> y, Out<float, "n"> out)) {
  ctx.parallel_for(out.numel(), [=] OPWRIGHT_HD(int64_t i) { out[i] = VALUE; });
}
OPWRIGHT_LIBRARY(user, m) { m.def(f); }
"""
CONSTEXPR_CALLS = ["std::max(x[i], 0.0F)", "y ? (*y)[i] : x[i]"]


@pytest.fixture
def to_ptx(tmp_path):
    def to_ptx(command, value, early=""):
        (tmp_path / "f.cu").write_text(SOURCE.replace("VALUE", value).replace("EARLY", early))
        return subprocess.run(
            [*command, "-ptx", tmp_path / "f.cu", "-o", "-"], capture_output=True, text=True
        )

    return to_ptx


@pytest.fixture(scope="module")
def as_cmake_does(build_dir):
    commands = json.loads((build_dir / "compile_commands.json").read_text())
    (command,) = [entry["command"] for entry in commands if entry["file"].endswith("roi_align.cu")]
    words = shlex.split(command)
    return [word for word in words[: words.index("-c")] if "--generate-code" not in word]


@pytest.mark.parametrize("value", CONSTEXPR_CALLS)
def test_a_constexpr_function_runs_on_the_gpu(to_ptx, as_cmake_does, value, build_dir, monkeypatch):
    monkeypatch.chdir(build_dir)
    assert "st.global" in to_ptx(as_cmake_does, value).stdout


@pytest.mark.parametrize(
    ("value", "early"), [("on_host(x[i])", ""), ("before_the_header(x[i])", "on_host")]
)
def test_any_other_is_an_error(to_ptx, as_cmake_does, value, early, build_dir, monkeypatch):
    monkeypatch.chdir(build_dir)
    assert "error: calling a __host__ function" in to_ptx(as_cmake_does, value, early).stderr


@pytest.mark.parametrize("value", [*CONSTEXPR_CALLS, "on_host(x[i])"])
def test_without_the_flags_each_is_an_error(to_ptx, source_dir, value):
    bare = ["nvcc", "-std=c++20", "--extended-lambda", f"-I{source_dir}/include"]
    assert "error: calling a" in to_ptx(bare, value).stderr
