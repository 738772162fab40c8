"""Calls the body of a kernel that is written in Python."""

import atexit
import importlib
import threading
import traceback
from collections.abc import Callable, Sequence
from types import TracebackType
from typing import Any, NoReturn

from .. import _native
from .declarations import Flag, Kind, Parameter

_LONGEST_REPORT = 1000  # Bytes. The C interface has room for little more.
_failed = threading.local()

atexit.register(_native.close_python)


class Runner:
    """native/python_kernel.hpp calls these methods, with one value per parameter."""

    def __init__(self, body: Callable[..., Any], parameters: Sequence[Parameter]) -> None:
        self._body, self._parameters = body, parameters
        self._keywords = [each.name for each in parameters if each.keyword_only]

    def run(self, values: Sequence[Any]) -> None:
        if self._keywords:
            count = len(values) - len(self._keywords)
            returned = self._body(
                *values[:count], **dict(zip(self._keywords, values[count:], strict=True))
            )
        else:
            returned = self._body(*values)
        if returned is not None:
            raise TypeError("a kernel returns None. Its results are its Out parameters")

    def run_on_copies(self, values: Sequence[Any]) -> None:
        """For a host that frees its memory even if the body keeps an array."""
        written = []

        def copied(parameter: Parameter, value: Any) -> Any:
            if parameter.kind is not Kind.TENSOR or value is None:
                return value
            if isinstance(value, list):
                return [copied(parameter, item) for item in value]
            copy = value.copy()
            if parameter.flags & (Flag.RESULT | Flag.MUTATED):
                written.append((value, copy))
            elif hasattr(copy, "setflags"):  # CuPy has no read-only arrays.
                copy.setflags(write=False)
            return copy

        self.run([copied(*pair) for pair in zip(self._parameters, values, strict=True)])
        for own, copy in written:
            own[...] = copy

    def run_on_gpu(self, values: Sequence[Any], device: int, stream: int, is_held: bool) -> None:
        cuda = importlib.import_module("cupy").cuda
        with cuda.Device(device), cuda.ExternalStream(stream):
            (self.run if is_held else self.run_on_copies)(values)

    @staticmethod
    def gpu_array(
        address: int,
        shape: Sequence[int],
        strides: Sequence[int],
        dtype: str,
        device: int,
        owner: object,
    ) -> Any:
        cupy = importlib.import_module("cupy")
        item = cupy.dtype(dtype).itemsize
        reach = sum(abs(stride) * (size - 1) for size, stride in zip(shape, strides, strict=True))
        memory = cupy.cuda.UnownedMemory(address, max(reach + 1, 0) * item, owner, device)
        pointer = cupy.cuda.MemoryPointer(memory, 0)
        return cupy.ndarray(shape, dtype, pointer, tuple(stride * item for stride in strides))

    @staticmethod
    def report(error: BaseException, trace: TracebackType | None, may_keep: bool) -> str:
        """The text for the host: the exception, and as much of its traceback as fits."""
        summary = "".join(traceback.format_exception_only(error)).strip()
        frames = [frame for frame in traceback.extract_tb(trace) if frame.filename != __file__]
        lines = traceback.format_list(frames)
        while lines and len("".join([summary, *lines]).encode(errors="replace")) > _LONGEST_REPORT:
            del lines[0]
        # Its frames hold the arrays.
        _failed.last = (summary[:200], error.with_traceback(trace)) if may_keep else None
        return "\n".join([summary, "".join(lines)]).rstrip().encode(errors="replace").decode()


def raise_original(error: RuntimeError) -> NoReturn:
    """Raises what a kernel on this thread has raised, if `error` is the host's report of that."""
    last, _failed.last = getattr(_failed, "last", None), None
    if last is not None and last[0] in str(error):
        raise last[1] from last[1].__cause__
    raise error
