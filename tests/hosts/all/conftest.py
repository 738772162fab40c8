import jax
import opwright
import pytest

jax.config.update("jax_num_cpu_devices", 4)


@pytest.fixture(scope="session")
def lib(built_library):
    return opwright.load(built_library("gradient_ops"))
