"""What nvcc makes of formulas and rows for the CPU."""

import subprocess

import torch


def test_no_cpu_loop_calls_its_body_through_a_pointer(built_library):
    library = built_library("examples_portable")
    symbols = subprocess.check_output(["nm", library], text=True).splitlines()
    loops = [name for name in symbols if "6Clones" in name]
    assert any("run_range" in name for name in loops)
    assert any("run_rows" in name for name in loops)
    assert [name for name in loops if "__nv_hdl_wrapper_t" in name] == []


def test_the_cpu_kernels_of_a_cuda_build_run(examples):
    x = torch.randn(7, 109)
    torch.testing.assert_close(examples.softmax(x), x.softmax(1))
    torch.testing.assert_close(examples.swiglu(x, x[0]), torch.nn.functional.silu(x) * x[0])
