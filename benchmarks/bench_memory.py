"""The memory that attention allocates besides its results, at two lengths."""

from collections.abc import Callable, Iterator
from functools import partial

import torch
from measure import Row, built_library
from torch.nn.functional import scaled_dot_product_attention


def extra_bytes(function: Callable[[], tuple[torch.Tensor, ...] | torch.Tensor]) -> int:
    """The most memory in use during the call, less what it returns."""
    with torch.profiler.profile(profile_memory=True) as profile:
        results = function()
    assert profile.profiler is not None
    events = [e for e in profile.profiler.kineto_results.events() if e.name() == "[memory]"]
    used = peak = 0
    for event in sorted(events, key=lambda event: event.start_ns()):
        used += event.nbytes()
        peak = max(peak, used)
    return peak - sum(x.nbytes for x in (results if isinstance(results, tuple) else [results]))


def measure(attention: Callable[..., torch.Tensor], positions: int) -> tuple[int, int]:
    inputs = [torch.randn(1, 1, positions, 64, requires_grad=True) for _ in range(3)]
    out = attention(*inputs)
    backward = partial(torch.autograd.grad, out, inputs, torch.randn_like(out))
    return extra_bytes(partial(attention, *inputs)), extra_bytes(backward)


def rows() -> Iterator[Row]:
    torch.ops.load_library(built_library("examples_torch"))  # type: ignore[no-untyped-call]
    torch.set_num_threads(1)  # The profiler sees the allocations of one thread only.
    for positions in (1500, 15000):
        ours = measure(torch.ops.examples.attention, positions)
        peers = measure(scaled_dot_product_attention, positions)
        for part, used, peer in zip(("forward", "backward"), ours, peers, strict=True):
            work = f"attention's extra memory, {part}, one head of {positions} positions"
            yield Row(work, used, "scaled_dot_product_attention", peer, unit="B")
