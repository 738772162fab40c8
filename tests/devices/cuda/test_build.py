"""What a build by nvcc shows on a machine with no GPU. ./dev cuda runs this."""

import ctypes
import json
import os
import shlex
import subprocess

import pytest
import torch
from torch.nn.functional import scaled_dot_product_attention


@pytest.fixture(scope="module")
def checks(built_library):
    torch.ops.load_library(built_library("cuda_checks"))
    return torch.ops.cuda_checks


@pytest.mark.parametrize("target", ["examples_portable", "examples_torch"])
def test_the_library_needs_no_cuda_library_to_load(built_library, target):
    headers = subprocess.check_output(["readelf", "-d", built_library(target)], text=True)
    needed = [line for line in headers.splitlines() if "NEEDED" in line]
    assert needed
    assert not [line for line in needed if "libcuda" in line]


def test_the_examples_and_their_gradients_have_cuda_kernels(examples):
    assert torch.ops.opwright.errors() == []
    trained = ["add", "add_constant", "attention", "matmul", "roi_align"]
    for name in ["grayscale", *trained, *[f"{name}_backward" for name in trained]]:
        assert {"CPU", "CUDA"} <= set(torch.ops.opwright.describe(f"examples::{name}")["devices"])


def test_the_cpu_kernels_run(examples, checks):
    x, y = torch.randn(2, 300, 300, dtype=torch.float64)
    assert torch.equal(examples.add(x, y), x + y)
    torch.testing.assert_close(examples.matmul(x, y), x @ y)
    torch.testing.assert_close(examples.attention(x, y, y), scaled_dot_product_attention(x, y, y))
    image = torch.randint(256, (300, 300, 3), dtype=torch.uint8)
    assert torch.equal(examples.grayscale(image), examples.grayscale_aten(image))
    assert torch.equal(checks.round_to_halves(x.float())[1], x.float().bfloat16())
    assert torch.equal(checks.scaled(x), 2 * x)


def test_a_failed_check_on_the_cpu_is_an_exception(checks):
    with pytest.raises(RuntimeError, match="cuda_checks::scatter_add: an index is out of range"):
        checks.scatter_add(torch.zeros(2), torch.tensor([2]), torch.ones(1))


@pytest.fixture
def simulated_cuda(built_library):
    """Makes tensors that reach the CUDA kernels. With no driver, each launch fails."""
    try:
        ctypes.CDLL("libcuda.so.1")
    except OSError:
        if not torch.backends.cuda.is_built():
            torch.ops.load_library(built_library("simulated_devices"))
            return lambda *sizes: torch.ops.simulated.to(torch.ones(sizes), "cuda:0")
    pytest.skip("this needs a CPU build of PyTorch, and no CUDA driver")


@pytest.mark.parametrize("name", ["add", "matmul"])
def test_a_failed_launch_names_the_op(examples, simulated_cuda, name):
    op = getattr(examples, name)
    with pytest.raises(RuntimeError, match=f"examples::{name}: CUDA launch failed: .*driver"):
        op(simulated_cuda(2, 2), simulated_cuda(2, 2))


def test_deterministic_mode_refuses_only_what_adds_floats(checks, examples, simulated_cuda):
    x = simulated_cuda(2)
    index = torch.ops.simulated.to(torch.zeros(2, dtype=torch.int64), "cuda:0")
    torch.use_deterministic_algorithms(True)
    try:
        with pytest.raises(RuntimeError, match="no deterministic kernel for CUDA"):
            checks.scatter_add(simulated_cuda(2), index, x)
        with pytest.raises(RuntimeError, match="CUDA launch failed"):
            examples.add(x, x)
    finally:
        torch.use_deterministic_algorithms(False)


def test_grayscale_rounds_each_step(build_dir, tmp_path):
    commands = json.loads((build_dir / "compile_commands.json").read_text())
    (entry,) = [entry for entry in commands if entry["file"].endswith("grayscale.cu")]
    words = [word for word in shlex.split(entry["command"]) if "--generate-code" not in word]
    words[words.index("-c")] = "-ptx"
    words[words.index("-o") + 1] = tmp_path / "grayscale.ptx"
    subprocess.run(words, cwd=entry["directory"], check=True)
    # ptxas may fuse a plain mul.f32, but never one that names its rounding.
    ptx = (tmp_path / "grayscale.ptx").read_text()
    assert "mul.rn.f32" in ptx
    assert "mul.f32" not in ptx
    assert "fma." not in ptx


def test_a_register_spill_would_fail_the_build(tmp_path):
    (tmp_path / "spill.cu").write_text("""
        __global__ void __launch_bounds__(1024, 2) spill(volatile float* x) {
          float held[64];
          for (int i = 0; i < 64; ++i) held[i] = x[i];
          for (int i = 0; i < 64; ++i) x[i] = held[63 - i];
        }""")
    command = ["nvcc", *shlex.split(os.environ["CUDAFLAGS"]), "-arch=sm_80", "-cubin", "spill.cu"]
    run = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert run.returncode != 0
    assert "spilled" in run.stderr
