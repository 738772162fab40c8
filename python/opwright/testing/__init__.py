"""Checks and times an op from Python."""

from ._benchmark import Timing, benchmark
from ._check import check

__all__ = ["Timing", "benchmark", "check"]
