from collections.abc import Callable
from typing import Any, Literal, NoReturn

version: str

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

    def obstacles(self, flowing: set[int], /) -> tuple[str, ...]:
        """Takes the results that have gradients. Says why each argument can get none, or ""."""

    def check_tangents(self, flowing: set[int], /) -> None:
        """Takes the arguments that have tangents. Raises unless the jvp takes them all."""

    def check_rank(self, is_backward: bool, argument: int, rank: int, /) -> None:
        """Raises unless that rank has the size which this argument of a derivative asks for."""

    def plan_tangent(
        self, result: int, /
    ) -> Literal["computed", "repeated", "none", "poisoned"]: ...
    def attribute(self, argument: int, value: Any, /) -> tuple[str, Any] | None:
        """The name and the value of a node's attribute, or None if the node needs none."""

    def batch_axes(
        self, tensors: list[tuple[int, list[int]]], /
    ) -> tuple[tuple[int | None, ...], ...]:
        """Takes (argument, shape). Gives the dimension of `...` that each of its own runs along."""

    def kept_rows(self, result: int, count: int, allocated: int, /) -> int: ...
    def plan_registration(self) -> tuple[tuple[Any, ...], ...]: ...
    def choose_stand_in(self, has_empty_list: bool, mutates: bool, /) -> str:
        """The name that a call goes to in a compiled graph, or "" for the op's own."""

    def check_mutation(self, tensors: list[tuple[int, bool, bool, bool]], /) -> None:
        """Takes (argument, needs a gradient, is a leaf, has a tangent)."""

    def refuse_to_trace(self) -> str:
        """Raises, or gives the text of a NotImplementedError."""

    def refuse_randomness(self) -> NoReturn: ...
    def plan_fallback(self, key: str, is_dense: bool, is_capturing: bool, /) -> str:
        """For a device without a kernel. Raises, or gives the warning of a call on the CPU."""

    def plan_traced_results(self, values: tuple[Any, ...], tracer: object, /) -> tuple[Any, ...]:
        """Like `plan_results`, with symbolic sizes, and strides as a third entry. A result that is
        contiguous has None there."""

    def kept_traced_rows(self, result: int, count: Any, rows: Any, tracer: object, /) -> Any: ...
    def plan_casts(
        self, tensors: list[tuple[int, str]], lower: str, out_dtype: str, /
    ) -> tuple[tuple[str | None, ...], str, tuple[str | None, ...]]:
        """Takes (argument, dtype). Gives each one's new dtype, the dtype of the call, and what each
        result of that dtype is cast back to."""

    def overwritten(self, tensors: list[tuple[int, int, int, Any, Any]], /) -> tuple[bool, ...]:
        """Takes (argument, address, bytes per element, shape, strides), and tells which inputs need
        a copy. Raises if writes collide."""

    def common_device(self, tensors: list[tuple[int, str]], /) -> str: ...
    def call_numpy(self, args: tuple[Any, ...], kwargs: dict[str, Any], /) -> Any:
        """Returns NotImplemented if an array is not NumPy's."""

    def call_dlpack(self, values: tuple[Any, ...], wrap: Callable[[Array], Any], /) -> Any:
        """Takes a capsule for each array."""

    def call_cupy(self, values: tuple[Any, ...], /) -> Any:
        """Runs on the current device and stream."""

def name_behind_wrapper(name: str, /) -> str: ...
def python_name(name: str, /) -> str: ...
def stand_in_names(name: str, /) -> tuple[str, str]: ...
def check_library(path: bytes, /) -> tuple[int, str, bool]:
    """Raises unless it is a whole opwright library. Gives its build, the PyTorch version that it
    needs or "", and whether it finds its dependencies through its own folder."""

def build_of(text: str, /) -> int: ...
def schema_conflict(first: str, place: str, second: str, /) -> str: ...
def announce_builds(builds: str, /) -> None:
    """Puts this text into the key of torch.compile's caches, in place of the one before."""

def open_library(path: bytes, /) -> tuple[int, tuple[Op, ...], str]:
    """Loads it for good. Returns the address of its registry, its ops and its definition errors."""

def declare(
    declarations: list[Any], library: int, names: set[str], /
) -> tuple[int, tuple[Op, ...], str]:
    """Likewise, for what `library` declares under these names, if it is not 0, and then these."""

def close_python() -> None:
    """Keeps the threads of hosts out of Python from now on."""

def connect_tvm(tvm_ffi: bytes, /) -> None: ...
def lend_threads_to_tvm(tvm_runtime: bytes, /) -> None: ...
def connect_torch(library: bytes, /) -> None: ...

class TorchKernels:
    """The kernels of one name in PyTorch's dispatcher."""

    def serve(self, op: Op, /) -> None: ...
    def add(self, full_name: str, key: str, /) -> None: ...
    def clear(self) -> None: ...
