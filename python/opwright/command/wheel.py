"""`opwright build --wheel`: lays out a package, and has scikit-build-core pack it."""

import importlib.util
import json
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from .. import __version__, _platform
from .._binary import File
from .._library import Library
from . import stubs

VERSION = "0.1.0"


def build(library: Library, built: Path, name: str, version: str | None, output: Path) -> Path:
    if importlib.util.find_spec("scikit_build_core") is None:
        raise RuntimeError('a wheel needs a build back end: pip install "opwright[build]"')
    with tempfile.TemporaryDirectory() as folder:
        package = Path(folder, name)
        package.mkdir()
        file_name = f"lib{name}{_platform.LIBRARY_SUFFIX}"
        shutil.copy(built, package / file_name)
        (package / "__init__.py").write_text(stubs.module_text(library, file_name), "utf-8")
        (package / "__init__.pyi").write_text(stubs.stub_text(library), "utf-8")
        (package / "py.typed").touch()
        Path(folder, "pyproject.toml").write_text(
            _project(name, version, File.read(built).torch_version), "utf-8"
        )
        # A back end works in the current folder, and this is its standard entry point.
        code = "from scikit_build_core.build import build_wheel; build_wheel('dist')"
        done = subprocess.run(
            [sys.executable, "-c", code], cwd=folder, capture_output=True, text=True
        )
        if done.returncode != 0:
            raise RuntimeError(f"the wheel cannot be built:\n{done.stderr.strip()}")
        (made,) = Path(folder, "dist").glob("*.whl")
        return Path(shutil.copy(made, output))


def _project(name: str, version: str | None, torch_version: str) -> str:
    """A library fits every version of Python. One with ATen ops fits only one of PyTorch."""
    dependencies = [f"opwright>={__version__}"]
    if torch_version:
        dependencies.append(f"torch=={torch_version}.*")
    # PyPI refuses such a label, so a version that is given gets none.
    version = version or (f"{VERSION}+torch{torch_version}" if torch_version else VERSION)
    # JSON's strings and lists are TOML's too.
    return f"""\
[project]
name = {json.dumps(name)}
version = {json.dumps(version)}
dependencies = {json.dumps(dependencies)}

[tool.scikit-build.wheel]
cmake = false
platlib = true
py-api = "py3"
packages = [{json.dumps(name)}]
"""
