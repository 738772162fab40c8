"""A folder's opwright.toml says what `load` builds."""

import shutil

import numpy as np
import opwright
import pytest

SOURCE = """
#include <opwright/kernel.hpp>
#include "value.hpp"
OPWRIGHT_CPU_KERNEL(value, (opwright::Out<float, ""> out)) { out() = VALUE; }
OPWRIGHT_LIBRARY(recipe, m) { m.def(value); }
"""
RECIPE = """sources = ["src/é b.cpp"]
cuda_sources = ["broken.cu"]
include_dirs = ["headers"]
flags = ["-DBASE=40"]
"""


@pytest.fixture
def folder(tmp_path):
    for name, text in {
        "src/é b.cpp": SOURCE,
        "headers/value.hpp": "#define VALUE (BASE + MORE)",
        "broken.cu": "no C++",
    }.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(text)
    return tmp_path


@pytest.mark.parametrize("text", [RECIPE, "\N{BOM}" + RECIPE.replace("\n", "\r\n")])
def test_only_what_is_listed_is_built(folder, text):
    (folder / "opwright.toml").write_bytes(text.encode())
    assert opwright.load(folder, flags=["-DMORE=2"], cuda=False).value() == 42


@pytest.mark.skipif(shutil.which("pkg-config") is None, reason="there is no pkg-config")
def test_a_part_needs_its_package(folder, monkeypatch):
    (folder / "more.pc").write_text("Name: more\nDescription:\nVersion: 2\nCflags: -DMORE=3\n")
    monkeypatch.setenv("PKG_CONFIG_PATH", str(folder))
    parts = '[with."more >= 2"]\n[with."more >= 3"]\nsources = ["broken.cu"]\n'
    (folder / "opwright.toml").write_text(RECIPE + parts, encoding="utf-8")
    with pytest.warns(UserWarning, match="pkg-config finds no more >= 3") as caught:
        assert opwright.load(folder, cuda=False).value() == 43
    assert [warning.filename for warning in caught] == [__file__]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", 'it lists no "sources"'),
        (b"sources = [a.cpp]", "line 1"),
        (b'source = ["broken.cu"]', '"source" is none of sources, '),
        (b'sources = "broken.cu"', "must be a list of strings"),
        (b'sources = ["gone.cpp"]', "there is no .*gone.cpp"),
        (b'sources = ["headers"]', "headers is no source file"),
        (b"with = 3", '"with" holds a table for each package'),
        (b"[with.absent]\nflag = []", '"flag" is none of'),
        ("sources = []".encode("utf-16"), "'utf-8' codec can't decode"),
    ],
)
def test_a_wrong_file_is_named(folder, content, message):
    (folder / "opwright.toml").write_bytes(content)
    with pytest.raises(opwright.CompileError, match=f"opwright.toml: .*{message}"):
        opwright.load(folder)


@pytest.mark.parametrize("name", ["opwright.TOML", "Opwright.toml", "opwright.toml.txt"])
def test_a_file_under_a_similar_name_is_not_passed_over(folder, name):
    (folder / name).write_bytes(RECIPE.encode())
    with pytest.raises(opwright.CompileError, match=f"{name} would not be read"):
        opwright.load(folder)


def test_a_listed_file_gets_the_options_also_alone(folder):
    text = RECIPE.replace("src/é b.cpp", "alone.cpp")
    (folder / "opwright.toml").write_bytes(text.encode())
    (folder / "alone.cpp").write_text(SOURCE)
    assert opwright.load(folder / "alone.cpp", flags=["-DMORE=1"]).value() == 41


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"cuda": True}, "only .cu files get kernels for a GPU"),
        ({"hip_flags": ["-O2"]}, "only .cu files get kernels for a GPU"),
        ({"flags": ["-lm"]}, "Move it to link_flags"),
        ({"link_flags": ["-DMORE=1"]}, "Move it to flags"),
        ({"flags": ["-DMORE=1 -DBASE=1"]}, "is taken as one word"),
    ],
)
def test_an_option_that_would_do_nothing_is_refused(folder, options, message):
    with pytest.raises(ValueError, match=message):
        opwright.load(folder / "src", **options)


RANDOM = np.random.default_rng(0)
MATRICES = RANDOM.standard_normal((3, 70, 70), np.float32)
PIXELS = RANDOM.integers(256, size=(300, 300, 3), dtype=np.uint8)


@pytest.mark.parametrize(
    ("folder", "op", "arguments"),
    [
        pytest.param("addition", "add_constant", MATRICES[:1], marks=pytest.mark.slow),
        ("attention", "attention", MATRICES),
        pytest.param("grayscale", "grayscale", [PIXELS], marks=pytest.mark.slow),
        ("matmul", "matmul", MATRICES[:2]),
    ],
)
def test_an_example_loads_as_cmake_builds_it(source_dir, built_library, folder, op, arguments):
    """The plain products round differently from the tuned ones."""
    loaded = opwright.load(source_dir / "examples" / folder, cuda=False, flags=["-O1"])
    built = opwright.load(built_library("examples_portable"))
    np.testing.assert_array_equal(getattr(loaded, op)(*arguments), getattr(built, op)(*arguments))
