"""`load_source`, and the cell magic in a real IPython."""

import pickle
import sys

import numpy as np
import opwright
import pytest
import torch
from IPython.core.interactiveshell import InteractiveShell
from opwright.build import compile

SOURCE = """\
#include <opwright/kernel.hpp>
OPWRIGHT_KERNEL(shift, (opwright::In<T, "n"> x, opwright::Out<T, "n"> out)) {
  for (int64_t i = 0; i < x.numel(); ++i) out[i] = x[i] + 1;
}
OPWRIGHT_LIBRARY(notebook, m) { m.def(shift).dtypes<double>(); }
"""


@pytest.fixture(scope="module")
def shell():
    shell = InteractiveShell.instance()
    shell.run_cell("%load_ext opwright").raise_error()
    yield shell
    InteractiveShell.clear_instance()


def test_a_cell_can_be_edited_and_run_again(shell):
    shell.push({"x": torch.zeros(1).double()})
    edited = SOURCE.replace("> out))", "> out, double by = 5))").replace("+ 1", "+ by")
    for source, expected in ((SOURCE, 1), (edited, 5), (SOURCE, 1)):
        shell.run_cell(f"%%opwright lib\n{source}").raise_error()
        assert shell.run_cell("shift(x).item(), lib.shift(x).item()").result == (expected,) * 2
        assert torch.ops.notebook.shift(shell.user_ns["x"]) == expected


def test_an_error_points_at_the_line_of_the_cell(shell):
    error = shell.run_cell("%%opwright\n" + SOURCE.replace("+ 1", "+ missing")).error_in_exec
    assert isinstance(error, opwright.CompileError)
    assert str(error).splitlines()[1].startswith("  <cell>:4: for (int64_t i = 0;")


def test_a_wrong_option_shows_the_usage(shell):
    assert "usage: %%opwright" in str(shell.run_cell(f"%%opwright --fast\n{SOURCE}").error_in_exec)


def test_importing_the_package_adds_the_magic(python):
    code = """
        from IPython.core.interactiveshell import InteractiveShell
        shell = InteractiveShell.instance()
        shell.run_cell("import opwright")
        print(shell.find_cell_magic("opwright") is not None)"""
    assert python(code) == "True"


def test_a_text_is_pickled_with_its_library():
    lib = pickle.loads(pickle.dumps(opwright.load_source(f"\n{SOURCE}", name="cell")))
    assert lib.shift(np.zeros(1)) == 1


def test_a_long_build_shows_progress(monkeypatch, capsys):
    monkeypatch.setattr(compile, "_PROGRESS_SECONDS", 0.05)
    compile._run([sys.executable, "-c", "import time; time.sleep(0.3)"], bool)
    assert "opwright: still at work" in capsys.readouterr().err
