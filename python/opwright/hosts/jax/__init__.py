"""Runs ops on JAX arrays.

A call is one primitive of JAX (`primitive`), which becomes a custom call of XLA (`static_call`).
The other modules give it its rules. Each deals in all of a call's outputs, hidden ones too and
untrimmed.
"""

from collections.abc import Sequence
from typing import Any
from weakref import WeakSet

import jax

from ..._binary import Binary
from ..._description import Op, as_returned
from . import batching, derivatives  # noqa: F401  # They register the primitive's rules.
from .primitive import visible_outputs

_called: WeakSet[Binary] = WeakSet()


def forget(binary: Binary) -> None:
    """For a function that now runs other code. JAX knows its traces by the function's identity."""
    if binary in _called:
        jax.clear_caches()


def call(binary: Binary, op: Op, values: Sequence[Any]) -> Any:
    _called.add(binary)
    return as_returned(visible_outputs(binary, op, values))
