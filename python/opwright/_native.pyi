from collections.abc import Callable
from typing import Any, Literal

version: str

# The kind and index of a value, for a size its dimension from the end, and whether it is trimmed.
_Source = tuple[str, int, int, bool]

class Array:
    """A result in CPU memory of its own."""

    def legacy_capsule(self, copy: bool = False) -> object: ...
    def versioned_capsule(self, copy: bool = False) -> object: ...

class Op:
    """`values` has one entry per argument. A call returns None, one result or a tuple."""

    def describe(self) -> dict[str, Any]: ...
    def bind(self, args: tuple[Any, ...], kwargs: dict[str, Any], /) -> list[Any]: ...
    def plan_results(self, values: tuple[Any, ...], /) -> tuple[Any, ...]:
        """Takes (shape, dtype name) for each array, and gives that, a list or None per result."""

    def plan_batch(
        self, operands: list[tuple[int, int, bool]], /
    ) -> tuple[Literal["rule", "one_call", "loop"], tuple[int | None, ...], tuple[int, ...]]:
        """Takes (argument, rank of a slice, is batched). Also gives how many dimensions of size 1
        follow the batch in each operand, or None if it takes no batch, and in each result."""

    def plan_backward(self, flowing: set[int], wanted: set[int], /) -> tuple[_Source, ...]:
        """Takes the results that have gradients, and the arguments that need them."""

    def plan_jvp(self, flowing: set[int], /) -> tuple[_Source, ...]:
        """Takes the arguments that have tangents."""

    def plan_tangent(self, result: int, /) -> Literal["computed", "none", "poisoned"]: ...
    def attribute(self, argument: int, value: Any, /) -> tuple[str, Any] | None:
        """The name and the value of a node's attribute, or None if the node needs none."""

    def batch_axes(
        self, tensors: list[tuple[int, list[int]]], /
    ) -> tuple[tuple[int | None, ...], ...]:
        """Takes (argument, shape). Gives the dimension of `...` that each of its own runs along."""

    def kept_rows(self, result: int, count: int, allocated: int, /) -> int: ...
    def call_numpy(self, args: tuple[Any, ...], kwargs: dict[str, Any], /) -> Any:
        """Returns NotImplemented if an array is not NumPy's."""

    def call_dlpack(self, values: tuple[Any, ...], wrap: Callable[[Array], Any], /) -> Any:
        """Takes a capsule for each array."""

    def call_cupy(self, values: tuple[Any, ...], /) -> Any:
        """Runs on the current device and stream."""

def name_behind_wrapper(name: str, /) -> str: ...
def python_name(name: str, /) -> str: ...
def stand_in_names(name: str, /) -> tuple[str, str]: ...
def check_library(path: bytes, /) -> str:
    """Raises unless it is a whole opwright library. Returns the PyTorch version it needs, or ""."""

def open_library(path: bytes, /) -> tuple[int, tuple[Op, ...], str]:
    """Loads it for good. Returns the address of its registry, its ops and its definition errors."""
