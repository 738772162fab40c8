import os
from pathlib import Path

import pytest

SOURCE_DIR = Path(__file__).parents[1]
BUILD_DIR = Path(os.environ.get("OPWRIGHT_BUILD_DIR", SOURCE_DIR / "build" / "dev"))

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
def examples(built_library):
    """torch.ops.examples, with the example ops loaded."""
    import torch

    torch.ops.load_library(built_library("examples_torch"))
    return torch.ops.examples


@pytest.fixture(scope="session")
def torch_root(build_dir):
    """The folder with the include and lib folders of the PyTorch that was built against."""
    cache = (build_dir / "CMakeCache.txt").read_text()
    return Path(cache.split("OPWRIGHT_TORCH_ROOT:PATH=")[1].splitlines()[0])


@pytest.fixture(scope="session")
def torch_includes(torch_root):
    include = torch_root / "include"
    return [f"-isystem{include}", f"-isystem{include}/torch/csrc/api/include"]
