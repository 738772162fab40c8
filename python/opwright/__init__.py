"""Loads C++ tensor operators, and runs them on PyTorch, NumPy, CuPy, JAX and DLPack arrays.

Importing this package imports none of those.
"""

import importlib
from types import ModuleType
from typing import TYPE_CHECKING

from . import _native
from ._library import Library
from ._load import load
from ._paths import cmake_dir, include_dir
from .build.errors import CompileError

__all__ = ["CompileError", "Library", "cmake_dir", "include_dir", "load"]
__version__ = _native.version

if TYPE_CHECKING:
    from . import onnx as onnx
else:

    def __getattr__(name: str) -> ModuleType:
        if name != "onnx":
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return importlib.import_module(".onnx", __name__)
