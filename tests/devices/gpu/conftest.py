import pytest


@pytest.fixture(scope="session")
def device():
    from devices.gpu.hardware import device_type

    return device_type() or pytest.skip("PyTorch sees no CUDA or MPS device")


@pytest.fixture(scope="session")
def cuda(device):
    return device if device == "cuda" else pytest.skip("this needs a CUDA device")
