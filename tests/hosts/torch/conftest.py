import pytest
import torch


@pytest.fixture(scope="session")
def ops(torch_ops):
    """torch.ops, with the test ops loaded."""
    loaded = torch_ops("torch_test_ops")
    assert torch.ops.opwright.errors() == []
    return loaded


@pytest.fixture(autouse=True)
def _seed():
    torch.manual_seed(0)


@pytest.fixture
def leaf():
    """Makes a random float64 tensor that requires grad."""
    return lambda *sizes: torch.randn(sizes, dtype=torch.float64, requires_grad=True)
