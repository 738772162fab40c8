import subprocess
import sys
from pathlib import Path

import pytest
import torch
from core.compile_errors.driver import Checker, read_cases


@pytest.fixture(scope="module")
def ops(built_library):
    torch.ops.load_library(built_library("stable_extension"))
    return torch.ops.stable_ops


def test_the_schemas_are_inferred(ops):
    schemas = [
        str(op._schema)
        for op in (ops.scale.default, ops.fill.default, ops.fill.gpu, ops.describe.default)
    ]
    assert schemas == [
        "stable_ops::scale(Tensor x, float by=2.) -> Tensor",
        "stable_ops::fill(Tensor(a0!) out, *, float value=1.5) -> ()",
        "stable_ops::fill.gpu(Tensor(a0!) out, float value) -> ()",
        'stable_ops::describe(Tensor? x, SymInt[] sizes, str text="ab", bool flag=True)'
        " -> (SymInt, bool)",
    ]


def test_calls(ops):
    x = torch.ones(2)
    assert ops.scale(x).tolist() == [2, 2]
    assert ops.describe(x, [5, 10], flag=False) == (14, False)
    ops.fill(x)
    assert x.tolist() == [1.5, 1.5]


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("int32", [-1, 2**31 - 1]),
        ("uint8", [255]),
        ("float32", [1.5, -float("inf")]),
        ("long_double", [0.1]),
        ("optional", [None, -3, 0]),
        ("optional_bool", [None, False, True]),
        ("optional_text", [None, "", "longer than a short string"]),
        ("array", [[7]]),
        ("optional_array", [None, [0.5, -2.0]]),
        ("optionals", [[], [-1, None, 0]]),
        ("nested", [[[1, -2], [-128, 127]]]),
        ("texts", [["a", "longer than a short string"]]),
        ("borrowed", [None, [], [0.1, 0.2]]),
        ("dtypes", [[15, 1]]),  # PyTorch returns bfloat16 and int8 as these numbers.
        ("device", [None, torch.device("cpu"), torch.device("cuda", 1)]),
    ],
)
def test_values_of_every_type_arrive_and_return(ops, name, values):
    assert [getattr(ops, f"same_{name}")(torch.ones(1), value) for value in values] == values


def test_a_value_that_does_not_fit_is_refused(ops):
    x = torch.ones(1)
    assert ops.narrow_pair(x, -4, 2**61) == (-1.5, 2**62)
    for call, text in [
        (lambda: ops.narrow_pair(x, 128, 1), "add: expected an integer from -128 to 127"),
        (lambda: ops.narrow_pair(x, 0, -1), "scale: expected an integer from 0"),
        (lambda: ops.narrow_pair(x, 0, 2**62), "does not fit into the 64 signed bits"),
        (lambda: ops.same_float32(x, 1e39), "range of float32"),
        (lambda: ops.same_array(x, [1, 2]), "expected a list of 1, got 2"),
        (lambda: ops.same_nested(x, [[1, 200]]), "argument 1: expected an integer"),
    ]:
        with pytest.raises(RuntimeError, match=text):
            call()


@pytest.mark.slow
def test_a_type_that_cannot_cross_does_not_compile(source_dir, torch_includes, tmp_path):
    cases = Path(__file__).with_name("refused_types.hpp")
    checker = Checker(cases, tmp_path, [f"-I{source_dir}/include", *torch_includes])
    for case in read_cases(cases):
        checker.check(case)


def test_a_function_serves_only_its_device(ops):
    with pytest.raises(NotImplementedError, match="'CPU' backend"):
        ops.fill.gpu(torch.ones(1), 2.0)
    with pytest.raises(NotImplementedError, match="Meta"):
        ops.scale(torch.ones(1, device="meta"))


def test_wrong_definitions_are_printed(built_library):
    code = f"import torch; torch.ops.load_library({str(built_library('stable_extension'))!r})"
    printed = subprocess.run(
        [sys.executable, "-c", code], capture_output=True, text=True, check=True
    ).stderr
    assert "stable_ops::forgets" in printed
    assert "it returns nothing and mutates nothing" in printed
    assert "give the name with its namespace" in printed


@pytest.mark.skipif(sys.platform != "linux", reason="it reads ELF symbols")
def test_it_needs_nothing_of_pytorch_but_c_functions(built_library):
    needed = subprocess.check_output(["nm", "-DuC", built_library("stable_extension")], text=True)
    assert "aoti_torch_library_def" in needed
    assert [line for line in needed.splitlines() if "c10::" in line or " at::" in line] == []
