"""Loads C++ tensor operators, and runs them on PyTorch, NumPy, CuPy, JAX and DLPack arrays.

Importing this package imports none of those.
"""

import importlib
import sys
from typing import TYPE_CHECKING, Any

from . import _native
from ._library import Library
from ._load import load, load_source
from ._paths import cmake_dir, include_dir
from .build.errors import CompileError
from .python_ops.views import In, InOut, Out

__all__ = [
    "CompileError",
    "In",
    "InOut",
    "Library",
    "Out",
    "cmake_dir",
    "include_dir",
    "load",
    "load_source",
    "op",
]
__version__ = _native.version

if TYPE_CHECKING:
    from . import onnx as onnx
    from . import testing as testing
    from .python_ops.ops import op
else:

    def __getattr__(name: str) -> Any:
        if name == "op":
            return importlib.import_module(".python_ops.ops", __name__).op
        if name not in ("onnx", "testing"):
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return importlib.import_module(f".{name}", __name__)


def load_ipython_extension(shell: Any) -> None:
    """Adds the cell magic `%%opwright`. Importing opwright in IPython does that too."""
    from ._magic import register

    register(shell)


if (_ipython := sys.modules.get("IPython")) and (_shell := _ipython.get_ipython()):
    load_ipython_extension(_shell)
