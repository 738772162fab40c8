"""What the engine computes with where sizes are symbolic."""

import operator
from typing import Any

import torch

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
    claim = _RELATIONS[relation](a, b)
    return claim if isinstance(claim, bool) else bool(claim.node.expect_true("", 0))


def is_known(relation: str, a: Any, b: Any) -> bool:
    claim = _RELATIONS[relation](a, b)
    return claim if isinstance(claim, bool) else bool(claim.node.guard_or_false("", 0))
