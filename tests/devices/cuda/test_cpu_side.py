"""What nvcc makes of formulas and rows, for the GPU and for the CPU."""

import re
import subprocess

import pytest
import torch


@pytest.fixture
def kernels(source_dir):
    """Gives the PTX of an example's kernels whose mangled names match a pattern."""

    def find(example, pattern):
        command = ["nvcc", "-std=c++20", "--extended-lambda", "--expt-relaxed-constexpr", "-ptx"]
        command += [f"-I{source_dir}/include", f"{source_dir}/examples/{example}/{example}.cu"]
        text = subprocess.check_output([*command, "-o", "-"], text=True)
        return [ptx for ptx in text.split(".entry ")[1:] if re.match(rf"\w*{pattern}", ptx)]

    return find


def test_formulas_load_and_store_sixteen_bytes_at_once(kernels):
    wide = kernels("swiglu", r"cuda_elementwise\w*Li[248]E")
    assert len(wide) == 3 * 4  # SwiGLU and its derivatives, in each dtype.
    for ptx in wide:
        for access in ("ld", "st"):
            assert re.search(rf"{access}\.global[.a-z]*\.(v4\.[fub]32|v2\.[fub]64)", ptx)
        assert ".local" not in ptx


@pytest.mark.parametrize("op", ["rms_norm", "softmax", "cross_entropy"])
def test_rows_reduce_by_shuffles(kernels, op):
    rows = kernels(op, rf"cuda_rows\w*tag_{op}(?!_)")
    assert len(rows) == 4
    for ptx in rows:
        assert all(word in ptx for word in ("shfl.sync", "bar.sync", "st.global"))


def test_a_grid_below_2_to_the_31_threads_divides_nothing(kernels):
    narrow = kernels("wave", r"cuda_gridILm\dEj")
    assert len(narrow) == 3 * 2  # Two stencils and a sum, in each dtype.
    for ptx in narrow:
        assert not re.search(r"\b(div|rem)\.[su]", ptx)
        assert ".local" not in ptx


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
