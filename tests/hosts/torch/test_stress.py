import contextlib
import resource
import sys
from pathlib import Path

import pytest
import torch


def resident_bytes():
    return int(Path("/proc/self/statm").read_text().split()[1]) * resource.getpagesize()


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="it reads the memory in use from /proc")
def test_a_million_calls_leave_memory_flat(ops, examples):
    x, longer = torch.ones(1, 1), torch.ones(2, 2)
    w = torch.ones(1, 1, requires_grad=True)
    calls = [
        (examples.add.default, (x, x)),
        (examples.attention.default, (w, x, x)),
        (ops.legacy.scale_add.default, (x, x)),
        (ops.schemas.total.default, ([[1], [2]],)),
        (ops.portable.scalars.default, ([1], "a")),
    ] * 10 + [(examples.add.default, (x, longer)), (ops.schemas.int8.default, (300,))]

    def run(count):
        for _ in range(count // len(calls) + 1):
            for op, arguments in calls:
                with contextlib.suppress(RuntimeError):
                    op(*arguments)

    run(20_000)
    before = resident_bytes()
    run(1_000_000)
    # One leaked allocation in every failing call would come to more.
    assert resident_bytes() - before < 1_000_000


def test_more_than_2_to_the_31_elements(examples):
    pixels = 2**31 // 3 + 1000
    image = torch.zeros(1, pixels, 3, dtype=torch.uint8)
    image[0, -1] = 200
    gray = examples.grayscale(image)
    assert gray[0, -2:].tolist() == [0, 198]


@pytest.mark.slow
def test_a_result_of_more_than_2_to_the_31_elements(examples):
    x = torch.zeros(2**31 + 5, dtype=torch.bfloat16)
    x[-1] = 1
    assert examples.add(x, x)[-2:].tolist() == [0, 2]


def test_sizes_whose_product_overflows_are_refused(ops):
    with pytest.raises(RuntimeError, match="square_zeros: the number of elements overflows"):
        ops.portable.square_zeros(2**32)
    with pytest.raises(RuntimeError, match="out would have a negative size: n = -1"):
        ops.portable.square_zeros(-1)
