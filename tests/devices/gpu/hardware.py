"""Names the device that ./dev gpu checks."""

import os
import sys

import torch


def device_type() -> str | None:
    """OPWRIGHT_GPU_DEVICE=cpu tries the checks themselves on a machine with no GPU."""
    if chosen := os.environ.get("OPWRIGHT_GPU_DEVICE"):
        return chosen
    if torch.cuda.is_available():
        return "cuda"
    return "mps" if torch.backends.mps.is_available() else None


if __name__ == "__main__":
    print(device_type() or sys.exit(f"PyTorch {torch.__version__} sees no CUDA or MPS device."))
