"""Finds PyTorch's own error for a lack of memory. The stable ABI gives only a status."""

import sys

from ... import _lost_errors


def explain(size: int, device: str) -> str:
    """A kernel that got no memory calls this, to ask for as many bytes again. It gives PyTorch's
    reason, or nothing if they have become free."""
    torch = sys.modules["torch"]
    try:
        torch.empty(size, dtype=torch.uint8, device=device)
    except RuntimeError as error:
        _lost_errors.of_allocators.keep(error)
        return str(error)
    return ""
