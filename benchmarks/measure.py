"""Timing and reporting, shared by the benchmarks."""

import os
import statistics
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

SOURCE_DIR = Path(__file__).parents[1]
BUILD_DIR = Path(os.environ.get("OPWRIGHT_BUILD_DIR", SOURCE_DIR / "build" / "dev"))


@dataclass(frozen=True)
class Row:
    """One comparison, in seconds or bytes. The target bounds ours / peer from above."""

    work: str
    ours: float
    peer_name: str
    peer: float
    target: float | None = None
    unit: Literal["s", "B"] = "s"
    kernel: str = ""  # Its bar in the chart, if it has one.

    @property
    def ratio(self) -> float:
        return self.ours / self.peer


def shape(*sizes: int) -> str:
    return "\N{MULTIPLICATION SIGN}".join(map(str, sizes))


def built_library(target: str) -> Path:
    """The shared library that a CMake target builds."""
    (path,) = (BUILD_DIR / "lib").glob(f"lib{target}.*")
    return path


def interleaved(
    functions: Mapping[str, Callable[[], object]], *, rounds: int, calls: int = 1
) -> dict[str, float]:
    """The median seconds per call of each function, taking turns so that all see the same noise."""
    samples: dict[str, list[float]] = {name: [] for name in functions}
    for function in functions.values():
        function()
    for _ in range(rounds):
        for name, function in functions.items():
            start = time.perf_counter()
            for _ in range(calls):
                function()
            samples[name].append((time.perf_counter() - start) / calls)
    return {name: statistics.median(times) for name, times in samples.items()}
