"""Builds, checks and times the library on this machine's GPU. ./dev gpu runs it.

Time on a GPU is scarce. So the stages go from the most to the least important, each has a limit and
runs whatever became of the others, and the report is written after each.
"""

import argparse
import os
import shutil
import signal
import subprocess
import sys
import time
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from importlib.util import find_spec
from pathlib import Path

from devices.gpu import journal

HERE = Path(__file__).parent
SOURCE_DIR = HERE.parents[2]
BUILD_DIR = Path(os.environ.get("OPWRIGHT_BUILD_DIR", SOURCE_DIR / "build/gpu"))
MOST_FAILURES_SHOWN = 20


@dataclass
class Stage:
    """It runs commands, or else tests."""

    name: str
    share: float  # Of the whole time, at most. Few stages use theirs up.
    commands: Sequence[Sequence[str]] = ()
    tests: Sequence[str] = ()
    environment: Mapping[str, str] = field(default_factory=dict)
    launcher: Sequence[str] = ()  # What runs pytest.
    shows_output: bool = False


def build_commands(device: str) -> list[list[str]]:
    targets = ["examples_torch", "examples_portable", "formula_ops", "signature_ops", "cuda_checks"]
    options = [
        f"-DOPWRIGHT_CUDA={'ON' if device == 'cuda' else 'OFF'}",
        f"-DCMAKE_PROJECT_opwright_INCLUDE={SOURCE_DIR}/tests/devices/cuda/checks.cmake",
        f"-DPython_EXECUTABLE={sys.executable}",
        "-DCMAKE_DISABLE_FIND_PACKAGE_hwy=ON",
    ]
    if device == "cuda":
        options += ["-DCMAKE_CUDA_ARCHITECTURES=native", "-DCMAKE_CUDA_FLAGS=-lineinfo"]
    if find_spec("nanobind"):
        options.append("-DOPWRIGHT_PYTHON=ON")
        targets.append("python_package")
    return [
        ["cmake", "-GNinja", "-S", str(SOURCE_DIR), "-B", str(BUILD_DIR), *options],
        ["ninja", "-C", str(BUILD_DIR), "-k", "0", *targets],
    ]


def sanitizer_stages(device: str) -> list[Stage]:
    tests = ["test_examples.py::test_matches_the_cpu", "test_forms.py::test_matches_the_cpu"]
    if device == "mps":
        switches = ("", "_REPORT_TO_STDERR", "_ABORT_ON_FAULT")
        validation = {f"MTL_SHADER_VALIDATION{switch}": "1" for switch in switches}
        return [Stage("validation", 0.2, tests=tests[:1], environment=validation)]
    if device != "cuda":
        return []
    # Without PyTorch's cache, each tensor is an allocation whose end the tool knows.
    uncached = {"PYTORCH_NO_CUDA_MEMORY_CACHING": "1"}
    ours = ["--error-exitcode=9", "--kernel-name=kns=examples", "--kernel-name=kns=opwright"]
    return [
        Stage(tool, 0.2, (), tests, uncached, ["compute-sanitizer", f"--tool={tool}", *ours])
        for tool in ("memcheck", "racecheck")
    ]


def stages_for(device: str) -> list[Stage]:
    timing = [sys.executable, "-u", str(SOURCE_DIR / "benchmarks/gpu.py"), device]
    stable = ["test_stable_adapter.py", "test_examples.py", "test_graphs.py"]
    forms = ["test_forms.py", "test_signatures.py", "test_library.py"]
    return [
        Stage("build", 0.5, build_commands(device)),
        Stage("examples", 0.15, tests=["test_examples.py"]),
        Stage("forms", 0.15, tests=forms, environment={"OPWRIGHT_TORCH_HOST": "full"}),
        Stage("graphs", 0.15, tests=["test_graphs.py"]),
        Stage("stable", 0.2, tests=stable, environment={"OPWRIGHT_TORCH_HOST": "stable"}),
        Stage("limits", 0.1, tests=["test_limits.py"]),
        Stage("times", 0.3, [timing], shows_output=True),
        Stage("hosts", 0.15, tests=["test_python_ops.py", "test_cupy.py", "test_runtimes.py"]),
        Stage("checker", 0.2, tests=["test_checker.py"]),
        *sanitizer_stages(device),
    ]


