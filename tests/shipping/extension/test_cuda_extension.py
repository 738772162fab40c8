"""examples/cuda_extension builds in each way. ./dev matrix runs this, with a PyTorch for CUDA."""

import os
import subprocess
import sys
import zipfile

import opwright
import pytest
import torch

pytestmark = pytest.mark.skipif(not torch.version.cuda, reason="this PyTorch is not for CUDA")

USE = """
with torch._subclasses.FakeTensorMode():
    x = torch.empty(5, 3, device="cuda")
    print(lib.shift(x, x[0]).shape, lib.shift_into(x, x[0], x.new_empty(5, 3)))
print(torch.ops.token_shift.shift_into.default._schema, lib.shifted_bytes(torch.zeros(4)))
"""
PRINTED = """torch.Size([5, 3]) None
token_shift::shift_into(Tensor x, Tensor mix, Tensor(a2!) out) -> () 32"""


@pytest.fixture
def folder(source_dir):
    return source_dir / "examples/cuda_extension"


def usual_include_folders():
    """Some systems link the toolkit into /usr/local/include, which would hide a missing option."""
    plan = subprocess.run(["c++", "-xc++", "-E", "-v", os.devnull], capture_output=True, text=True)
    folders = plan.stderr.split("<...> search starts here:")[1].split("End of")[0].split()
    return ["-nostdinc", *(f"-isystem{each}" for each in folders if each != "/usr/local/include")]


def test_load(python, folder):
    code = """import sys, opwright, torch
lib = opwright.load(sys.argv[1], cuda=True, cuda_flags=["-arch=sm_80"], flags=sys.argv[2:])"""
    assert python(code + USE, folder, "-O0", *usual_include_folders()) == PRINTED


def test_without_nvcc_the_error_says_so(folder):
    with pytest.raises(opwright.CompileError, match=r"^these sources need nvcc"):
        opwright.load(folder / "kernel.cu", cuda=False)


def test_cmake(python, folder, tmp_path):
    options = [f"-Dopwright_DIR={opwright.cmake_dir()}", f"-DPython_EXECUTABLE={sys.executable}"]
    options += [
        "-DCMAKE_CUDA_ARCHITECTURES=80",
        f"-DCMAKE_CXX_FLAGS={' '.join(usual_include_folders())}",
    ]
    environment = {**os.environ, "CMAKE_PREFIX_PATH": torch.utils.cmake_prefix_path}
    subprocess.check_call(
        ["cmake", "-GNinja", "-S", folder, "-B", tmp_path, *options], env=environment
    )
    subprocess.check_call(["cmake", "--build", tmp_path])
    code = "import sys, opwright, torch\nlib = opwright.load(sys.argv[1])"
    assert python(code + USE, tmp_path / "libtoken_shift.so") == PRINTED
    without_cuda = """import sys, opwright, pytest, torch
torch.version.cuda = None
print(pytest.raises(RuntimeError, opwright.load, sys.argv[1]).value)"""
    assert "it needs a PyTorch for CUDA" in python(without_cuda, tmp_path / "libtoken_shift.so")


def test_a_wheel_is_right_to_upload(python, folder, tmp_path):
    options = ["--name", "shifts", "--version", "1.0", "--cuda-arch", "80", "--flags=-O0"]
    command = [sys.executable, "-m", "opwright", "build", folder, "--wheel", *options]
    subprocess.check_call(command, cwd=tmp_path)
    tag = "cp{}{}".format(*sys.version_info)
    (wheel,) = tmp_path.glob(f"shifts-1.0-{tag}-{tag}-manylinux*.whl")
    with zipfile.ZipFile(wheel) as files:
        assert [name for name in files.namelist() if ".so" in name] == ["shifts/libshifts.so"]
        files.extractall(tmp_path)
    version = ".".join(torch.__version__.split(".")[:2])
    assert f"torch=={version}.*" in (tmp_path / "shifts-1.0.dist-info/METADATA").read_text()
    headers = subprocess.check_output(
        ["readelf", "-d", tmp_path / "shifts/libshifts.so"], text=True
    )
    assert "libc10_cuda.so" in headers
    assert "PATH" not in headers
    assert python("import shifts as lib, torch" + USE, cwd=tmp_path) == PRINTED


def test_a_cpp_file_alone_gets_the_toolkit(tmp_path):
    (tmp_path / "version.cpp").write_text("""#include <c10/cuda/CUDAStream.h>
        #include <opwright/torch.hpp>
        int64_t version() { int found = 0; cudaRuntimeGetVersion(&found); return found; }
        OPWRIGHT_LIBRARY(runtime, m) { m.def<&version>("version"); }""")
    lib = opwright.load(tmp_path / "version.cpp", flags=["-O0", *usual_include_folders()])
    assert list(lib) == ["runtime::version"]
