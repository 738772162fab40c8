import subprocess
import sys

import pytest
import torch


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
