"""Calls the body of a kernel that is written in Python."""

import atexit
import importlib
import traceback
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from os.path import dirname
from types import SimpleNamespace, TracebackType
from typing import Any

from .. import _lost_errors, _native
from ..hosts.torch.private import keep_from_dynamo
from .declarations import Flag, Kind, Parameter
from .names import NameWatch

_LONGEST_REPORT = 1000  # Bytes. The C interface has room for little more.

atexit.register(_native.close_python)


class Runner:
    """native/python_kernel.hpp calls these methods, with one value per parameter."""

    def __init__(
        self, body: Callable[..., Any], parameters: Sequence[Parameter], has_side_effects: bool
    ) -> None:
        self._body, self._parameters = body, parameters
        self._keywords = [each.name for each in parameters if each.keyword_only]
        self._names = NameWatch(body, [each.name for each in parameters if each.is_written])
        # The places of the results that the body must write, and has not been seen to.
        self._unproven = frozenset(
            place
            for place, each in enumerate(parameters)
            if Flag.RESULT in each.flags and Flag.ZEROED not in each.flags and not has_side_effects
        )

    @staticmethod
    def prepare() -> None:
        """Comes before each run. It takes no array, so torch.compile passes over it."""
        keep_from_dynamo(Runner.run, Runner.run_on_copies, Runner.run_on_gpu)

    def run(self, values: Sequence[Any]) -> None:
        self._call(values)
        for place in self._unproven:
            self._require_write(values, place)

    def run_on_copies(self, values: Sequence[Any]) -> None:
        """For a host that frees its memory even if the body keeps an array."""
        copies = self._copies(values)
        self.run(copies)
        self._write_back(values, copies)

    def run_on_gpu(self, values: Sequence[Any], device: int, stream: int, is_held: bool) -> None:
        """CuPy has no read-only arrays, so the body always gets a copy of each In."""
        with _current_stream(device, stream) as current:
            if current.is_capturing():
                raise RuntimeError(
                    "a CUDA graph cannot capture an op in Python: each replay would write to "
                    "temporary arrays that CuPy has since given to others"
                )
            copies = self._copies(values, shares_written=is_held)
            self._call(copies)
            if not is_held:
                self._write_back(values, copies)

    def _call(self, values: Sequence[Any]) -> None:
        body = self._body
        if self._keywords:
            count = len(values) - len(self._keywords)
            body = partial(body, **dict(zip(self._keywords, values[count:], strict=True)))
            values = values[:count]
        if self._names.run(body, values) is not None:
            raise TypeError("a kernel returns None. Its results are its Out parameters")

    def _copies(self, values: Sequence[Any], shares_written: bool = False) -> list[Any]:
        def copied(parameter: Parameter, value: Any) -> Any:
            is_shared = shares_written and parameter.is_written
            if parameter.kind is not Kind.TENSOR or value is None or is_shared:
                return value
            if isinstance(value, list):
                return [copied(parameter, item) for item in value]
            copy = value.copy("C")
            if not parameter.is_written and hasattr(copy, "setflags"):
                copy.setflags(write=False)
            return copy

        return [copied(*pair) for pair in zip(self._parameters, values, strict=True)]

    def _write_back(self, values: Sequence[Any], copies: Sequence[Any]) -> None:
        for parameter, value, copied in zip(self._parameters, values, copies, strict=True):
            if parameter.is_written:
                for own, copy in zip(_arrays(value), _arrays(copied), strict=True):
                    own[...] = copy

    def _require_write(self, values: Sequence[Any], place: int) -> None:
        """A result that is still all zeros may have been written, or forgotten."""
        name, value = self._parameters[place].name, values[place]
        filled = [(k, array) for k, array in enumerate(_arrays(value)) if array.size]
        # One trial stands for all the items of a list.
        blank = [k for k, array in filled if not array.any()]
        if blank and not self._writes(values, place, blank):
            name += f"[{blank[0]}]" if isinstance(value, list) else ""
            raise TypeError(
                f'the body never writes to {name}. Write {name}[...] = ..., or say "zeroed"'
            )
        if filled:
            self._unproven -= {place}

    def _writes(self, values: Sequence[Any], place: int, items: Sequence[int]) -> bool:
        """Runs the body again on copies. Being read-only, these items show even a `+= 0`."""
        copies = self._copies(values)
        traps = [_arrays(copies[place])[k] for k in items]
        for trap in traps:
            trap[...] = 1  # For a library that ignores the flag.
            trap.setflags(write=False)
        try:
            self._call(copies)
        except Exception:  # Each library refuses such an array in its own way.
            return True
        return not all(trap.all() for trap in traps)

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
        frames = [
            f for f in traceback.extract_tb(trace) if dirname(f.filename) != dirname(__file__)
        ]
        lines = traceback.format_list(frames)
        while lines and len("".join([summary, *lines]).encode(errors="replace")) > _LONGEST_REPORT:
            del lines[0]
        # Its frames hold the arrays.
        if may_keep:
            _lost_errors.of_bodies.keep(error.with_traceback(trace))
        return "\n".join([summary, "".join(lines)]).rstrip().encode(errors="replace").decode()


@contextmanager
def _current_stream(device: int, address: int) -> Iterator[Any]:
    """A stream's own `with` would forget one that the caller has chosen with `use`."""
    cuda = importlib.import_module("cupy").cuda
    with cuda.Device(device):
        if hasattr(cuda.Stream, "from_external"):  # CuPy 14 deprecates the other way.
            stream = cuda.Stream.from_external(
                SimpleNamespace(__cuda_stream__=lambda: (0, address))
            )
        else:
            stream = cuda.ExternalStream(address)
        earlier = cuda.get_current_stream()
        stream.use()
        try:
            yield stream
        finally:
            earlier.use()


def _arrays(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [] if value is None else [value]
