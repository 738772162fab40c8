"""`opwright build --wheel`: lays out a package for scikit-build-core and auditwheel to pack."""

import importlib.util
import json
import os
import shutil
import subprocess
import sys
import sysconfig
import tempfile
from pathlib import Path

from .. import __version__, _platform
from .._binary import File
from .._library import Library
from . import stubs

VERSION = "0.1.0"
_TOOLS = ("scikit_build_core", "auditwheel") if sys.platform == "linux" else ("scikit_build_core",)
# PyTorch and the GPU's software bring these. A second copy in the process would not work.
_NOT_BUNDLED = (
    *("libtorch*", "libc10*", "libgomp.*", "libomp.*", "libcuda.*", "libcudart.*", "libcublas*"),
    *("libcudnn*", "libcufft*", "libcurand.*", "libcusolver*", "libcusparse*", "libnccl.*"),
    *("libnvrtc*", "libamdhip64.*"),
)


def build(library: Library, built: Path, name: str, version: str | None, output: Path) -> Path:
    if not all(map(importlib.util.find_spec, _TOOLS)):
        raise RuntimeError(f'a wheel needs {" and ".join(_TOOLS)}: pip install "opwright[build]"')
    with tempfile.TemporaryDirectory() as folder:
        package = Path(folder, name)
        package.mkdir()
        file_name = f"lib{name}{_platform.LIBRARY_SUFFIX}"
        shutil.copy(built, package / file_name)
        (package / "__init__.py").write_text(stubs.module_text(library, file_name), "utf-8")
        (package / "__init__.pyi").write_text(stubs.stub_text(library), "utf-8")
        (package / "py.typed").touch()
        project = _project(name, version, File.read(built))
        Path(folder, "pyproject.toml").write_text(project, "utf-8")
        # A back end works in the current folder, and this is its standard entry point.
        code = "from scikit_build_core.build import build_wheel; build_wheel('dist')"
        if errors := _errors_of(["-c", code], Path(folder)):
            raise RuntimeError(f"the wheel cannot be built:\n{errors}")
        (made,) = Path(folder, "dist").glob("*.whl")
        return Path(shutil.copy(_for_manylinux(made) if sys.platform == "linux" else made, output))


def _for_manylinux(wheel: Path) -> Path:
    """With the user's shared libraries inside, no path of this machine, and a tag for PyPI."""
    exclusions = [f"--exclude={pattern}" for pattern in _NOT_BUNDLED]
    if errors := _errors_of(["-m", "auditwheel", "repair", *exclusions, wheel.name], wheel.parent):
        reason = errors.splitlines()[-1]
        print(f"opwright: PyPI would refuse this wheel, since {reason}", file=sys.stderr)
        return wheel
    (repaired,) = wheel.parent.glob("wheelhouse/*.whl")
    return repaired


def _errors_of(arguments: list[str], folder: Path) -> str:
    """Runs this Python, with its own scripts on the PATH. Nothing if it succeeds."""
    path = os.pathsep.join([sysconfig.get_path("scripts"), *os.get_exec_path()])
    done = subprocess.run(
        [sys.executable, *arguments],
        cwd=folder,
        env={**os.environ, "PATH": path},
        capture_output=True,
        text=True,
    )
    return "" if done.returncode == 0 else done.stderr.strip() or f"status {done.returncode}"


def _project(name: str, version: str | None, file: File) -> str:
    """A library with ATen ops fits one version of PyTorch, and one with a module one of Python."""
    dependencies = [f"opwright>={__version__}"]
    if file.torch_version:
        dependencies.append(f"torch=={file.torch_version}.*")
    # PyPI refuses such a label, so a version that is given gets none.
    label = f"+torch{file.torch_version}" if file.torch_version else ""
    # JSON's strings and lists are TOML's too.
    return f"""\
[project]
name = {json.dumps(name)}
version = {json.dumps(version or VERSION + label)}
dependencies = {json.dumps(dependencies)}

[tool.scikit-build.wheel]
cmake = false
platlib = true
py-api = {json.dumps("" if file.module_name else "py3")}
packages = [{json.dumps(name)}]
"""
