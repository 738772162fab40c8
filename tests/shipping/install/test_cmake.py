import shutil
import subprocess
import sys

import numpy as np
import opwright
import pytest


@pytest.fixture(scope="module")
def moved_prefix(run, source_dir, tmp_path_factory):
    folder = tmp_path_factory.mktemp("install")
    run("cmake", "-S", source_dir, "-B", folder / "build", "-DOPWRIGHT_EXAMPLES=OFF")
    run("cmake", "--install", folder / "build", "--prefix", folder / "first")
    shutil.rmtree(folder / "build")
    return (folder / "first").rename(folder / "moved here")


def build(run, project, way, *options, targets):
    run("cmake", "-GNinja", "-B", "build", f"-DWAY={way}", *options, cwd=project)
    run("cmake", "--build", "build", "--target", *targets, cwd=project)
    return project / "build"


def assert_triples(folder):
    library = opwright.load(next(folder.glob("libportable_ops.*")))
    assert library.triple(np.ones(2, np.float32)).tolist() == [3, 3]


def test_find_package_from_a_moved_prefix(run, project, moved_prefix):
    prefix = f"-DCMAKE_PREFIX_PATH={moved_prefix}"
    assert_triples(build(run, project, "find_package", prefix, targets=["portable_ops"]))


@pytest.mark.slow
def test_programs_link_the_installed_host(run, project, moved_prefix):
    targets = ["app", "app_shared"]
    folder = build(
        run, project, "find_package", f"-DCMAKE_PREFIX_PATH={moved_prefix}", targets=targets
    )
    for program in ("app", "app_shared"):
        assert run(folder / program) == "3\n"
        if sys.platform == "linux":
            assert "python" not in run("readelf", "--dynamic", folder / program).split("PATH")[0]


def test_add_subdirectory(run, project, source_dir):
    assert_triples(
        build(run, project, "add_subdirectory", f"-DFROM={source_dir}", targets=["portable_ops"])
    )


def test_fetch_content(run, project, source_dir, tmp_path):
    repository = tmp_path / "repository"
    for name in ("cmake", "include"):
        shutil.copytree(source_dir / name, repository / name)
    shutil.copy(source_dir / "CMakeLists.txt", repository)
    run("git", "init", "-b", "main", cwd=repository)
    run("git", "add", ".", cwd=repository)
    run(
        "git",
        "-c",
        "user.name=test",
        "-c",
        "user.email=test@example.com",
        "commit",
        "-m",
        "All",
        cwd=repository,
    )
    assert_triples(
        build(run, project, "fetch", f"-DFROM={repository.as_uri()}", targets=["portable_ops"])
    )


def test_a_missing_pytorch_is_named(project, source_dir):
    options = ["-DWAY=add_subdirectory", f"-DFROM={source_dir}", "-DCMAKE_FIND_ROOT_PATH=/nothing"]
    options.append("-DCMAKE_FIND_ROOT_PATH_MODE_INCLUDE=ONLY")
    done = subprocess.run(
        ["cmake", "-B", "build", *options], cwd=project, capture_output=True, text=True, check=False
    )
    assert "my_ops needs torch. Install PyTorch" in " ".join(done.stderr.split())


@pytest.mark.slow
def test_plain_cmake_builds_the_examples(run, source_dir, tmp_path):
    run("cmake", "-S", source_dir, "-B", tmp_path, "-DOPWRIGHT_CUDA=OFF")
    run("cmake", "--build", tmp_path, "--target", "example_addition")
    assert "examples::add_constant(Tensor x" in run(tmp_path / "bin" / "example_addition")
