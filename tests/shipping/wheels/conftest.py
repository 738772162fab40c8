import os
import subprocess
import sys

import pytest


@pytest.fixture(scope="session")
def run():
    """Runs Python, and gives all that it has printed. It must end with `status`."""

    def run(*command, cwd=None, status=0, **environment):
        done = subprocess.run(
            [sys.executable, *map(str, command)],
            cwd=cwd,
            env={**os.environ, **environment},
            capture_output=True,
            text=True,
        )
        assert done.returncode == status, done.stdout + done.stderr
        return done.stdout + done.stderr

    return run


@pytest.fixture(scope="session")
def install(run):
    """Installs a wheel into a folder, and gives the PYTHONPATH that has it."""

    def install(wheel):
        site = wheel.parent / "site"
        run("-m", "pip", "install", "--no-index", "--no-deps", "--target", site, wheel)
        return os.pathsep.join([str(site), os.environ.get("PYTHONPATH", "")])

    return install
