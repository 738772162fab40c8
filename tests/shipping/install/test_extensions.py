"""The header-only host, in builds that know nothing of opwright's CMake."""

import os

import pytest

CALL = """
import sys, torch
torch.ops.load_library(sys.argv[1])
x = torch.ones(())
print(torch.ops.outside.triple(x).item(), torch.ops.outside.negate(x).item())
"""


@pytest.mark.slow
def test_one_bare_compiler_command(run, project, source_dir, torch_root, torch_includes):
    compiler = [os.environ.get("CXX", "c++"), "-std=c++20", "-shared", "-fPIC"]
    warnings = ["-Wall", "-Wextra", "-Wpedantic", "-Werror"]
    libraries = [f"-L{torch_root}/lib", "-ltorch_cpu", "-lc10"]
    files = [f"-I{source_dir}/include", "extension.cpp", "-o", "outside.so"]
    run(*compiler, *warnings, *torch_includes, *files, *libraries, cwd=project)
    assert run("python", "-c", CALL, project / "outside.so") == "3.0 -1.0\n"


@pytest.mark.slow
def test_setuptools(run, project):
    run("python", "setup.py", "build_ext", "--inplace", cwd=project)
    assert run("python", "-c", CALL, next(project.glob("outside*.so"))) == "3.0 -1.0\n"


@pytest.mark.slow
def test_cpp_extension_load(run, project):
    assert run("python", "jit.py", cwd=project, TORCH_EXTENSIONS_DIR=str(project)) == "3.0\n"