class Run:
    """One stage, with its log in `folder`."""

    def __init__(self, stage: Stage, seconds: float, folder: Path) -> None:
        self.stage = stage
        self.deadline = time.monotonic() + seconds
        self.log = folder / f"{stage.name}.log"
        self.journal = folder / f"{stage.name}.jsonl"
        self.environment = {
            **os.environ,
            **stage.environment,
            journal.VARIABLE: str(self.journal),
            journal.SECONDS_FOR_A_TEST: str(0.75 * seconds),
        }
        self.log.write_text("")
        self.journal.write_text("")

    def finish(self) -> tuple[str, list[str]]:
        """The verdict, and the further lines of the report."""
        try:
            has_passed = self.run_tests() if self.stage.tests else self.run_commands()
            verdict = "passed" if has_passed else "FAILED"
        except subprocess.TimeoutExpired:
            verdict = "OUT OF TIME"
        except FileNotFoundError as error:
            return "NOT RUN", [f"{error.filename} is not on the PATH."]
        lines = self.lines_on_tests()
        output = self.log.read_text(errors="replace").splitlines()
        if self.stage.shows_output or (verdict != "passed" and not self.failures()):
            lines += ["```", *(output if self.stage.shows_output else output[-30:]), "```"]
        return verdict, lines

    def run_commands(self) -> bool:
        return all(self.status_of(command) == 0 for command in self.stage.commands)

    def run_tests(self) -> bool:
        """After a failure, starts pytest again for the tests that are left."""
        runner = [sys.executable, "-m", "pytest", "-p", journal.__name__, "-p", "no:faulthandler"]
        command = [*self.stage.launcher, *runner, "--continue-on-collection-errors"]
        command += self.stage.tests
        if self.status_of(command) == 0:
            return True
        done = 0
        while len(self.outcomes()) > done:
            done = len(self.outcomes())
            self.status_of(command)
        return False

    def status_of(self, command: Sequence[str]) -> int:
        with (
            self.log.open("a") as log,
            subprocess.Popen(
                command,
                cwd=HERE,
                env=self.environment,
                stdout=log,
                stderr=log,
                start_new_session=True,
            ) as process,
        ):
            try:
                return process.wait(self.deadline - time.monotonic())
            finally:
                if process.returncode is None:
                    os.killpg(process.pid, signal.SIGKILL)

    def outcomes(self) -> dict[str, tuple[str, str]]:
        return journal.outcomes_in(self.journal)

    def failures(self) -> list[str]:
        outcomes = self.outcomes().items()
        return [f"- `{test}`: {why}" for test, (outcome, why) in outcomes if outcome == "failed"]

    def lines_on_tests(self) -> list[str]:
        outcomes = self.outcomes().values()
        counts = Counter(outcome for outcome, _ in outcomes)
        skips = Counter(why for outcome, why in outcomes if outcome == "skipped")
        summary = ", ".join(f"{count} {outcome}" for outcome, count in counts.items())
        lines = [summary, *self.failures()[:MOST_FAILURES_SHOWN]] if summary else []
        return lines + [f"- {count} skipped: {why}" for why, count in skips.items()]


def run_all(stages: Sequence[Stage], title: str, seconds: float, folder: Path) -> bool:
    folder.mkdir(parents=True, exist_ok=True)
    deadline = time.monotonic() + seconds
    verdicts = []
    with (folder / "report.md").open("w") as report:

        def say(*lines: str) -> None:
            for stream in (report, sys.stdout):
                print(*lines, "", sep="\n", file=stream, flush=True)

        say(f"# {title}")
        for stage in stages:
            started = time.monotonic()
            limit = min(stage.share * seconds, deadline - started)
            verdict, lines = Run(stage, limit, folder).finish() if limit > 0 else ("NOT RUN", [])
            say(f"## {stage.name}: {verdict}, {time.monotonic() - started:.0f} s", *lines)
            verdicts.append(verdict)
    return all(verdict == "passed" for verdict in verdicts)


def main() -> int:
    from devices.gpu import hardware

    device = hardware.device_type() or sys.exit("PyTorch sees no CUDA or MPS device.")
    stages = stages_for(device)
    names = [stage.name for stage in stages]
    parser = argparse.ArgumentParser("./dev gpu", description=__doc__.partition(".")[0])
    parser.add_argument("stages", nargs="*", help=f"of {', '.join(names)}; default: all")
    parser.add_argument("--minutes", type=float, default=7.7, help="for all stages together")
    parser.add_argument("--report", type=Path, default=BUILD_DIR / "report", metavar="FOLDER")
    options = parser.parse_args()
    if unknown := set(options.stages) - set(names):
        parser.error(f"there is no stage {', '.join(sorted(unknown))}")
    if not shutil.which("ninja"):
        parser.error("it needs CMake and Ninja: pip install cmake ninja")
    chosen = [stage for stage in stages if stage.name in (options.stages or names)]
    title = hardware.description(device)
    return 0 if run_all(chosen, title, 60 * options.minutes, options.report.absolute()) else 1


if __name__ == "__main__":
    sys.exit(main())
