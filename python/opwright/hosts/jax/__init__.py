"""Runs ops on JAX arrays.

There are three layers: `derivatives` around `batching` around `custom_call`. Each gives all of an
op's results, hidden ones too and untrimmed.
"""

from collections.abc import Sequence
from typing import Any

from ..._binary import Binary
from ..._description import Op, as_returned
from .derivatives import visible_results


def call(binary: Binary, op: Op, values: Sequence[Any]) -> Any:
    return as_returned(visible_results(binary, op, values))
