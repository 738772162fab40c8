"""More than 2^31 elements, too little memory, and a device assertion."""

import subprocess
import sys

import pytest
import torch

GIB = 2**30


@pytest.fixture
def needs(single_source):
    """Skips the test unless the device has so many GiB to spare."""

    def require(gibibytes):
        if single_source == "cuda" and torch.cuda.mem_get_info()[0] < gibibytes * GIB:
            pytest.skip(f"this needs {gibibytes} GiB of free GPU memory")

    yield require
    torch.cuda.empty_cache()


def test_a_loop_goes_beyond_32_bits(checks, single_source, needs):
    needs(5)
    count = 2**32 + 1000
    x = torch.full((count,), 255, dtype=torch.uint8, device=single_source)
    checks.number_elements(x)
    for start in (0, 2**31 - 500, count - 2000):
        assert x[start : start + 2000].tolist() == [i % 251 for i in range(start, start + 2000)]


@pytest.mark.parametrize("name", ["swiglu", "rms_norm", "cross_entropy"])
def test_formulas_and_rows_go_beyond_31_bits(examples, single_source, needs, name):
    needs(10)
    x = torch.ones(2**20 + 3, 2048, dtype=torch.bfloat16, device=single_source)
    x[-5:].normal_()

    def call(x):
        targets = torch.zeros(len(x), dtype=torch.int64, device=x.device)
        return getattr(examples, name)(x, targets if name == "cross_entropy" else x[-1])

    assert torch.equal(call(x)[-5:], call(x[-5:].clone()))


def test_too_little_memory_is_pytorchs_own_error_and_leaks_nothing(examples, cuda):
    x = torch.ones(2**20, device=cuda)
    before = torch.cuda.memory_allocated()
    with pytest.raises(torch.OutOfMemoryError):
        examples.swiglu(x[:, None], x)
    assert torch.cuda.memory_allocated() == before
    assert examples.add(x, x).mean().item() == 2


def test_a_failed_check_is_a_device_assertion(cuda, built_library):
    # It spoils the CUDA context, so it gets a process of its own.
    program = """
import sys, torch
torch.ops.load_library(sys.argv[1])
ones = torch.ones(1, dtype=torch.int64, device="cuda")
torch.ops.cuda_checks.scatter_add(ones.clone(), ones, ones)
torch.cuda.synchronize()
"""
    command = [sys.executable, "-c", program, built_library("cuda_checks")]
    run = subprocess.run(command, capture_output=True, text=True)
    assert "an index is out of range" in run.stdout + run.stderr
    assert "device-side assert" in run.stderr
