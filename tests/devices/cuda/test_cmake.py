"""How a user's project finds CUDA."""

import os
import subprocess

import pytest

KERNEL = """
#include <opwright/opwright.hpp>
OPWRIGHT_KERNEL(ones, (opwright::InOut<float, "n"> x)) {
  ctx.parallel_for(x.numel(), [=] OPWRIGHT_HD(int64_t i) { x[i] = 1; });
}
OPWRIGHT_LIBRARY(user, m) { m.def(ones); }
"""
MAIN = """
#include <opwright/opwright.hpp>
int main() {
  const auto op = opwright::find_op("user::ones");
  for (const auto& device : op->devices) std::puts(device.c_str());
}
"""
NO_TOOLKIT = "-DCMAKE_CUDA_COMPILER=NOTFOUND"


@pytest.fixture
def configure(source_dir, tmp_path):
    """The kernels are an archive in one directory, and the program is in another."""
    (tmp_path / "CMakeLists.txt").write_text(f"""
        cmake_minimum_required(VERSION 3.25)
        project(user CXX)
        add_subdirectory({source_dir} opwright)
        add_subdirectory(ops)
        add_executable(app main.cpp)
        target_link_libraries(app PRIVATE ops opwright::opwright)""")
    (tmp_path / "main.cpp").write_text(MAIN)
    (tmp_path / "ops").mkdir()
    (tmp_path / "ops/CMakeLists.txt").write_text("opwright_add_library(ops STATIC SOURCES ops.cu)")
    (tmp_path / "ops/ops.cu").write_text(KERNEL)

    def run(*options, cmake="cmake"):
        command = [cmake, "-GNinja", "-B", "build", "-DCMAKE_CUDA_ARCHITECTURES=80", *options]
        return subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)

    return run


@pytest.mark.parametrize(("options", "devices"), [([], ["CPU", "CUDA"]), ([NO_TOOLKIT], ["CPU"])])
def test_cuda_is_built_if_there_is_a_toolkit(configure, tmp_path, options, devices):
    configured = configure(*options)
    assert configured.returncode == 0, configured.stderr
    subprocess.run(["cmake", "--build", "build"], cwd=tmp_path, check=True)
    assert subprocess.check_output([tmp_path / "build/app"], text=True).split() == devices


def test_requiring_a_missing_toolkit_is_an_error(configure):
    configured = configure(NO_TOOLKIT, "-DOPWRIGHT_CUDA=ON")
    assert configured.returncode != 0
    assert "there is no working nvcc" in configured.stderr


def test_the_oldest_cmake_builds_cuda(configure, tmp_path):
    configured = configure(cmake=os.environ["OPWRIGHT_OLDEST_CMAKE"])
    assert configured.returncode == 0, configured.stderr
    subprocess.run(["ninja", "-C", "build"], cwd=tmp_path, check=True)
    assert subprocess.check_output([tmp_path / "build/app"], text=True).split() == ["CPU", "CUDA"]
