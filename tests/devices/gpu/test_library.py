"""The library's own CUDA code on real hardware. The ops are in tests/devices/cuda/checks.cu."""

import pytest
import torch


@pytest.mark.parametrize(
    "name",
    ["int8", "uint8", "int16", "int32", "int64", "float16", "bfloat16", "float32", "float64"],
)
def test_atomics_lose_no_update(checks, device, name):
    ones = torch.ones(1, dtype=getattr(torch, name), device=device)
    totals = ones.new_zeros(1001)
    checks.scatter_add(totals, torch.arange(100_000, device=device) // 100, ones.expand(100_000))
    assert totals.tolist() == [100] * 1000 + [0]


def test_halves_round_like_pytorch(checks, device):
    x = torch.randint(-(2**31), 2**31, (1 << 22,)).int().view(torch.float32)
    dtypes = [torch.float16, torch.bfloat16]
    for got, dtype in zip(checks.round_to_halves(x.to(device)), dtypes, strict=True):
        torch.testing.assert_close(got.cpu(), x.to(dtype), rtol=0, atol=0, equal_nan=True)
