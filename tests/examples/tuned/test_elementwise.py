import itertools
import platform

import numpy as np
import pytest
import torch


def test_the_best_instruction_set_is_first_and_all_are_tested(use_instruction_set):
    names = list(itertools.takewhile(bool, map(use_instruction_set, itertools.count())))
    use_instruction_set(0)
    vector_sets = {"AVX512": [b"AVX3", b"AVX2"], "AVX2": [b"AVX2"]}
    if platform.machine() in ("arm64", "aarch64"):
        assert names[0].startswith(b"NEON")
    else:
        assert names[:-1] == vector_sets.get(torch.backends.cpu.get_cpu_capability(), [])
        assert names[-1] in (b"SCALAR", b"EMU128")
    assert len(names) <= 3


def formula(image):
    red, green, blue = np.moveaxis(image.numpy().astype(np.float32), -1, 0)
    luma = (np.float32(0.21) * red + np.float32(0.71) * green) + np.float32(0.07) * blue
    return torch.from_numpy(luma.astype(np.uint8))


@pytest.fixture(scope="module")
def all_colours():
    levels = torch.arange(256, dtype=torch.uint8)
    image = torch.stack(torch.meshgrid(levels, levels, levels, indexing="ij"), dim=-1)
    return image, formula(image)


def test_grayscale_of_every_colour(tuned, all_colours):
    image, expected = all_colours
    assert torch.equal(tuned.grayscale(image), expected)


def test_grayscale_of_every_length(tuned):
    pixels = torch.randint(256, (1, 201, 3), dtype=torch.uint8)
    for width in range(200):
        image = pixels[:, 1 : 1 + width]
        assert torch.equal(tuned.grayscale(image), formula(image))


def assert_equal(actual, expected):
    torch.testing.assert_close(actual, expected, rtol=0, atol=0, equal_nan=True)


@pytest.mark.parametrize("value", [10, 0, -0.3, 1e-7, 65504, 3.4e38, torch.inf, torch.nan])
def test_add_constant_rounds_like_the_plain_kernel(tuned, plain, dtype, value):
    bits = torch.arange(-(2**15), 2**15, dtype=torch.int16)
    if dtype == torch.float32:
        bits = torch.stack([bits[torch.randperm(len(bits))], bits], dim=1).flatten()
    x = bits.view(dtype)
    assert_equal(tuned.add_constant(x, value), plain.add_constant(x, value))


def test_add_constant_of_every_length(tuned, dtype):
    values = torch.randn(200_003).to(dtype)
    for x in [values, values[0], *(values[1:end] for end in range(1, 70))]:
        assert_equal(tuned.add_constant(x), x + 10)


@pytest.mark.parametrize("other", [torch.float64, torch.int32, torch.int64])
def test_the_plain_kernel_serves_the_other_dtypes(tuned, other):
    x = torch.arange(5, dtype=other)
    assert_equal(tuned.add_constant(x), x + 10)
