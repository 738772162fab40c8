"""Lists, random numbers and the other kinds of parameter on real hardware, against the CPU."""

import pytest
import torch
from torch.utils._pytree import tree_map


@pytest.fixture(scope="module")
def ops(single_source, torch_ops):
    return torch_ops("signature_ops").signatures


def ragged():
    return [torch.randn(size) for size in (0, 1, 4097, 1_000_000)]


CALLS = {
    "embed": lambda: (torch.randn(9, 33), torch.randint(9, (4, 5)).int()),
    "convert": lambda: (torch.randn(9999) * 300, torch.float8_e4m3fn),
    "mix": lambda: tuple(torch.randn(2, 999, dtype=torch.complex64)),
    "masked": lambda: (torch.randn(2, 3, 4, 5), torch.randn(3, 1, 5)),
    "squared_norms": lambda: (ragged(),),
    "squared_norms_backward": lambda: (torch.randn(4), ragged()),
    "noise": lambda: (9999, torch.tensor([1, 2], dtype=torch.int32)),
}


@pytest.mark.parametrize("name", CALLS)
def test_agrees_with_the_cpu(ops, device, name):
    op, arguments = getattr(ops, name), CALLS[name]()
    on_gpu = tree_map(lambda x: x.to(device) if torch.is_tensor(x) else x, arguments)
    torch.testing.assert_close(op(*on_gpu), op(*arguments), check_device=False)
