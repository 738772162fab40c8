"""The tutorial, from `opwright new` to a wheel that runs with no compiler."""

import shlex
from pathlib import Path

import pytest

HERE = Path(__file__).parent


@pytest.fixture(scope="module")
def follow(run, source_dir):
    """Runs a command that the tutorial gives."""
    tutorial = (source_dir / "docs/start/tutorial.md").read_text().splitlines()

    def follow(command, folder):
        assert command in tutorial
        program, *arguments = shlex.split(command)
        module = [] if program == "python" else ["-m", program]
        # With no toolkit there, nothing waits for nvcc.
        return run(*module, *arguments, cwd=folder, CUDA_HOME=str(folder), CUDACXX="")

    return follow


@pytest.fixture(scope="module")
def project(follow, tmp_path_factory):
    folder = tmp_path_factory.mktemp("tutorial")
    follow("opwright new my_ops", folder)
    return folder / "my_ops"


def test_its_test_passes(follow, project):
    assert "1 passed" in follow("pytest", project)


def test_it_trains_and_exports(follow, project):
    printed = follow("python train.py", project)
    assert "[0.73105858 0.73105858]\ntensor([0.7311, 0.7311])" in printed
    assert float(printed.partition("is about ")[2].split()[0]) == pytest.approx(-1.5, abs=0.1)


def test_its_wheel_needs_no_compiler(follow, project, run, install):
    follow("opwright build ops.cu --wheel --name my_ops -o dist", project)
    (wheel,) = (project / "dist").glob("my_ops-0.1.0-py3-none-manylinux*.whl")
    bare = {"PATH": "", "CXX": "", "OPWRIGHT_CACHE_DIR": str(project / "cache")}
    hosts = ["numpy", "torch", "jax", "onnxruntime"]
    assert (
        run(HERE / "use_wheel.py", *hosts, PYTHONPATH=install(wheel), **bare).count("passed") == 4
    )
