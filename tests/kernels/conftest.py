import jax
import opwright
import pytest
import torch

jax.config.update("jax_num_cpu_devices", 4)


@pytest.fixture(scope="session")
def lib(built_library):
    return opwright.load(built_library("formula_ops"))


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


@pytest.fixture
def on_threads():
    """Gives `run(count, function)`."""
    before = torch.get_num_threads()

    def run(count, function):
        torch.set_num_threads(count)
        return function()

    yield run
    torch.set_num_threads(before)
