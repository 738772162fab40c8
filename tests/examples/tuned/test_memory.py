import pytest
import torch


def allocated_bytes(function):
    with torch.profiler.profile(profile_memory=True) as profile:
        function()
    events = profile.profiler.kineto_results.events()
    return sum(max(event.nbytes(), 0) for event in events if event.name() == "[memory]")


def extra_bytes(ops, positions, dtype):
    """What the forward and the backward of attention allocate, besides what they return."""
    q, k, v, grad = torch.randn(4, positions, 16, dtype=dtype)
    out, lse = ops._attention(q, k, v)
    forward = allocated_bytes(lambda: ops._attention(q, k, v))
    backward = allocated_bytes(lambda: ops.attention_backward(grad, q, k, v, out, lse, False, None))
    return forward - out.nbytes - lse.nbytes, backward - 3 * q.nbytes


# The profiler sees the allocations of one thread only.
@pytest.mark.parametrize("threads", [1], indirect=True)
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16], ids=str)
def test_attention_needs_linear_memory(examples, use_instruction_set, threads, dtype):
    forward, backward = extra_bytes(examples, 1500, dtype)
    long_forward, long_backward = extra_bytes(examples, 15000, dtype)
    assert 0 < long_forward == forward < 2**16
    assert 0 < long_backward <= 10 * backward
