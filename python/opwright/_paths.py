"""Where the package keeps its C++ parts."""

from pathlib import Path

from . import _native, _platform

# An editable install has them next to the extension module, not next to this file.
_ROOT = Path(_native.__file__).parent


def include_dir() -> str:
    """The folder to pass to a compiler's -I for `#include <opwright/opwright.hpp>`."""
    return str(_ROOT / "include")


def cmake_dir() -> str:
    """The folder to pass as opwright_DIR for CMake's `find_package(opwright)`."""
    return str(_ROOT / "share" / "cmake" / "opwright")


def packaged_host(name: str) -> Path:
    return _ROOT / f"lib{name}{_platform.LIBRARY_SUFFIX}"
