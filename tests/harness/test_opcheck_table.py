"""Runs torch.library.opcheck on each broken op, and compares with the table in README.md."""

import re
from pathlib import Path

import pytest
import torch

PAGE = Path(__file__).with_name("README.md")
ROWS = re.findall(r"^\| `(\w+)` \|.*\| `\w+` \| (passes|fails|varies) \|$", PAGE.read_text(), re.M)


@pytest.fixture(scope="module")
def broken(built_library):
    torch.ops.load_library(built_library("broken_ops"))
    return torch.ops.broken


def opcheck_passes(op, name):
    shape = (15,) if name == "depends_on_threads" else (3, 5)
    dtype = torch.float16 if name == "sums_in_half" else torch.float32
    x = torch.rand(shape, dtype=dtype, requires_grad=name == "wrong_gradient")
    results = torch.library.opcheck(op, (x,), raise_exception=False)
    return all(result == "SUCCESS" for result in results.values())


def test_the_table_has_every_broken_op(broken):
    names = {name for name in torch.ops.opwright.ops() if name.startswith("broken::")}
    rules = {"broken::wrong_gradient_backward", "broken::wrong_tangent_jvp"}
    assert {f"broken::{name}" for name, _ in ROWS} == names - rules


@pytest.mark.parametrize(("name", "verdict"), ROWS)
def test_opcheck_gives_the_verdict_in_the_table(broken, name, verdict):
    if verdict == "varies":
        pytest.skip("the verdict depends on what the allocator's memory happens to hold")
    assert opcheck_passes(getattr(broken, name).default, name) == (verdict == "passes")
