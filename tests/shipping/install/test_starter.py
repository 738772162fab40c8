import os
import shutil

import opwright
import pytest


@pytest.fixture
def starter(source_dir, tmp_path):
    return shutil.copytree(source_dir / "examples" / "starter", tmp_path / "starter")


@pytest.mark.slow
def test_its_check_passes(run, starter):
    run("cmake", "-B", "build", f"-Dopwright_DIR={opwright.cmake_dir()}", cwd=starter)
    run("cmake", "--build", "build", cwd=starter)
    assert "100% tests passed" in run("ctest", "--test-dir", "build", cwd=starter)


@pytest.mark.slow
def test_its_wheel_runs(run, starter, tmp_path):
    pip = ["python", "-m", "pip"]
    run(
        *pip,
        "wheel",
        "--no-build-isolation",
        "--no-deps",
        ".",
        cwd=starter,
        opwright_DIR=str(opwright.cmake_dir()),
    )
    run(*pip, "install", "--no-deps", "--target", tmp_path / "site", *starter.glob("*.whl"))
    call = "import my_ops, numpy; print(my_ops.swiglu(numpy.ones(1), numpy.ones(1)))"
    path = os.pathsep.join([str(tmp_path / "site"), os.environ.get("PYTHONPATH", "")])
    assert run("python", "-c", call, cwd=tmp_path, PYTHONPATH=path) == "[0.73105858]\n"
