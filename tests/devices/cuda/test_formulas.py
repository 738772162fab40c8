"""What nvcc makes of formulas and rows, for the GPU and for the CPU."""

import re
import subprocess

import pytest
import torch


@pytest.fixture(scope="module")
def kernels(built_library):
    """The PTX of each kernel of the examples, by its mangled name."""
    text = subprocess.check_output(
        ["cuobjdump", "-ptx", built_library("examples_portable")], text=True
    )
    return dict(re.findall(r"\.entry (\w+)\((.*?)\n\}\n\n", text, re.DOTALL))


def test_formulas_load_and_store_sixteen_bytes_at_once(kernels):
    wide = [ptx for name, ptx in kernels.items() if re.search("cuda_elementwise.*Li[248]E", name)]
    assert len(wide) == 3 * 4  # SwiGLU and its derivatives, in each dtype.
    for ptx in wide:
        for access in ("ld", "st"):
            assert re.search(rf"{access}\.global[.a-z]*\.(v4\.[fub]32|v2\.[fub]64)", ptx)
        assert ".local" not in ptx


@pytest.mark.parametrize("op", ["rms_norm", "softmax", "cross_entropy"])
def test_rows_reduce_by_shuffles(kernels, op):
    rows = [ptx for name, ptx in kernels.items() if re.search(rf"cuda_rows.*tag_{op}(?!_)", name)]
    assert len(rows) == 4
    for ptx in rows:
        assert all(word in ptx for word in ("shfl.sync", "bar.sync", "st.global"))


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
