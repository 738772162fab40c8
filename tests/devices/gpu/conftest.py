import pytest


@pytest.fixture(scope="session")
def device():
    from devices.gpu.hardware import device_type

    return device_type() or pytest.skip("PyTorch sees no CUDA or MPS device")


@pytest.fixture(scope="session")
def cuda(device):
    return device if device == "cuda" else pytest.skip("this needs a CUDA device")


@pytest.fixture(scope="session")
def single_source(device):
    """A device that runs loops and formulas. The CPU stands in for CUDA, to try the tests."""
    return device if device != "mps" else pytest.skip("MPS runs only Metal shaders")


@pytest.fixture(scope="session")
def opwright():
    return pytest.importorskip("opwright", reason="the Python package needs nanobind")


@pytest.fixture(scope="session")
def checks(single_source, torch_ops):
    """The ops of tests/devices/cuda/checks.cu."""
    return torch_ops("cuda_checks").cuda_checks
