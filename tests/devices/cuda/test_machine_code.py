"""What an H100 would run. ./dev cuda builds it, and fails if a register is spilled."""

import functools
import re
import subprocess

import pytest


@functools.cache
def disassembled(file, architecture):
    """The instructions of each kernel, by its mangled name."""
    text = subprocess.check_output(["cuobjdump", "-sass", "-arch", architecture, file], text=True)
    return {
        part.split()[0]: re.findall(r"\*/\s+(?:@!?U?P\d )?([A-Z][\w.]*)", part)
        for part in text.split("Function : ")[1:]
    }


@pytest.fixture
def kernels(build_dir):
    """Gives the instructions of those kernels of a source whose names match a pattern."""

    def find(source, pattern, count, architecture="sm_90"):
        (file,) = build_dir.rglob(f"{source}.cu.o")
        every = disassembled(file, architecture)
        found = [" ".join(code) for name, code in every.items() if re.search(pattern, name)]
        assert len(found) == count
        return found

    return find


def most_loads_in_flight(code):
    """Between two stores or branches."""
    return max(part.count("LDG") for part in re.split(r"STG|BRA", code))


def assert_is_wide(code):
    assert re.search(r"LDG\.E\S*\.128", code)
    assert re.search(r"STG\.E\S*\.128", code)
    assert not re.search(r"\b(LDL|STL)", code)


def test_formulas_load_and_store_sixteen_bytes_at_once(kernels):
    for code in kernels("swiglu", r"cuda_elementwise\w*Li[248]E", count=3 * 4):
        assert_is_wide(code)


@pytest.mark.parametrize(("name", "ops"), [("rms_norm", 2), ("layer_norm", 1), ("softmax", 1)])
def test_a_row_that_fits_is_read_once_and_stays_in_registers(kernels, name, ops):
    for step in ("Value", "Backward", "Jvp"):
        for code in kernels(name, rf"cuda_rowwise\w*?{step}Step\w*Lb1EEEvi", count=4 * ops):
            assert_is_wide(code)
            # A backward also reads the sums of a first tensor that is broadcast.
            assert step == "Backward" or code.rindex("LDG") < code.index("SHFL")


def test_other_formulas_with_a_fixed_number_of_reductions_spill_nothing(kernels):
    pattern = r"cuda_rowwise\w*formula_(logsumexp|add_norm|span)"
    for code in kernels("rowwise", pattern, count=4 * 3 * 2, architecture="sm_80"):
        assert not re.search(r"\b(LDL|STL)", code)


def test_a_loop_keeps_several_loads_in_flight(kernels):
    for code in kernels("add", r"cuda_loop\w*tag_addT", count=6):
        assert most_loads_in_flight(code) >= 8


def test_rows_keep_several_loads_in_flight_and_sum_in_a_butterfly(kernels):
    for code in kernels("cross_entropy", r"cuda_rows", count=2 * 4):
        assert most_loads_in_flight(code) >= 4
        assert "SHFL.UP" not in code


def test_a_grid_below_2_to_the_31_threads_divides_nothing(kernels):
    for code in kernels("wave", r"cuda_gridILm\dEj", count=3 * 2):
        assert not re.search(r"I2F\S*\.RP|\b(LDL|STL)", code)  # A division starts with the first.


def test_float8_is_converted_by_an_instruction(kernels):
    (code,) = kernels("ops", r"tag_quantize", count=1)
    assert "E4M3" in code
