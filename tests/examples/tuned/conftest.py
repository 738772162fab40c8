import ctypes

import pytest
import torch


@pytest.fixture(scope="session")
def use_instruction_set(examples, built_library):
    """Selects the machine's instruction set of a rank, and gives its name or None."""
    library = ctypes.CDLL(built_library("examples_torch"))
    if not hasattr(library, "tuned_use_instruction_set"):
        pytest.skip("the examples were built without Highway")
    library.tuned_use_instruction_set.restype = ctypes.c_char_p
    return library.tuned_use_instruction_set


@pytest.fixture(params=[0, 1, 2], ids=["best", "second", "third"])
def tuned(request, examples, use_instruction_set):
    """torch.ops.examples on each instruction set. No machine has more than three."""
    if use_instruction_set(request.param) is None:
        pytest.skip(f"this machine has only {request.param} of the instruction sets")
    torch.manual_seed(0)
    yield examples
    use_instruction_set(0)


@pytest.fixture(scope="session")
def plain(built_library):
    torch.ops.load_library(built_library("plain_examples"))
    return torch.ops.plain


@pytest.fixture(params=[torch.float32, torch.float16, torch.bfloat16], ids=str)
def dtype(request):
    return request.param


@pytest.fixture(params=[1, 3, 8])
def threads(request):
    before = torch.get_num_threads()
    torch.set_num_threads(request.param)
    yield
    torch.set_num_threads(before)
