"""The library's own CUDA code on real hardware. The ops are in tests/devices/cuda/checks.cu."""

import subprocess
import sys

import pytest
import torch


@pytest.fixture(scope="module")
def checks(cuda, built_library):
    torch.ops.load_library(built_library("cuda_checks"))
    return torch.ops.cuda_checks


@pytest.mark.parametrize(
    "name",
    ["int8", "uint8", "int16", "int32", "int64", "float16", "bfloat16", "float32", "float64"],
)
def test_atomics_lose_no_update(checks, name):
    ones = torch.ones(1, dtype=getattr(torch, name), device="cuda")
    totals = ones.new_zeros(1001)
    checks.scatter_add(totals, torch.arange(100_000, device="cuda") // 100, ones.expand(100_000))
    assert totals.tolist() == [100] * 1000 + [0]


def test_halves_round_like_pytorch(checks):
    x = torch.randint(-(2**31), 2**31, (1 << 22,)).int().view(torch.float32)
    dtypes = [torch.float16, torch.bfloat16]
    for got, dtype in zip(checks.round_to_halves(x.cuda()), dtypes, strict=True):
        torch.testing.assert_close(got.cpu(), x.to(dtype), rtol=0, atol=0, equal_nan=True)


def test_indices_go_beyond_32_bits(checks):
    count = 2**32 + 1000
    if torch.cuda.mem_get_info()[0] < count + 2**30:
        pytest.skip("this needs 5 GiB of free GPU memory")
    x = torch.full((count,), 255, dtype=torch.uint8, device="cuda")
    checks.number_elements(x)
    for start in (0, 2**31 - 500, count - 2000):
        assert x[start : start + 2000].tolist() == [i % 251 for i in range(start, start + 2000)]


def test_a_failed_check_is_a_device_assertion(checks, built_library):
    # It spoils the CUDA context, so it gets a process of its own.
    program = f"""
import torch
torch.ops.load_library({str(built_library("cuda_checks"))!r})
ones = torch.ones(1, dtype=torch.int64, device="cuda")
torch.ops.cuda_checks.scatter_add(ones.clone(), ones, ones)
torch.cuda.synchronize()
"""
    run = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert "an index is out of range" in run.stdout + run.stderr
    assert "device-side assert" in run.stderr
