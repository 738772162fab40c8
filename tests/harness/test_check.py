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
from opwright.hosts.torch import full
from opwright.testing import check

PAGE = Path(__file__).with_name("README.md")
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


@pytest.fixture(scope="module", params=[False, True], ids=["release", "debug"])
def drawn(request):
    return opwright.load(Path(__file__).with_name("drawn_kernels.cpp"), debug=request.param)


@pytest.fixture(scope="module")
def ports(built_library):
    """The same functions by hand, with `.as_is()`, and without it."""
    torch.ops.load_library(built_library("broken_ops"))
    for space in ("by_hand", "adopted", "ported"):
        torch.library.register_fake(f"{space}::python_rules", lambda x: x.new_empty(1))
        torch.library.register_autograd(f"{space}::python_rules", lambda ctx, grad: 3 * grad)
    return torch.ops.by_hand, torch.ops.adopted, torch.ops.ported


def findings(*args, **options):
    with pytest.raises(AssertionError) as raised:
        check(*args, **options)
    return str(raised.value)


def failed_checks(*args, **options):
    return re.findall(r"fails the (\w+) check", findings(*args, **options))


def verdict(*args, **options):
    """The checks that fail, which may be none."""
    try:
        check(*args, **options)
    except AssertionError as error:
        return re.findall(r"fails the (\w+) check", str(error))
    return []


def custom_op(function):
    return torch.library.custom_op(f"checked::{function.__name__}", function, mutates_args=())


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

    for op in (most, torch.ops.checked.most):
        assert failed_checks(op, reference=torch.clone) == ["reference"]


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
    check(aten.nonzero.default, (X,))
    check(aten.sum.dim_IntList, (X, [0]), {"dtype": torch.float64})


def cases_of_built_in_ops():
    aten = torch.ops.aten
    generator = torch.Generator().manual_seed(0)
    x, y, image, kernel = (
        torch.randn(size, generator=generator)
        for size in ((4, 6), (4, 6), (2, 3, 6, 6), (2, 3, 3, 3))
    )
    rows = torch.tensor([3, 0, 1, 1])
    return [
        (aten.native_dropout.default, (x, 0.5, True)),
        (aten.dropout.default, (x, 0.0, True)),
        (aten.bernoulli.default, (x.sigmoid(),)),
        (aten.normal_.default, (x,)),
        (aten.native_layer_norm.default, (x, [6], y[0], y[1], 1e-5)),
        (aten._softmax.default, (x.t(), 1, False)),
        (aten.mul.Tensor, (x[:1].expand(4, 6), y)),
        (aten.mm.default, (x, y.t())),
        (aten.convolution.default, (image, kernel, None, [1], [0], [1], False, [0], 1)),
        (aten.max_pool2d_with_indices.default, (image, [2, 2])),
        (aten.sort.default, (x,)),
        (aten.embedding.default, (x, rows)),
        (aten.index_add.default, (x, 0, rows, y)),
        (aten.masked_select.default, (x, y > 0)),
        (aten.binary_cross_entropy.default, (x.sigmoid(), (y > 0).float())),
        (aten.abs.default, (torch.complex(x, y).conj(),)),
        (aten.view.default, (x, [24])),
        (aten.neg.default, (x.relu().to_sparse(),)),
    ]


@pytest.mark.parametrize(
    ("op", "args"), cases_of_built_in_ops(), ids=lambda x: str(x)[:40] * callable(x)
)
def test_built_in_ops_pass(op, args):
    check(op, args)


def test_a_built_library_is_checked_through_the_stable_adapter(lib):
    with torch.autograd.profiler.profile() as profile:
        check(lib.softmax, (X,), skip="gradient")
    names = {event.name for event in profile.function_events if "softmax" in event.name}
    assert names == {"examples::softmax"}
    assert "examples::softmax" not in full.names()


@pytest.mark.parametrize(
    "sample",
    [
        torch.arange(24.0).view(2, 3, 4).transpose(1, 2),
        torch.arange(24.0).view(4, 6)[1:, 1::2],
        torch.arange(3.0).expand(2, 3),
        torch.arange(6, dtype=torch.bfloat16)[1:],
        np.arange(12, dtype=np.float32).reshape(3, 4).T[::2],
    ],
    ids=["transposed", "sliced", "expanded", "offset", "numpy"],
)
def test_a_sample_is_taken_as_it_is_given(sample):
    given = torch.as_tensor(sample)

    def only_the_sample(x: torch.Tensor) -> torch.Tensor:
        assert (x.dtype, x.stride()) == (given.dtype, given.stride())
        assert x.storage_offset() == given.storage_offset()
        assert torch.equal(x, given)
        return x * 2

    op = custom_op(only_the_sample)
    op.register_fake(lambda x: x * 2)
    skipped = check(torch.ops.checked.only_the_sample, (sample,), reference=lambda x: x + x)
    assert any(line.startswith("layout: the op refuses x ") for line in skipped)
    assert "gradient: the op has no backward" in skipped


