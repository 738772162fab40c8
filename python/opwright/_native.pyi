from collections.abc import Callable
from typing import Any

version: str

class Array:
    """A result in CPU memory of its own."""

    def legacy_capsule(self) -> object: ...
    def versioned_capsule(self) -> object: ...

class Op:
    """`values` has one entry per argument. A call returns None, one result or a tuple."""

    def describe(self) -> dict[str, Any]: ...
    def bind(self, args: tuple[Any, ...], kwargs: dict[str, Any], /) -> list[Any]: ...
    def infer(self, values: tuple[Any, ...], /) -> list[tuple[tuple[int, ...], str]]:
        """Takes (shape, dtype name) for each array."""

    def call_numpy(self, args: tuple[Any, ...], kwargs: dict[str, Any], /) -> Any:
        """Returns NotImplemented if an array is not NumPy's."""

    def call_dlpack(self, values: tuple[Any, ...], wrap: Callable[[Array], Any], /) -> Any:
        """Takes a capsule for each array."""

    def call_cupy(self, values: tuple[Any, ...], /) -> Any:
        """Runs on the current device and stream."""

def check_library(path: bytes, /) -> str:
    """Raises unless it is a whole opwright library. Returns the PyTorch version it needs, or ""."""

def open_library(path: bytes, /) -> tuple[int, tuple[Op, ...], str]:
    """Loads it for good. Returns the address of its registry, its ops and its definition errors."""
