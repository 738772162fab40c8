"""Names the device that ./dev gpu checks."""

import os

import torch


def device_type() -> str | None:
    """OPWRIGHT_GPU_DEVICE=cpu tries the checks themselves on a machine with no GPU."""
    if chosen := os.environ.get("OPWRIGHT_GPU_DEVICE"):
        return chosen
    if torch.cuda.is_available():
        return "cuda"
    return "mps" if torch.backends.mps.is_available() else None


def description(device: str) -> str:
    name = torch.cuda.get_device_name() if device == "cuda" else device
    return f"{name}, PyTorch {torch.__version__}"
