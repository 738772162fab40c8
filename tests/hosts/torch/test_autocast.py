import pytest
import torch
from torch.testing import assert_close


@pytest.fixture(autouse=True)
def _autocast():
    with torch.autocast("cpu", torch.bfloat16):
        yield


def test_lower_precision_takes_one_half_and_one_float(examples):
    a, b = torch.randn(2, 3, requires_grad=True), torch.randn(3, 2).bfloat16()
    out = examples.matmul(a, b)
    assert_close(out, a @ b)
    out.sum().backward()
    assert a.grad.dtype == torch.float32


def test_each_policy(ops, examples):
    full, half = torch.ones(2, 2), torch.ones(2, 2).bfloat16()
    assert ops.aten_ops.gram_low(full).dtype == torch.bfloat16
    assert ops.aten_ops.gram_full(half).dtype == torch.float32
    assert examples.add(half, full).dtype == torch.float32
    assert examples.add(half, half).dtype == torch.bfloat16
    assert examples.attention(full, half, full).dtype == torch.bfloat16


def test_float64_and_integers_stay(examples):
    for dtype in (torch.float64, torch.int32):
        assert examples.add(torch.ones(1, dtype=dtype), torch.ones(1, dtype=dtype)).dtype == dtype
    double = torch.ones(1, 1, dtype=torch.float64)
    assert examples.matmul(double, double).dtype == torch.float64


def test_a_view_with_a_fixed_type_keeps_it(ops):
    assert ops.portable.scaled(torch.ones(2), torch.tensor(3.0)).dtype == torch.bfloat16


def test_without_a_policy_only_a_composite_body_is_cast(ops):
    assert ops.aten_ops.gram(torch.ones(2, 2)).dtype == torch.float32
    assert ops.aten_ops.gram_composite(torch.ones(2, 2)).dtype == torch.bfloat16


@pytest.mark.parametrize("asked", [torch.bfloat16, torch.float32])
def test_cast_back_leaves_the_dtype_that_is_asked_for(ops, asked):
    out, same = ops.portable.convert(torch.ones(2), out_dtype=asked)
    assert (out.dtype, same.dtype) == (asked, torch.float32)
    assert ops.aten_ops.retype(torch.ones(2).bfloat16(), asked).dtype == asked


def test_cast_back_leaves_a_fixed_dtype(ops):
    same, total = ops.portable.with_total(torch.ones(257).bfloat16())
    assert (same.dtype, total.item()) == (torch.bfloat16, 257)
    assert ops.aten_ops.retype(same).dtype == torch.bfloat16


def test_a_composite_op_keeps_its_policy_under_vmap(ops):
    assert torch.vmap(ops.aten_ops.gram_composite_full)(torch.ones(2, 2, 2)).dtype == torch.float32
