"""A plugin for pytest that lets a run go on in a new process, after a test has spoilt the GPU.

A device assertion fails all later work of its process, and a kernel that never ends takes the
process along. So each test is noted before it starts, and is left out of the next run.
"""

import faulthandler
import json
import os
from pathlib import Path

import pytest

VARIABLE = "OPWRIGHT_GPU_JOURNAL"
SECONDS_FOR_A_TEST = "OPWRIGHT_GPU_TEST_SECONDS"


def outcomes_in(journal: Path) -> dict[str, tuple[str, str]]:
    """The last word on each test, and its reason."""
    lines = journal.read_text().splitlines() if journal.exists() else []
    return {test: (outcome, reason) for test, outcome, reason in map(json.loads, lines)}


def note(test: str, outcome: str, reason: str = "") -> None:
    with open(os.environ[VARIABLE], "a") as journal:
        print(json.dumps([test, outcome, reason.strip().partition("\n")[0]]), file=journal)


def pytest_collection_modifyitems(items):
    done = outcomes_in(Path(os.environ[VARIABLE]))
    items[:] = [item for item in items if item.nodeid not in done]


def pytest_collectreport(report):
    if not report.passed:
        pytest_runtest_logreport(report)


def pytest_runtest_logstart(nodeid):
    note(nodeid, "failed", "its process ended, or it took too long")
    faulthandler.dump_traceback_later(float(os.environ[SECONDS_FOR_A_TEST]), exit=True, file=2)


def pytest_runtest_logreport(report):
    if report.skipped:
        note(report.nodeid, "skipped", report.longrepr[2].removeprefix("Skipped: "))
    elif report.failed:
        crash = getattr(report.longrepr, "reprcrash", None)
        note(report.nodeid, "failed", crash.message if crash else "it cannot be collected")
    elif report.when == "call":
        note(report.nodeid, "passed")


def pytest_runtest_logfinish(nodeid):
    import torch

    faulthandler.cancel_dump_traceback_later()
    try:
        if torch.cuda.is_initialized():
            torch.cuda.synchronize()
    except RuntimeError as error:
        note(nodeid, "failed", str(error))
        pytest.exit("the GPU takes no more work from this process")
