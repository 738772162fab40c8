"""What opwright.testing.benchmark counts and prints. The clock is the test's own."""

import types

import numpy as np
import opwright
import pytest
from opwright.testing import _benchmark, benchmark


@pytest.fixture
def clock(monkeypatch):
    clock = types.SimpleNamespace(now=0.0, perf_counter=lambda: clock.now)
    monkeypatch.setattr(_benchmark, "time", clock)
    return clock


def test_turns_times_and_bytes(clock, capsys):
    turns = []

    class Queued:
        """A result whose work is done only when it is waited for."""

        nbytes = 8000

        def block_until_ready(self):
            clock.now += 0.02

    def ours(x):
        turns.append("ours")
        clock.now += 0.02
        return Queued()

    def theirs(x):
        turns.append("theirs")
        clock.now += 0.08

    timing = benchmark(ours, (np.ones(1000),), reference=theirs, rounds=3)
    assert turns[-6:] == ["ours", "theirs", "theirs", "ours", "ours", "theirs"]
    assert (timing.seconds, timing.ratio, timing.bytes) == pytest.approx((0.04, 0.5, 16000))
    assert timing.gigabytes_per_second == pytest.approx(4e-4)
    assert "0.50 of the reference's time" in capsys.readouterr().out


def test_a_mutated_argument_counts_twice(built_library):
    lib = opwright.load(built_library("array_test_ops"))
    total, x = np.zeros(20, np.float32), np.ones(20, np.float32)
    timing = opwright.testing.benchmark(lib.accumulate, (total, x), rounds=1)
    assert (timing.bytes, timing.ratio) == (240, None)
