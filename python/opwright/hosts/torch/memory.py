"""Restores PyTorch's own error for a lack of memory. The stable ABI gives only a status."""

import sys
import threading

_failed = threading.local()


def explain(size: int, device: str) -> str:
    """A kernel that got no memory calls this, to ask for as many bytes again. It gives PyTorch's
    reason, or nothing if they have become free."""
    torch = sys.modules["torch"]
    try:
        torch.empty(size, dtype=torch.uint8, device=device)
    except RuntimeError as error:
        _failed.last = type(error), str(error)
        return str(error)
    return ""


def restore_type(error: RuntimeError) -> None:
    """Raises if `error` has lost its type, such as torch.OutOfMemoryError, in C++."""
    kind, reason = vars(_failed).pop("last", (RuntimeError, ""))
    if not isinstance(error, kind) and reason in str(error):
        raise kind(str(error)) from None
