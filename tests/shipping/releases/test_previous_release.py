"""What was compiled with each earlier release, beside what is compiled today."""

import functools
import os
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest

HERE = Path(__file__).parent
COMPILER = [os.environ.get("CXX", "c++"), "-std=c++20", "-fPIC"]
ORDERS = [("previous", "today"), ("today", "previous")]


def run(*command, cwd=None):
    done = subprocess.run(
        [*map(str, command)], cwd=cwd, capture_output=True, text=True, check=False
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def python(script):
    return run(sys.executable, "-c", textwrap.dedent(script))


@pytest.fixture(scope="module")
def headers(release, source_dir):
    return {"previous": release / "include", "today": source_dir / "include"}


@pytest.fixture(scope="session")
def compile_with(tmp_path_factory):
    @functools.cache
    def compile_with(release, include, *arguments):
        output = (
            tmp_path_factory.mktemp("built") / f"{release}.{'o' if '-c' in arguments else 'so'}"
        )
        run(*COMPILER, f"-I{include}", f"-DRELEASE={release}", "-o", output, *arguments, cwd=HERE)
        return output

    return compile_with


@pytest.fixture(scope="module")
def compile_both(headers, compile_with):
    """Gives each release's output of one compiler command."""
    return lambda *arguments: {
        release: compile_with(release, include, *arguments) for release, include in headers.items()
    }


@pytest.fixture(scope="module")
def portable(compile_both):
    return compile_both("-shared", "kernels.cpp")


@pytest.fixture(scope="module")
def objects(compile_both, torch_includes):
    """Each release's object files. One of them holds its PyTorch host."""
    aten = compile_both("-c", "-O2", *torch_includes, "aten_ops.cpp")
    kernels = compile_both("-c", "-O2", "kernels.cpp")
    return {release: [aten[release], kernels[release]] for release in aten}


@pytest.fixture
def link(torch_root, tmp_path):
    def link(name, *inputs):
        libraries = [f"-L{torch_root}/lib", "-ltorch_cpu", "-lc10"]
        run(*COMPILER, "-shared", *inputs, *libraries, "-o", tmp_path / f"{name}.so")
        return tmp_path / f"{name}.so"

    return link


def check_torch_ops(libraries, releases):
    python(f"""
        import pytest, torch
        for library in {[*map(str, libraries)]}:
            torch.ops.load_library(library)
        assert torch.ops.opwright.errors() == []
        assert torch.ops.shared.release() == "{releases[-1]}"
        for release in {releases}:
            ops = getattr(torch.ops, release)
            x = torch.ones(2, requires_grad=True)
            y = ops.shift(ops.scale_twice(x))
            y.sum().backward()
            assert (y.tolist(), x.grad.tolist()) == ([10, 11], [9, 9])
            assert torch.ops.opwright.describe(release + "::shift")["devices"] == ["CPU"]
            with pytest.raises(RuntimeError, match=release + "::scale: by: "):
                ops.scale(x, 300)
    """)


@pytest.mark.slow
@pytest.mark.parametrize("releases", ORDERS)
def test_two_pytorch_hosts_share_a_process(objects, link, releases):
    check_torch_ops([link(release, *objects[release]) for release in releases], releases)


@pytest.mark.slow
@pytest.mark.parametrize("releases", ORDERS)
def test_object_files_share_a_binary(objects, link, releases):
    """The linker keeps the first host, which then serves the other release's ops."""
    first, second = releases
    check_torch_ops([link("mixed", *objects[first], *objects[second])], releases)


def test_a_portable_library_loads(portable):
    python(f"""
        import numpy, opwright, torch
        library = opwright.load("{portable["previous"]}")
        assert library.shift(numpy.ones(2)).tolist() == [2, 3]
        assert library.shift(torch.ones(2), by=[4, 5]).tolist() == [5, 6]
    """)


def test_a_portable_library_runs_in_every_host(portable):
    pytest.importorskip("jax")
    import numpy as np
    import opwright
    from hosts.all.callers import HOSTS

    library = opwright.load(portable["previous"])
    for host in HOSTS:
        (result,) = host(library, "shift", {"x": np.ones(2), "by": [4, 5]})
        assert result.tolist() == [5, 6], host.__name__


@pytest.mark.slow
@pytest.mark.parametrize("releases", ORDERS)
def test_two_callers_share_their_symbols(compile_both, portable, releases):
    callers = compile_both("-shared", "-O2", "caller.cpp", "-ldl")
    python(f"""
        import ctypes
        for release, path in {[(release, str(callers[release])) for release in releases]}:
            call = ctypes.CDLL(path, ctypes.RTLD_GLOBAL)[release]
            assert call(b"{portable["previous"]}", b"previous::total") == 60
    """)
