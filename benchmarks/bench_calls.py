"""The cost of one call from Python to PyTorch, on one element."""

from collections.abc import Callable, Iterator
from typing import Any

import opwright
import torch
from measure import Row, built_library, interleaved


@torch.library.custom_op("bench::in_python", mutates_args=())
def in_python(x: torch.Tensor, alpha: float) -> torch.Tensor:
    return x * alpha


def keep_alpha(ctx: Any, inputs: tuple[torch.Tensor, float], output: torch.Tensor) -> None:
    ctx.alpha = inputs[1]


in_python.register_autograd(lambda ctx, grad: (grad * ctx.alpha, None), setup_context=keep_alpha)


def rows() -> Iterator[Row]:
    lib = opwright.load(built_library("bench_torch_ops"))
    torch.ops.load_library(str(built_library("bench_torch_by_hand")))  # type: ignore[no-untyped-call]
    ops = {
        "portable": torch.ops.bench.portable.default,
        "ATen": torch.ops.bench.aten.default,
        "Function": torch.ops.by_hand.scale.default,
        "CPU only": torch.ops.by_hand.scale_cpu_only.default,
        "custom_op": torch.ops.bench.in_python.default,
    }
    x, leaf = torch.ones(1), torch.ones(1, requires_grad=True)

    def times(call: Callable[[Any], Callable[[], object]], *without: str) -> dict[str, float]:
        chosen = {name: call(op) for name, op in ops.items() if name not in without}
        return interleaved(chosen, rounds=301, calls=300)

    plain = times(lambda op: lambda: op(x, 2.0), "Function")
    forward = times(lambda op: lambda: op(leaf, 2.0), "CPU only")
    both = times(lambda op: lambda: op(leaf, 2.0).backward(x), "CPU only", "custom_op")

    ops = {"as is": torch.ops.bench.as_is.default, "CPU only": ops["CPU only"]}
    as_is = times(lambda op: lambda: op(x, 2.0))
    yield Row(
        "PyTorch call, `.as_is()` op", as_is["as is"], "`TORCH_LIBRARY`", as_is["CPU only"], 1.05
    )

    packet = torch.ops.by_hand.scale_cpu_only
    loaded = interleaved(
        {"lib.op": lambda: lib.portable(x, 2.0), "torch.ops": lambda: packet(x, 2.0)},
        rounds=301,
        calls=300,
    )

    yield Row(
        "PyTorch call, `lib.op(...)`", loaded["lib.op"], "`TORCH_LIBRARY`", loaded["torch.ops"]
    )
    for style in ("portable", "ATen"):
        work = f"PyTorch call, {style} op"
        yield Row(work, plain[style], "`TORCH_LIBRARY`", plain["CPU only"], 1.05)
        yield Row(work, plain[style], "`custom_op`", plain["custom_op"], 1 / 2.5)
        work += ", `requires_grad`"
        yield Row(work, forward[style], "C++ `autograd::Function`", forward["Function"], 1.05)
        yield Row(work, forward[style], "`custom_op`", forward["custom_op"], 1 / 4)
        work = f"PyTorch forward and backward, {style} op"
        yield Row(work, both[style], "C++ `autograd::Function`", both["Function"], 1.05)
