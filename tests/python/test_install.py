"""Installs the package as users do, into a folder of its own, and runs an op from there."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

pytestmark = pytest.mark.slow

SOURCE = Path(__file__).parent / "sources/scale_add.cpp"


def run(*command):
    subprocess.run(list(map(str, command)), check=True)


@pytest.fixture
def check_install(python, tmp_path):
    def check(requirement):
        site = tmp_path / "site"
        pip = (sys.executable, "-m", "pip", "install", "--no-index", "--no-build-isolation")
        run(*pip, "--target", site, requirement)
        assert (site / "opwright/py.typed").is_file()
        assert {path.name.split("-")[0] for path in site.iterdir()} == {"opwright", "bin"}
        assert [path.name for path in (site / "bin").iterdir()] == ["opwright"]

        def use(code, *arguments):
            env = {**os.environ, "PYTHONPATH": str(site), "OPWRIGHT_CACHE_DIR": str(tmp_path)}
            return python(f"import sys, numpy, opwright; {code}", *arguments, env=env, cwd=tmp_path)

        call = "x = numpy.ones(1); print(opwright.load(sys.argv[1]).scale_add(x, x, alpha=2))"
        assert use("print(opwright.include_dir())") == str(site / "opwright/include")
        assert use(call, SOURCE) == "[3.]"

        (tmp_path / "CMakeLists.txt").write_text(f"""
            cmake_minimum_required(VERSION 3.25)
            project(outside CXX)
            find_package(opwright REQUIRED)
            opwright_add_library(ops SOURCES "{SOURCE}")
        """)
        build = tmp_path / "build"
        run(
            "cmake",
            "-S",
            tmp_path,
            "-B",
            build,
            "-Dopwright_DIR=" + use("print(opwright.cmake_dir())"),
        )
        run("cmake", "--build", build)
        assert use(call, *build.glob("libops.*")) == "[3.]"

    return check


def test_a_wheel_built_from_the_sdist(check_install, source_dir, tmp_path):
    run(sys.executable, "-m", "build", "--no-isolation", "--outdir", tmp_path / "dist", source_dir)
    (wheel,) = (tmp_path / "dist").glob("*.whl")
    check_install(wheel)


def test_pip_install_from_git(check_install, source_dir):
    if not (source_dir / ".git").exists():
        pytest.skip("this is no git checkout")
    check_install(f"git+{source_dir.as_uri()}")
