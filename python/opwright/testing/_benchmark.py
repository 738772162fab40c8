"""Times an op beside a reference."""

import math
import statistics
import sys
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from .._function import Function

_ROUND_SECONDS = 0.01  # Long enough for the clock, and for a GPU's queue to fill.


@dataclass(frozen=True)
class Timing:
    """The median times of one call. Printing it gives a table."""

    name: str
    seconds: float
    reference_seconds: float | None
    bytes: int  # Of the arguments and results. A mutated argument counts twice.

    @property
    def gigabytes_per_second(self) -> float:
        return self.bytes / self.seconds / 1e9

    @property
    def ratio(self) -> float | None:
        """The op's time over the reference's."""
        return None if self.reference_seconds is None else self.seconds / self.reference_seconds

    def __str__(self) -> str:
        rows = [(self.name, self.seconds), ("reference", self.reference_seconds)]
        width = max(len(name) for name, _ in rows)
        lines = [
            f"{name:{width}}  {seconds * 1e6:10.2f} us  {self.bytes / seconds / 1e9:8.2f} GB/s"
            for name, seconds in rows
            if seconds is not None
        ]
        if self.ratio is not None:
            lines[0] += f"  {self.ratio:.2f} of the reference's time"
        return "\n".join(lines)


def benchmark(
    op: Callable[..., Any],
    args: Sequence[Any] = (),
    kwargs: Mapping[str, Any] | None = None,
    *,
    reference: Callable[..., Any] | None = None,
    rounds: int = 21,
) -> Timing:
    """Times `op(*args, **kwargs)`, prints the result and returns it.

    The op and the reference take turns, so that a busy machine slows both. Each round makes enough
    calls to last 10 ms, and waits for the GPU and for JAX.
    """
    if not isinstance(args, list | tuple):
        raise TypeError("the arguments are a tuple, as in (x,)")
    if rounds < 1:
        raise ValueError(f"rounds is {rounds}, but must be 1 or more")
    keywords = dict(kwargs or {})
    given = _arrays([args, list(keywords.values())])

    def seconds_per_call(function: Callable[..., Any], count: int) -> float:
        started = time.perf_counter()
        for _ in range(count):
            returned = function(*args, **keywords)
        _wait_for(given + _arrays(returned))
        return (time.perf_counter() - started) / count

    moved = given + _arrays(op(*args, **keywords)) + _mutated(op, args, keywords)
    functions = [op] if reference is None else [op, reference]
    counts = []
    for function in functions:
        seconds_per_call(function, 1)  # It may compile.
        counts.append(math.ceil(_ROUND_SECONDS / max(seconds_per_call(function, 3), 1e-7)))
    times: list[list[float]] = [[] for _ in functions]
    for turn in range(rounds):
        for which in sorted(range(len(functions)), reverse=turn % 2 == 1):
            times[which].append(seconds_per_call(functions[which], counts[which]))
    own, *others = map(statistics.median, times)
    name = op._name if isinstance(op, Function) else getattr(op, "__name__", "op")
    timing = Timing(name, own, next(iter(others), None), sum(array.nbytes for array in moved))
    print(timing)
    return timing


def _arrays(value: Any) -> list[Any]:
    if isinstance(value, list | tuple):
        return [array for item in value for array in _arrays(item)]
    return [value] if hasattr(value, "nbytes") else []


def _mutated(op: object, args: Sequence[Any], kwargs: dict[str, Any]) -> list[Any]:
    if not isinstance(op, Function) or len(op._portable) != 1:
        return []
    pairs = zip(op._portable[0].arguments, op._portable[0].bind(args, kwargs), strict=True)
    return _arrays([value for param, value in pairs if param.mutated])


def _wait_for(arrays: Sequence[Any]) -> None:
    for array in arrays:
        if hasattr(array, "block_until_ready"):  # JAX
            array.block_until_ready()
        elif hasattr(array, "__torch_function__"):
            if array.device.type not in ("cpu", "meta"):
                sys.modules["torch"].accelerator.synchronize(array.device)
        elif hasattr(getattr(array, "device", None), "synchronize"):  # CuPy
            array.device.synchronize()
