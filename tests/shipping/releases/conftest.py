import subprocess

import pytest

RELEASES = {
    "0.1.2": "7720a1876393eaf3b5575ff48c847e4deb118112",
    "0.2.0": "22cc88e8e1b9c6ff0facad43530fad2fb62480c6",
}


@pytest.fixture(scope="session", params=RELEASES)
def release(request, source_dir, tmp_path_factory):
    """The source tree of an earlier release."""
    commit = RELEASES[request.param]
    found = subprocess.run(["git", "cat-file", "-e", commit], cwd=source_dir, check=False)
    if found.returncode != 0:
        pytest.skip("this copy lacks the history")
    folder = tmp_path_factory.mktemp("previous")
    subprocess.run(["git", "archive", "-o", folder / "all.tar", commit], cwd=source_dir, check=True)
    subprocess.run(["tar", "-xf", "all.tar"], cwd=folder, check=True)
    return folder
