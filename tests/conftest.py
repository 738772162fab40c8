import dataclasses
import gc
import os
import subprocess
import sys
import textwrap
import types
from pathlib import Path

import pytest

SOURCE_DIR = Path(__file__).parents[1]
BUILD_DIR = Path(os.environ.get("OPWRIGHT_BUILD_DIR", SOURCE_DIR / "build" / "dev"))

# PyTorch's compilers make so many objects that the collector would take much of their time.
gc.set_threshold(100_000)

# All tests share one compiled PyTorch host.
os.environ.setdefault("OPWRIGHT_CACHE_DIR", str(BUILD_DIR / "cache"))


@pytest.fixture(scope="session")
def source_dir():
    return SOURCE_DIR


@pytest.fixture(scope="session")
def build_dir():
    return BUILD_DIR


@pytest.fixture(scope="session")
def built_library(build_dir):
    """Gives the path of the shared library that a CMake target builds."""

    def find(target):
        (path,) = (build_dir / "lib").glob(f"lib{target}.*")
        return path

    return find


@pytest.fixture(scope="session")
def torch_ops(built_library):
    """Loads a library with the full host, and gives `torch.ops`.

    With OPWRIGHT_TORCH_HOST=stable, what it gives has the portable ops in the stable adapter.
    """
    import torch

    spaces = types.SimpleNamespace(opwright=torch.ops.opwright)

    def load(target):
        torch.ops.load_library(built_library(target))
        if os.environ.get("OPWRIGHT_TORCH_HOST") != "stable":
            return torch.ops
        for name, packet in _served_by_the_stable_adapter(built_library(target)).items():
            space, _, short = name.partition("::")
            if space not in vars(spaces):
                vars(spaces)[space] = types.ModuleType(space)
                vars(spaces)[space].__getattr__ = getattr(torch.ops, space).__getattr__
            setattr(vars(spaces)[space], short, packet)
        return spaces

    return load


def _served_by_the_stable_adapter(path):
    """The full host has their names, so they get those of a library that has been replaced."""
    from opwright import _binary, _native
    from opwright.hosts.torch import full, private, stable

    binary = _binary.File.read(path).open()
    portable = {name: op for name, op in binary.ops.items() if op.portable}
    binary = dataclasses.replace(binary, ops=portable)
    names = {
        name: stable.own_name(binary, name) if name in portable else name for name in full.names()
    }
    return {
        spelt(name).partition(".")[0]: private.lookup(spelt(served).partition(".")[0])
        for name, served in names.items()
        for spelt in (str, _native.python_name)
    }


@pytest.fixture(scope="session")
def examples(torch_ops):
    """torch.ops.examples, with the example ops loaded."""
    return torch_ops("examples_torch").examples


@pytest.fixture(scope="session")
def torch_root(build_dir):
    """The folder with the include and lib folders of the PyTorch that was built against."""
    cache = (build_dir / "CMakeCache.txt").read_text()
    return Path(cache.split("OPWRIGHT_TORCH_ROOT:PATH=")[1].splitlines()[0])


@pytest.fixture(scope="session")
def torch_includes(torch_root):
    include = torch_root / "include"
    return [f"-isystem{include}", f"-isystem{include}/torch/csrc/api/include"]


@pytest.fixture(scope="session")
def python():
    """Runs code in a new process, which must succeed, and returns what it printed."""

    def run(code, *arguments, executable=sys.executable, **options):
        command = [executable, "-c", textwrap.dedent(code), *map(str, arguments)]
        done = subprocess.run(command, capture_output=True, text=True, timeout=900, **options)
        assert done.returncode == 0, done.stderr
        return done.stdout.strip()

    return run
