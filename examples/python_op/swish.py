"""An op and its backward, written in Python. It needs no compiler."""

from typing import Annotated

import numpy as np
import opwright
from opwright import In, Out


@opwright.op("demo::swish", dtypes=("float32", "float64"))
def swish(x: Annotated[In, "..."], out: Annotated[Out, "..."], beta: float = 1.0) -> None:
    out[...] = x / (1 + np.exp(-beta * x))


@swish.backward
def swish_backward(
    grad_out: Annotated[In, "..."],
    x: Annotated[In, "..."],
    grad_x: Annotated[Out, "..."],
    beta: float,
) -> None:
    sigmoid = 1 / (1 + np.exp(-beta * x))
    grad_x[...] = grad_out * sigmoid * (1 + beta * x * (1 - sigmoid))


if __name__ == "__main__":
    import jax
    import torch

    print("NumPy  ", swish(np.ones(2), beta=2.0))
    print("PyTorch", torch.func.grad(swish)(torch.tensor(1.0)))
    print("JAX    ", jax.jit(jax.grad(swish))(1.0))
