import opwright
import pytest
import torch
from signatures import runners


@pytest.fixture(scope="session")
def lib(built_library):
    return opwright.load(built_library("signature_ops"))


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


@pytest.fixture(params=runners.ALL, ids=lambda runner: runner.__name__)
def run(request, lib):
    """Gives `run(function, *tensors)` in each host, where `function` calls ops of `lib`."""
    return lambda function, *inputs: request.param(lib, function, inputs)
