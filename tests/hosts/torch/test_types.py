import re

import pytest
import torch


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("int8", -128),
        ("int32", 2**31 - 1),
        ("uint64", 2**63 - 1),
        ("float32", 0.5),
        ("float32", float("inf")),
        ("float16", 65504.0),
        ("scalar", 3),
        ("scalar", 2.5),
        ("scalar", 1 + 2j),
        ("symint", -5),
        ("device", torch.device("cuda:3")),
        ("ints", [1, -2]),
        ("ints", []),
        ("pair", [True, False]),
        ("strings", ["é", ""]),
        ("maybe_reals", None),
        ("maybe_reals", [0.25]),
        ("reductions", ["mean", "sum"]),
    ],
)
def test_values_make_the_round_trip(ops, name, value):
    assert getattr(ops.schemas, name)(value) == value


@pytest.mark.parametrize(
    ("name", "value", "message"),
    [
        ("int8", 128, "expected an integer from -128 to 127, got 128"),
        ("int32", -(2**31) - 1, "expected an integer from -2147483648 to 2147483647"),
        ("uint64", -1, "expected an integer from 0 to"),
        ("ints", [1, 2**40], "got 1099511627776"),
        ("float32", 1e39, "expected a number in the range of float32, got 1e+39"),
        ("float16", 7e4, "expected a number in the range of a 16-bit float, got 70000.0"),
        ("pair", [True], "expected a list of 2, got 1"),
        ("reductions", ["max"], "expected sum or mean"),
    ],
)
def test_a_value_that_does_not_fit_is_an_error(ops, name, value, message):
    with pytest.raises(RuntimeError, match=f"^schemas::{name}: value: .*{re.escape(message)}"):
        getattr(ops.schemas, name)(value)


def test_a_result_that_does_not_fit_is_an_error(ops):
    with pytest.raises(RuntimeError, match="schemas::huge: 18446744073709551615 does not fit"):
        ops.schemas.huge()


def test_borrowed_lists(ops):
    assert ops.schemas.total([[1, 2], [], list(range(10))], [100]) == 148


def test_a_type_of_the_users(ops):
    x = torch.tensor([1.0, 3.0])
    assert (ops.schemas.reduce(x).item(), ops.schemas.reduce(x, "sum").item()) == (2, 4)


@pytest.mark.parametrize("second", [False, True])
def test_mixed_results(ops, second):
    a, b, rest, whole, real = ops.schemas.mixed(torch.zeros(()), second)
    assert (a, b, rest, whole, real) == (1, 2 if second else None, [3, 4], 5, 6.5)


def test_generator(ops):
    got = ops.schemas.noise(torch.zeros(3), torch.Generator().manual_seed(7))
    assert torch.equal(got, torch.rand(3, generator=torch.Generator().manual_seed(7)))


def test_scalars_of_a_portable_kernel(ops):
    assert ops.portable.scalars([4, 9], "abc").tolist() == [2, 9, 3, -1, 1]
    assert ops.portable.scalars([], "", 0.5, False).tolist() == [0, 0, 0, 0.5, 0]
    with pytest.raises(RuntimeError, match="portable::scalars: sizes: expected an integer from"):
        ops.portable.scalars([2**31], "")
