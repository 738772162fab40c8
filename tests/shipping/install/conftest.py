import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

collect_ignore = ["project"]


@pytest.fixture
def project(tmp_path):
    return Path(shutil.copytree(Path(__file__).with_name("project"), tmp_path / "project"))


@pytest.fixture(scope="session")
def run():
    """Runs a command that must succeed, and returns what it prints."""

    def run(*command, cwd=None, **environment):
        words = [sys.executable if word == "python" else str(word) for word in command]
        done = subprocess.run(
            words,
            cwd=cwd,
            env={**os.environ, **environment},
            capture_output=True,
            text=True,
            check=False,
        )
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    return run
