"""./dev gpu goes on after whatever a test does to its process. This needs no GPU."""

import sys

from devices.gpu.stages import Stage, run_all

TESTS = """
import os, pytest, torch

def test_first(): pass
def test_ends_its_process(): os.abort()
def test_spoils_the_gpu():
    torch.cuda.is_initialized = lambda: True
def test_fails(): assert 1 == 2
def test_skips(): pytest.skip("it needs two")
def test_last(): assert not torch.cuda.is_initialized()
"""
TORCH = """
class cuda:
    def is_initialized(): return False
    def synchronize(): raise RuntimeError("device-side assert triggered")
"""


def test_each_stage_runs_and_is_reported(tmp_path, source_dir):
    (tmp_path / "test_all.py").write_text(TESTS)
    (tmp_path / "torch.py").write_text(TORCH)
    paths = {"PYTHONPATH": f"{tmp_path}:{source_dir / 'tests'}"}
    stages = [
        Stage("endless", 0.002, [[sys.executable, "-c", "while True: pass"]]),
        Stage("tests", 0.5, tests=[str(tmp_path / "test_all.py")], environment=paths),
        Stage("absent", 0.1, [["no-such-program"]]),
        Stage("times", 0.1, [[sys.executable, "-c", "print('2 ms')"]], shows_output=True),
    ]
    assert not run_all(stages, "A GPU", 200, tmp_path)
    report = (tmp_path / "report.md").read_text()
    for part in (
        "## endless: OUT OF TIME",
        "## tests: FAILED",
        "2 passed, 3 failed, 1 skipped",
        "test_ends_its_process`: its process ended",
        "test_spoils_the_gpu`: device-side assert",
        "test_fails`: assert 1 == 2",
        "1 skipped: it needs two",
        "no-such-program is not on the PATH",
        "## times: passed",
        "2 ms",
    ):
        assert part in report
