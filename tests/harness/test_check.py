"""opwright.testing.check, on opwright's ops and on others."""

import re
import subprocess
import sys
from pathlib import Path
from typing import Annotated

import ml_dtypes
import numpy as np
import opwright
import pytest
import torch
from opwright.testing import check

PAGE = Path(__file__).parents[2] / "docs" / "testing.md"
BROKEN = re.findall(
    r"^\| `(\w+)` \|.*\| `(\w+)` \| (?:passes|fails|varies) \|$", PAGE.read_text(), re.M
)
X = torch.arange(1.0, 7).view(2, 3)


@pytest.fixture(scope="module")
def lib(built_library):
    return opwright.load(built_library("examples_portable"))


@pytest.fixture(scope="module")
def unported(built_library):
    torch.ops.load_library(built_library("unported_ops"))
    torch.library.register_fake("unported::wrong_fake", lambda x: x.new_empty(x.shape[1:]))
    torch.library.register_autograd("unported::wrong_gradient", lambda ctx, grad: 3 * grad)
    return torch.ops.unported


def failed_checks(*args, **options):
    with pytest.raises(AssertionError) as raised:
        check(*args, **options)
    return re.findall(r"fails the (\w+) check", str(raised.value))


def test_a_right_op_passes(lib):
    def torch_rms_norm(x, weight, eps):
        return torch.nn.functional.rms_norm(x, weight.shape, weight, eps)

    x, w = torch.randn(4, 8), torch.randn(8)
    opwright.testing.check(lib.rms_norm, (x, w), reference=torch_rms_norm)
    torch.library.opcheck(torch.ops.examples.rms_norm, (x, w))


def test_inputs_are_drawn_or_given_as_arrays(lib):
    state = torch.get_rng_state()
    skipped = check(lib.add_constant, reference=lambda x: x + 10, dtypes=[torch.float32])
    assert "device: no CUDA device is available" in skipped
    check(lib.add_constant, (np.ones(3),), {"value": 2}, reference=lambda x, value: x + value)
    check(lib.add_constant, fixed={"value": 3.0}, reference=lambda x, _: x + 3, dtypes=["int64"])
    assert failed_checks(lib.add_constant, (X,), reference=torch.exp) == ["reference"]
    check(lib.add_constant, (np.ones((2, 3), ml_dtypes.bfloat16).T,), dtypes="bfloat16")
    assert torch.equal(state, torch.get_rng_state())


def test_an_op_in_python():
    @opwright.op("checked::most", dtypes=["float32"])
    def most(x: Annotated[opwright.In, "n"], out: Annotated[opwright.Out, "n"]):
        out[1:] = x[1:]

    assert failed_checks(most) == failed_checks(torch.ops.checked.most) == ["unwritten"]


def test_a_gradient_that_cannot_be_checked_is_listed():
    vector, result = Annotated[opwright.In, "n"], Annotated[opwright.Out, "n"]

    @opwright.op("checked::nan", dtypes=["float64"])
    def nan(x: vector, out: result):
        out[...] = np.nan

    @nan.backward
    def _(grad_out: vector, grad_x: result):
        grad_x[...] = 77 * grad_out

    assert any(line.startswith("gradient: a result is not finite") for line in check(nan))


def test_inference_mode_makes_no_difference(lib):
    with torch.inference_mode():
        check(lib.swiglu, (X.clone(), X.clone()))


def test_rounding_is_allowed_where_all_should_be_zero(lib):
    check(lib.add_constant, (0 * X, 1e-12), reference=lambda x, _: x.numpy())


@pytest.mark.parametrize(
    ("name", "expected"), [row for row in BROKEN if row[1] in ("schema", "layout", "gradient")]
)
def test_it_finds_what_the_cpp_harness_does(built_library, name, expected):
    torch.ops.load_library(built_library("broken_ops"))
    assert expected in failed_checks(getattr(torch.ops.broken, name), (X,))


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("ignores_strides", "layout"),
        ("writes_input", "schema"),
        ("returns_input", "schema"),
        ("stale_version", "version"),
        ("wrong_fake", "fake"),
    ],
)
def test_the_faults_of_an_op_that_was_never_ported(unported, name, expected):
    assert failed_checks(getattr(unported, name).default, (X,), skip=["gradient"]) == [expected]


def test_all_findings_are_given_at_once(unported):
    assert failed_checks(unported.wrong_gradient, (X,)) == ["gradient"]
    assert failed_checks(unported.ignores_strides, (X,)) == ["layout", "gradient"]
    with pytest.raises(AssertionError, match="it has no backward"):
        check(unported.no_gradient, (X,))


def test_right_ops_that_were_never_ported_pass(unported):
    aten = torch.ops.aten
    check(unported.refuses_strides, (X,), reference=lambda x: 2 * x, skip="gradient")
    check(aten.cumsum.default, (X, 1), reference=torch.cumsum)
    check(aten.add_.Tensor, (X, X), {"alpha": 2})
    check(aten.t.default, (X,))
    check(aten.cat.default, ([X, X.clone().requires_grad_()], 0))
    check(aten.nonzero.default, (X,), skip="fake")
    check(aten.sum.dim_IntList, (X, [0]), {"dtype": torch.float64})


def test_wrong_settings_are_refused(lib, unported):
    with pytest.raises(TypeError, match="choose one overload"):
        check(torch.ops.aten.add, (X, X))
    with pytest.raises(TypeError, match="expected an op"):
        check(torch.add, (X, X))
    with pytest.raises(TypeError, match="y is missing"):
        check(lib.add, (X,))
    with pytest.raises(TypeError, match="the arguments are a tuple"):
        check(lib.add_constant, X)
    with pytest.raises(TypeError, match="'fp32' is no dtype"):
        check(lib.add, dtypes=["fp32"])
    with pytest.raises(RuntimeError, match="no CPU kernel for the dtypes that were asked for"):
        check(lib.swiglu, dtypes=["int8"])
    with pytest.raises(TypeError, match="tolerance is a pair"):
        check(lib.add, tolerance=1e-3)
    with pytest.raises(RuntimeError, match="gradients is none of the checks"):
        check(lib.add, skip=["gradients"])
    with pytest.raises(RuntimeError, match="no input to check it with"):
        check(unported.no_gradient)


def test_a_crash_names_the_op(built_library, tmp_path):
    (tmp_path / "test_crash.py").write_text(f"""
def test_it():
    import opwright, torch
    torch.ops.load_library({str(built_library("unported_ops"))!r})
    opwright.testing.check(torch.ops.unported.crashes, (torch.ones(1),))
""")
    done = subprocess.run(
        [sys.executable, "-m", "pytest"], cwd=tmp_path, capture_output=True, text=True
    )
    assert done.returncode < 0
    assert "the check of unported::crashes" in done.stderr