def test_integers_of_a_sample_keep_their_values():
    seen = set()

    def lengths(x: torch.Tensor) -> torch.Tensor:
        seen.add(tuple(x.tolist()))
        return x.cumsum(0)

    _op = custom_op(lengths)
    assert "fake: the op has no fake" in check(torch.ops.checked.lengths, (torch.tensor([3, 1]),))
    assert seen == {(3, 1)}


@pytest.mark.parametrize(
    ("name", "sample", "skip", "expected"),
    [
        ("twice", X, (), ["gradient"]),
        ("python_rules", X, (), ["fake", "gradient"]),
        ("channels_last", X.t(), "gradient", []),
        ("ignores_strides", X, "gradient", ["layout"]),
        ("ignores_strides", X.t(), "gradient", ["layout"]),
        ("writes_input", X.t(), (), ["schema"]),
        ("returns_input", X, (), ["schema"]),
    ],
)
def test_a_port_does_not_change_the_verdict(ports, name, sample, skip, expected):
    for ops in ports:
        if hasattr(ops, name):  # A full port mends some faults.
            assert verdict(getattr(ops, name), (sample,), skip=skip) == expected, ops


def test_a_refused_dtype_stops_nothing(ports):
    for ops in ports:
        arguments = ops.channels_last, (X.t(),)
        options = {"dtypes": ["bfloat16", "float64"], "skip": "gradient"}
        assert failed_checks(*arguments, reference=torch.exp, **options) == ["reference"]
        refused = [line for line in check(*arguments, **options) if line.startswith("dtype")]
        assert ["bfloat16" in line for line in refused] == [True, False]


def test_a_declared_dtype_that_raises_is_one_finding_among_others():
    @opwright.op("checked::picky", dtypes=["float16", "float32"])
    def picky(x: Annotated[opwright.In, "n"], out: Annotated[opwright.Out, "n"]):
        assert x.dtype != np.float16
        out[1:] = x[1:]

    assert failed_checks(picky, reference=torch.clone) == ["call", "reference"]


def test_an_overrun_at_a_size_of_zero_is_a_finding_with_its_sizes(drawn):
    assert re.search(r"bounds check: .*out.*\n.* n: 0\n", findings(drawn.scatter))
    assert re.search(r"bounds check: .*table.*\n.*table: float32 \[0\]", findings(drawn.gather))
    assert "inputs  x: float32 [0]" in findings(drawn.first_or_nothing)
    assert failed_checks(drawn.scatter, reference=lambda _, __, n: torch.ones(n)) == [
        "bounds",
        "reference",
    ]


def test_an_overrun_is_found_though_it_only_moves_what_lies_outside(drawn):
    message = "bounds check: the kernel writes to {} at the flat index 3, but it has 3 elements"
    for dtype in (torch.float32, torch.int32, torch.bool):
        assert message.format("out") in findings(drawn.long_copy, (torch.ones(3, dtype=dtype),))
    assert message.format("x") in findings(drawn.long_relu, (torch.ones(3),))


def test_a_size_of_zero_may_be_refused(drawn):
    assert any("refuses a size of 0" in line for line in check(drawn.careful_scatter))


def test_an_index_error_in_python_is_no_refusal():
    @opwright.op("checked::first", dtypes=["float32"])
    def first(x: Annotated[opwright.In, "n"], out: Annotated[opwright.Out, ""]):
        out[...] = x[0]

    assert failed_checks(first) == ["bounds"]


@pytest.mark.parametrize("seed", range(3))
def test_atomics_pass_and_a_race_is_only_taken_for_one(drawn, seed):
    check(drawn.atomic_sum, seed=seed)
    check(drawn.compact, seed=seed)
    assert verdict(drawn.racy_sum, seed=seed) in (["threads"], [])  # It may get away with it.


def test_a_sum_that_cancels_is_no_fault(drawn):
    half = torch.rand(50_000, generator=torch.Generator().manual_seed(0)) - 0.5
    check(drawn.atomic_sum, (torch.cat([half, -half.flip(0), torch.tensor([1e-3])]),))


def test_scratch_memory_is_not_zeroed(drawn):
    assert failed_checks(drawn.stale_scratch) == ["unwritten"]


def test_a_broken_rule_of_rows_is_one_finding(drawn):
    assert failed_checks(drawn.each_adds) == ["rows"]


@pytest.mark.slow
def test_a_slow_kernel_gets_smaller_calls(drawn):
    assert any(line.startswith("threads: the op is slow") for line in check(drawn.triples))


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
    with pytest.raises(RuntimeError, match="no kernel for the dtypes that were asked for"):
        check(lib.swiglu, dtypes=["int8"])
    with pytest.raises(TypeError, match="tolerance is a pair"):
        check(lib.add, tolerance=1e-3)
    with pytest.raises(RuntimeError, match="gradients is none of the checks"):
        check(lib.add, skip=["gradients"])
    with pytest.raises(RuntimeError, match="no input to check it with"):
        check(unported.no_gradient)


def test_a_crash_names_the_op_and_the_sizes(built_library, tmp_path):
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
    assert "the check of unported::crashes (call), with x: float32 [1]" in done.stderr
