import pytest
import torch


@pytest.fixture(scope="session")
def ops(built_library):
    """torch.ops, with the test ops loaded."""
    torch.ops.load_library(built_library("torch_test_ops"))
    assert torch.ops.opwright.errors() == []
    return torch.ops


@pytest.fixture(autouse=True)
def _seed():
    torch.manual_seed(0)


@pytest.fixture
def leaf():
    """Makes a random float64 tensor that requires grad."""
    return lambda *sizes: torch.randn(sizes, dtype=torch.float64, requires_grad=True)
