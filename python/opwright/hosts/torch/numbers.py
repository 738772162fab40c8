"""Notices a real argument that would lose its derivative, or its tie to a dynamic size.

PyTorch makes it a plain number before any kernel sees it, so only Python can tell.
"""

import sys
from typing import Any

from . import private

Places = tuple[tuple[int, str], ...]  # The index and the name of each argument.


def places_in(op: Any) -> Places:
    """The arguments that hold real numbers, in every overload that has them."""
    real, other = set(), set()
    for arguments in private.arguments_of(op):
        for index, argument in enumerate(arguments):
            type_name = str(argument.type)
            if "Tensor" in type_name:
                other.add(index)
            elif "float" in type_name or "number" in type_name:
                real.add((index, argument.name))
    return tuple(sorted(place for place in real if place[0] not in other))


def refuse_derivative(op_name: str, name: str, value: Any) -> None:
    torch = sys.modules["torch"]
    if isinstance(value, list | tuple):
        for item in value:
            refuse_derivative(op_name, name, item)
    elif isinstance(value, torch.Tensor) and (
        (value.requires_grad and torch.is_grad_enabled())
        or torch.autograd.forward_ad.unpack_dual(value).tangent is not None
    ):
        raise TypeError(
            f"{op_name}: {name} is a number, so the tensor that is given for it would lose its "
            f'derivative. Pass {name}.detach(), or declare it as In<T, "">'
        )


def would_freeze_in_onnx(value: Any) -> bool:
    """Other tracers guard on the number. An ONNX model has no guards."""
    torch = sys.modules["torch"]
    if isinstance(value, list | tuple):
        return any(would_freeze_in_onnx(item) for item in value)
    return isinstance(value, torch.SymFloat | torch.SymInt) and torch.onnx.is_in_onnx_export()
