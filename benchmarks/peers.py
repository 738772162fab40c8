"""Times a kernel beside the faster of eager PyTorch and Inductor."""

import ctypes
import statistics
import sys
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import torch
from measure import Row, interleaved
from torch._inductor import config, cpu_vec_isa
from torch.utils._pytree import tree_map


def keep_freed_memory() -> None:
    """Otherwise page faults take most of each call's time, for opwright and its peers alike."""
    if sys.platform == "linux":
        trim_threshold, mmap_threshold = -1, -3
        ctypes.CDLL(None).mallopt(trim_threshold, 2**30)
        ctypes.CDLL(None).mallopt(mmap_threshold, 2**25)


def vectorise_inductor() -> None:
    """With conda-forge's PyTorch, Inductor lacks Sleef, and emits scalar code in silence."""
    for sleef in Path(sys.prefix).glob("lib/libsleef.so"):
        ctypes.CDLL(str(sleef), ctypes.RTLD_GLOBAL)
        config.cpp.vec_isa_ok = True
    if not cpu_vec_isa.pick_vec_isa():
        raise RuntimeError("Inductor would emit scalar code, and so be no fair peer")


def with_backward(function: Callable[..., Any], *inputs: torch.Tensor) -> Callable[[], object]:
    """Gives a call of a forward and a backward pass, which returns the gradients."""
    generator = torch.Generator(inputs[0].device).manual_seed(0)
    leaves = [x.detach().requires_grad_(x.is_floating_point()) for x in inputs]
    wanted = [x for x in leaves if x.requires_grad]
    flows = tree_map(lambda y: torch.empty_like(y).normal_(generator=generator), function(*leaves))
    return lambda: torch.autograd.grad(function(*leaves), wanted, flows)


def beside_pytorch(
    work: str,
    ours: Callable[..., Any],
    plain: Callable[..., Any],
    inputs: Sequence[Any],
    target: float,
    call: Callable[..., Callable[[], object]] = partial,
) -> Row:
    """`call(function, *inputs)` gives what is timed."""
    torch.compiler.reset()
    peers = {"eager PyTorch": plain, "Inductor": torch.compile(plain, dynamic=False)}
    functions = {name: call(f, *inputs) for name, f in {"ours": ours, **peers}.items()}
    times = interleaved(functions, rounds=31, calls=5)
    peer = min(peers, key=times.__getitem__)
    return Row(work, times["ours"], peer, times[peer], target, kernel=work.partition(",")[0])


def geometric_mean(work: str, rows: Sequence[Row], target: float) -> Row:
    return Row(
        f"{work}, geometric mean of {len(rows)}",
        statistics.geometric_mean(row.ours for row in rows),
        "the faster of eager PyTorch and Inductor",
        statistics.geometric_mean(row.peer for row in rows),
        target,
    )
