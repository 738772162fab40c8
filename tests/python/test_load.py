"""Loading sources and built libraries."""

import importlib.util
import os
import random
import sys
from pathlib import Path

import numpy as np
import opwright
import pytest

SOURCES = Path(__file__).parent / "sources"
X = np.array([2, 4], np.float32)


def test_a_source_file(monkeypatch):
    monkeypatch.chdir(SOURCES)
    lib = opwright.load("scale_add.cpp")
    x = np.array([1.0, 2.0])
    assert lib.scale_add(x, x, alpha=2.0).tolist() == [3.0, 6.0]
    assert opwright.load(SOURCES / "scale_add.cpp") is lib


def test_a_folder_with_options(tmp_path):
    (tmp_path / "op.cu").write_text("""
        #include <opwright/opwright.hpp>
        #include <factor.h>
        OPWRIGHT_KERNEL(times, (opwright::In<float, "2"> x, opwright::Out<float, ""> out)) {
          out() = FACTOR * x[0] + offset();
        }
        OPWRIGHT_LIBRARY(folder, m) { m.def(times); }
    """)
    (tmp_path / "offset.CC").write_text("float offset() { return 0.5F; }")
    (tmp_path / "build").mkdir()
    (tmp_path / "build/factor.h").write_text("float offset();")
    for ignored in ("._op.cpp", "build/probe.cpp", "notes.txt"):
        (tmp_path / ignored).write_text("not C++")
    lib = opwright.load(tmp_path, flags=f"-DFACTOR=10 -I{tmp_path}/build", cuda=False)
    assert lib.times(X) == 20.5


@pytest.mark.parametrize("in_place", [True, False], ids=["overwritten", "replaced"])
def test_a_rebuilt_library_runs_its_new_code(tmp_path, format1, in_place):
    path = tmp_path / "libops.so"
    path.write_bytes(format1)
    old = opwright.load(path)
    if not in_place:
        path.unlink()
    path.write_bytes(format1.replace(b"2.50\0", b"3.50\0"))
    assert opwright.load(path).scale(X).tolist() == [7, 14]
    assert old.scale(X).tolist() == [5, 10]


def test_a_library_that_needs_its_folder_is_loaded_there(tmp_path, format1):
    path = tmp_path / "libops.so"
    for default, expected in ((b"2.50\0", [5, 10]), (b"3.50\0", [7, 14])):
        path.unlink(missing_ok=True)
        path.write_bytes(format1.replace(b"2.50\0", default).replace(b"/ORIGIN", b"$ORIGIN"))
        lib = opwright.load(path)
        assert (lib._binary.path, lib.scale(X).tolist()) == (path, expected)
    with path.open("ab") as file:
        file.write(b"changed")
    with pytest.raises(RuntimeError, match="it was overwritten while loaded"):
        opwright.load(path)


def test_a_built_library_needs_no_compiler_and_no_cache(python, built_library):
    code = """
        import sys, numpy, torch, opwright
        lib = opwright.load(sys.argv[1])
        print(lib.scale(numpy.ones(1, "float32")), lib.scale(torch.ones(1)).tolist())
    """
    env = {**os.environ, "CXX": "no-such-compiler", "OPWRIGHT_CACHE_DIR": __file__}
    env.pop("OPWRIGHT_TORCH_HOST", None)
    assert python(code, built_library("format1"), env=env) == "[2.5] [2.5]"


def test_a_wrong_definition_raises_and_the_last_version_stays(tmp_path, format1):
    path = tmp_path / "libops.so"
    path.write_bytes(format1)
    lib = opwright.load(path)
    path.write_bytes(format1.replace(b"grad_out\0", b"gard_out\0"))
    with pytest.raises(RuntimeError, match=r"the parameter gard_out of .* matches nothing"):
        opwright.load(path)
    assert lib.scale(X).tolist() == [5, 10]


@pytest.mark.skipif(sys.platform != "linux", reason="the messages are those for ELF files")
@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda data: b"", "the file is empty"),
        (lambda data: b"version https://git-lfs", "it is not a shared library"),
        (lambda data: b"!<arch>\n", "it is a static archive"),
        (lambda data: data[: len(data) // 2], "the file is truncated"),
        (lambda data: data.replace(b"registry_v1", b"registry_v2"), "a newer release of opwright"),
        (
            lambda data: data + b"opwright torch host for PyTorch 1.13.",
            "1.13, but this is PyTorch 2",
        ),
    ],
)
def test_refuses_a_file_that_is_no_usable_library(tmp_path, format1, damage, message):
    path = tmp_path / "libops.so"
    path.write_bytes(damage(format1))
    with pytest.raises(RuntimeError, match=f"cannot load {path}: .*{message}"):
        opwright.load(path)


@pytest.mark.skipif(sys.platform != "linux", reason="only ELF files are parsed")
def test_damaged_headers_are_read_or_refused(tmp_path, format1):
    draw, path, verdicts = random.Random(0), tmp_path / "libops.so", set()
    sections = int.from_bytes(format1[40:48], "little")
    for _ in range(2000):
        data = bytearray(format1)
        for _ in range(draw.randint(1, 40)):
            start, end = draw.choice([(16, 700), (sections, len(data)), (0, len(data))])
            data[draw.randrange(start, end)] = draw.choice([0, 6, 29, 255, draw.randrange(256)])
        path.write_bytes(data)
        try:
            verdicts.add(opwright._binary.File.read(path).is_movable)
        except RuntimeError as error:
            verdicts.add("truncated" in str(error) and "truncated")
    assert {True, "truncated"} <= verdicts


def test_refuses_other_libraries(built_library):
    with pytest.raises(RuntimeError, match=r"format version 1000, .* Upgrade opwright"):
        opwright.load(built_library("format_from_the_future"))
    with pytest.raises(RuntimeError, match="it is no opwright library"):
        opwright.load(importlib.util.find_spec("numpy._core._multiarray_umath").origin)


def test_refuses_wrong_paths(tmp_path, built_library):
    with pytest.raises(FileNotFoundError, match=r"missing\.cpp"):
        opwright.load(tmp_path / "missing.cpp")
    with pytest.raises(FileNotFoundError, match="holds no source file"):
        opwright.load(tmp_path)
    with pytest.raises(ValueError, match="takes no options"):
        opwright.load(built_library("format1"), flags=["-O0"])
    with pytest.raises(RuntimeError, match=r"neither a source file \(\.cpp, .*\) nor a library"):
        opwright.load(Path(opwright.include_dir(), "opwright/opwright.hpp"))
    (tmp_path / "wide.cpp").write_text("int x;", encoding="utf-16")
    with pytest.raises(opwright.CompileError, match="saved as UTF-16"):
        opwright.load(tmp_path)
    (tmp_path / "wide.cpp").write_text("int x;")
    with pytest.raises(RuntimeError, match=r"defines no op.*OPWRIGHT_LIBRARY"):
        opwright.load(tmp_path)


@pytest.mark.slow
def test_nvcc_adds_cuda_kernels(source_dir):
    if not opwright.build.toolchain._nvcc_path():
        pytest.skip("there is no nvcc")
    lib = opwright.load(
        source_dir / "examples/grayscale/grayscale.cu", cuda=True, cuda_flags=["-arch=sm_80"]
    )
    assert set(lib._binary.ops["examples::grayscale"].devices) == {"CPU", "CUDA"}
    assert lib.grayscale(np.array([[[0, 100, 0]]], np.uint8)).tolist() == [[71]]
