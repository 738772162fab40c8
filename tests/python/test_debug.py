"""A debug build, from CMake and from `load`."""

from pathlib import Path

import numpy as np
import opwright
import pytest
import torch


@pytest.fixture(scope="module")
def faulty(built_library):
    return opwright.load(built_library("faulty_ops"))


@pytest.fixture(params=[np, torch], ids=["numpy", "torch"])
def ones(request):
    return lambda *shape: request.param.ones(shape, dtype=request.param.float32)


def test_an_index_names_the_op_the_argument_and_the_shape(faulty, ones):
    assert faulty.reads_at(ones(2, 3), 1, 2) == 1
    for i, j in ((0, 3), (-1, 0)):
        message = rf"faulty::reads_at: x: the index \[{i}, {j}\] is outside the shape \[2, 3\]"
        with pytest.raises(RuntimeError, match=message):
            faulty.reads_at(ones(2, 3), i, j)
    with pytest.raises(RuntimeError, match=r"all\[1\]: the flat index \[6\] is outside .*\[2, 3\]"):
        faulty.writes_at([ones(9, 9), ones(2, 3)], 6)


def test_an_unwritten_out(faulty, ones):
    assert faulty.fills(ones(3), 3).tolist() == [1, 1, 1]
    with pytest.raises(RuntimeError, match=r"faulty::fills: .* not write out\[2\] of \[3\]"):
        faulty.fills(ones(3), 2)
    with pytest.raises(RuntimeError, match=r"not write out\[0\]"):
        faulty.adds_to_garbage(ones(1))


def test_a_write_to_an_in(faulty, ones):
    with pytest.raises(RuntimeError, match=r"writes to x\[1, 0\] of \[3, 2\], which is an In"):
        faulty.spoils(ones(2, 3).T)


def test_what_only_looks_unwritten_passes(faulty, ones):
    calls = np.array(0)
    assert (faulty.writes_the_mark(calls).tolist(), calls) == ([-1, -1], 1)
    assert faulty.first(ones(3), needs_copy=False)[0].tolist() == [1]


def test_only_at_or_may_leave_a_view_of_fixed_sizes(faulty, ones):
    assert faulty.shifts(ones(1, 3), 0).tolist() == [[1, 1, 1]]
    with pytest.raises(RuntimeError, match=r"x: the index \[0, 3\] is outside the shape \[1, 3\]"):
        faulty.shifts(ones(1, 3), 1)


def test_a_summed_tensor_checks_its_index(faulty):
    assert faulty.adds_at(2).tolist() == [0, 0, 1]
    with pytest.raises(RuntimeError, match=r"out: the index \[3\] is outside"):
        faulty.adds_at(3)


VARIABLE = "changes a variable of the body.*row.reduce"
NESTED = "loops do not nest.*plain `for`"
ROW_FAULTS = {
    "each sets a variable": VARIABLE,
    "once sets a variable": VARIABLE,
    "sum sets a variable": VARIABLE,
    "scan sets a variable": VARIABLE,
    "body writes first": "writes to state outside a loop.*row.once",
    "body writes last": "writes to state outside a loop",
    "body writes scratch": "writes to scratch memory outside a loop",
    "body writes local": "writes to row.local outside a loop",
    "loop in once": NESTED,
    "sum in each": NESTED,
    "reads the call before": r"out\[2, 1\] of \[4, 9\] depends on their order.*row.scan",
    "reads the row before": r"state\[2\] of \[4\] depends on their order",
    "each adds to one element": r"state\[2\] of \[4\] depends on their order",
}


@pytest.mark.parametrize("fault", ROW_FAULTS)
def test_a_row_that_would_be_wrong_on_a_gpu(faulty, ones, fault):
    with pytest.raises(RuntimeError, match=f"rows: a row breaks a rule: .*{ROW_FAULTS[fault]}"):
        faulty.rows(ones(4, 9).cumsum(1), ones(4), fault)


@pytest.mark.parametrize("shape", [(4, 0), (4, 9), (3, 40_000), (3000, 20)])
def test_sound_rows_pass_and_are_right(faulty, shape):
    x, state = torch.rand(shape), torch.ones(shape[0])
    expected = x + x.sum(1, keepdim=True) + x.cumsum(1)
    torch.testing.assert_close(faulty.rows(x, state), expected, rtol=1e-5, atol=0)
    torch.testing.assert_close(faulty.rows(x, state, "atomic sum"), expected, rtol=1e-5, atol=0)
    assert state[2].item() == pytest.approx(1 + x[2].sum().item() / 3, rel=1e-4)
    torch.testing.assert_close(faulty.cpu_rows(x), x.sum(1))


def test_only_load_with_debug_checks():
    source = Path(__file__).parent / "sources/faulty.cpp"
    x = np.ones((2, 3), np.float32)
    with pytest.raises(RuntimeError, match="outside the shape"):
        opwright.load(source, debug=True, flags=["-O0", "-g0"]).reads_at(x, 0, 3)
    assert opwright.load(source, flags=["-O0"]).reads_at(x, 0, 3) == 1
