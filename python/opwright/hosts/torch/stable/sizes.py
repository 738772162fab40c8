"""What the engine computes with where sizes are symbolic."""

import operator
from typing import Any

import torch

from .. import private_dispatch

_OPERATIONS: dict[str, Any] = {
    "<": torch.sym_min,
    ">": torch.sym_max,
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "/": operator.floordiv,
    "%": operator.mod,
}
_RELATIONS = {"==": operator.eq, "<": operator.lt, ">=": operator.ge}


def apply(operation: str, a: Any, b: Any) -> Any:
    return _OPERATIONS[operation](a, b)


def assume(relation: str, a: Any, b: Any) -> bool:
    return private_dispatch.assume(_RELATIONS[relation](a, b))


def is_known(relation: str, a: Any, b: Any) -> bool:
    return private_dispatch.is_known(_RELATIONS[relation](a, b))
