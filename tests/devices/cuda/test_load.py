"""`opwright.load` with nvcc."""

import numpy as np
import opwright
import pytest

SOURCE = """#include <opwright/kernel.hpp>
#include "factor.hpp"
inline float on_host(float x) { return x; }
OPWRIGHT_KERNEL(NAME, (opwright::In<T, "m 16"> x, opwright::Out<T, "m 16"> out)) {
  LOCAL
  ctx.for_each_row(x.size(0), [=] MARK(opwright::Row row) {
    const int64_t r = row.index();
    row.each(16, [&](int64_t j) { out(r, j) = VALUE; });
  });
}
OPWRIGHT_LIBRARY(loaded, m) { m.def(NAME).dtypes<TYPE>(); }
"""
RIGHT = {"NAME": "scale", "MARK": "OPWRIGHT_HD", "VALUE": "FACTOR * x(r, j)", "TYPE": "float"}
RIGHT["LOCAL"] = ""


@pytest.fixture
def load(tmp_path, monkeypatch):
    folder = tmp_path / "it's (1), $HOME; `exit`"
    folder.mkdir()
    (folder / "factor.hpp").write_text("#define FACTOR 2\n")
    monkeypatch.chdir(folder)
    monkeypatch.setenv("OPWRIGHT_CACHE_DIR", str(folder / "a cache"))

    def load(**changes):
        text = SOURCE
        for word, meaning in (RIGHT | changes).items():
            text = text.replace(word, meaning)
        return opwright.load_source(text, cuda=True, cuda_flags=["-arch=sm_80"])

    return load


def test_it_builds_once_and_quietly_in_a_folder_of_any_name(load, capsys):
    lib = load()
    assert lib.scale(np.ones((1, 16), "float32")).tolist() == [[2] * 16]
    assert "warning" not in capsys.readouterr().err
    assert load()._binary.path == lib._binary.path
    assert "compiling" not in capsys.readouterr().err


@pytest.mark.parametrize(
    ("changes", "advice"),
    [
        ({"MARK": ""}, "needs OPWRIGHT_HD"),
        ({"VALUE": "on_host(x(r, j))"}, "Put OPWRIGHT_HD before that function"),
        ({"LOCAL": "std::vector<int> list(16);", "VALUE": "list[j]"}, "ctx.on_device"),
        ({"NAME": "lerp"}, 'm.def(lerp_op).name("lerp")'),
        ({"VALUE": "j ? x(r, j - 1) : 0", "TYPE": "opwright::bfloat16"}, ": T(0)"),
    ],
)
def test_a_common_mistake_gets_its_fix(load, changes, advice):
    with pytest.raises(opwright.CompileError) as error:
        load(**changes)
    assert advice in str(error.value).partition("\n\n")[0]
