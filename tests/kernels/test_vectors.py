"""The loops become vector code, and each width of vectors gives right results."""

import os
import platform
import re
import subprocess
import sys
from pathlib import Path

import pytest

pytestmark = pytest.mark.skipif(
    platform.machine() != "x86_64" or sys.platform != "linux",
    reason="it reads x86-64 code on Linux",
)

CALLS = """
import sys, numpy as np, opwright
lib = opwright.load(sys.argv[1])
x = np.random.default_rng(0).standard_normal((50, 109), np.float32)
assert not lib.square_less(x, x * x).any()
np.testing.assert_allclose(lib.softplus(x), np.logaddexp(0, x), rtol=1e-6)
np.testing.assert_allclose(lib.centre(x), x - x.mean(1, keepdims=True), atol=1e-6)
"""


def run_with(vectors, library):
    command, env = (
        [sys.executable, "-c", CALLS, library],
        {**os.environ, "OPWRIGHT_VECTORS": vectors},
    )
    return subprocess.run(command, env=env, capture_output=True, text=True)


@pytest.mark.parametrize("vectors", ["baseline", "avx2", "avx512"])
def test_each_width_runs_and_parallel_for_never_fuses(built_library, vectors):
    done = run_with(vectors, built_library("formula_ops"))
    assert done.returncode == 0, done.stderr


def test_a_wrong_setting_is_refused(built_library):
    assert "OPWRIGHT_VECTORS is sse, not" in run_with("sse", built_library("formula_ops")).stderr


def is_from_clang(library):
    return b"clang version" in Path(library).read_bytes()


def functions_of(library):
    """The instructions of each function, by its mangled name."""
    text = subprocess.check_output(["objdump", "-d", "--no-show-raw-insn", library], text=True)
    return dict(re.findall(r"^\w+ <(\w+)>:\n(.*?)\n\n", text, re.MULTILINE | re.DOTALL))


@pytest.mark.parametrize(
    ("library", "op", "copies"),
    [
        *[
            ("formula_ops", op, 3)
            for op in ("softplus", "smooth", "waves", "angles", "power", "kinks", "roots")
        ],
        ("formula_ops", "affine", 9),
        ("examples_portable", "swiglu", 9),
        *[("examples_portable", op, 3) for op in ("cross_entropy", "cross_entropy_backward")],
    ],
)
def test_float_arithmetic_is_in_vectors(built_library, library, op, copies):
    """One copy for each dtype but double, and for each derivative of a formula."""
    functions = functions_of(built_library(library))
    own = "|".join(
        f"{len(name)}{name}" for name in (f"opwright_formula_{op}", f"opwright_tag_{op}")
    )
    for clone, register in (("6avx512E", "zmm"), ("4avx2E", "ymm")):
        loops = [
            code
            for name, code in functions.items()
            if clone in name and re.search(own, name) and "run_pieces" not in name
        ]
        wide = [code for code in loops if f"%{register}" in code]
        # Beside the doubles of `sin`, Clang fills only half of the widest vector with floats.
        floats = "ymm" if op == "waves" and is_from_clang(built_library(library)) else register
        arithmetic = rf"v(mul|sqrt|fmadd\d+)ps .*%({floats}|{register})"
        assert sum(bool(re.search(arithmetic, code)) for code in wide) >= copies


@pytest.mark.parametrize(("op", "count"), [("rms_norm", 2), ("layer_norm", 4), ("softmax", 4)])
def test_each_pass_of_a_rowwise_formula_is_in_vectors(built_library, op, count):
    """A reduction has a pass for its value and one for its gradient. Two give the results."""
    library = built_library("examples_portable")
    functions = functions_of(library)

    def in_vectors(kind, instruction, least):
        own = rf"6ClonesI\w*CpuPasses\w*\dopwright_formula_{op}Ef\w*6{kind}\w*4avx2E"
        passes = [code for name, code in functions.items() if re.search(own, name)]
        assert not [code for code in passes if re.search(r"\bcall ", code)]
        return sum(len(re.findall(rf"{instruction} .*%ymm", code)) >= least for code in passes)

    # A loop adds to four vectors of lanes. GCC folds them with three more additions.
    assert (
        in_vectors("reduceI", r"v(add|max|fmadd\d+)ps", 4 if is_from_clang(library) else 7) == count
    )
    assert in_vectors("finish", r"v(add|mul|div|fmadd\d+)ps", 4) == 2


@pytest.mark.parametrize(
    ("op", "instruction"),
    [
        ("heat", "vmaskmovps"),
        ("squared_norm", r"vfmadd\d+ps"),
        ("column_sums", "vaddps"),
        ("column_spans", "vpaddq"),
        ("moments", r"vfmadd\d+ps"),
        ("arg_extremes", "vpcmpgtq"),
    ],
)
def test_stencils_sums_and_structs_are_in_vectors(built_library, op, instruction):
    library = built_library("formula_ops")
    if "fmadd" in instruction and is_from_clang(library):
        instruction = f"({instruction}|vmulps)"  # Clang fuses only within one expression.
    functions = functions_of(library)
    own = [code for name, code in functions.items() if re.search(f"tag_{op}T.*4avx2E", name)]
    assert re.search(rf"{instruction} .*%ymm", "".join(own))


def test_no_loop_leaves_its_clone_for_a_lambda(built_library):
    """The lambda would be compiled without the wide instructions."""
    for library in ("formula_ops", "examples_portable"):
        clones = [
            code for name, code in functions_of(built_library(library)).items() if "4avx2E" in name
        ]
        assert clones
        assert not re.findall(r"call .*<(_ZZNK?8opwright\w+)>", "".join(clones))


def test_no_wide_instruction_lies_outside_the_clones(built_library):
    functions = functions_of(built_library("formula_ops"))
    wide = [name for name, code in functions.items() if re.search("%[yz]mm", code)]
    assert wide
    assert [name for name in wide if "6Clones" not in name] == []
