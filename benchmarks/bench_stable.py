"""The cost of one call through the adapter that needs no compiler, on one element."""

from collections.abc import Iterator
from functools import partial
from typing import Annotated, Any

import bench_calls  # noqa: F401  # It defines the peer.
import numpy as np
import opwright
import torch
from measure import Row, built_library, interleaved
from opwright import In, Out


@opwright.op("bench::numpy", dtypes=["float32"])
def scale(x: Annotated[In, "..."], out: Annotated[Out, "..."], alpha: float) -> None:
    np.multiply(x, alpha, out=out)


@scale.backward
def scale_backward(
    grad_out: Annotated[In, "..."], grad_x: Annotated[Out, "..."], alpha: float
) -> None:
    np.multiply(grad_out, alpha, out=grad_x)


def rows() -> Iterator[Row]:
    opwright.load(built_library("bench_portable_ops"))
    ops = {
        "stable": torch.ops.bench.portable.default,
        "Python": torch.ops.bench.numpy.default,
        "custom_op": torch.ops.bench.in_python.default,
    }
    one = torch.ones(1)
    for x, suffix in ((one, ""), (torch.ones(1, requires_grad=True), ", `requires_grad`")):
        times = interleaved(
            {name: partial(op, x, 2.0) for name, op in ops.items()}, rounds=301, calls=300
        )
        yield Row(
            f"PyTorch call, stable adapter{suffix}",
            times["stable"],
            "`custom_op`",
            times["custom_op"],
            0.5,
        )
        yield Row(
            f"PyTorch call, op in Python{suffix}",
            times["Python"],
            "`custom_op`",
            times["custom_op"],
            1.0,
        )
    both = interleaved(
        {name: partial(forward_and_backward, op, x, one) for name, op in ops.items()},
        rounds=101,
        calls=100,
    )
    yield Row(
        "PyTorch forward and backward, stable adapter",
        both["stable"],
        "`custom_op`",
        both["custom_op"],
        0.7,
    )


def forward_and_backward(op: Any, x: torch.Tensor, gradient: torch.Tensor) -> None:
    op(x, 2.0).backward(gradient)
