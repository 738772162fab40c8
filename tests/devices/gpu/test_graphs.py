"""No ordinary call waits for the GPU, and one that must stays out of CUDA graphs."""

import pytest
import torch


@pytest.fixture(scope="module")
def signatures(single_source, torch_ops):
    return torch_ops("signature_ops").signatures


def ragged(device):
    return [1 + torch.rand(size, device=device) for size in (0, 1, 4097, 1_000_000)]


def test_no_call_waits(examples, signatures, cuda):
    x, tensors = torch.randn(64, 512, device=cuda, requires_grad=True), ragged(cuda)

    def work():
        examples.rms_norm(examples.swiglu(x, torch.tensor(2.0)), x[0]).sum().backward()
        signatures.squared_norms(tensors)

    work()  # The first launch of a kernel may wait.
    torch.cuda.synchronize()
    torch.cuda._sleep(2_000_000_000)  # A second or so.
    slept = torch.cuda.current_stream().record_event()
    work()
    assert not slept.query()


def test_a_graph_keeps_its_lists_and_draws_anew(signatures, cuda):
    xs = ragged(cuda)
    expected = signatures.squared_norms(xs)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        norms, dropped = signatures.squared_norms(xs), signatures.dropout(xs[-1])
    graph.replay()
    first = dropped.clone()
    graph.replay()
    torch.testing.assert_close(norms, expected)
    assert not torch.equal(first, dropped)


@pytest.mark.filterwarnings("ignore:.*copies its tensors")
def test_the_compiler_makes_graphs_around_the_cpu_fallback(checks, examples, single_source):
    bump, softmax = checks.bump, examples.softmax
    compiled = torch.compile(lambda x: bump(softmax(x) + x) + 1, mode="reduce-overhead")
    for step in range(4):
        x = torch.full((2,), float(step), device=single_source)
        assert compiled(x).tolist() == [step + 2.5] * 2


@pytest.mark.filterwarnings("ignore:The CUDA Graph is empty", "ignore:.*copies its tensors")
def test_the_cpu_fallback_refuses_a_capture(checks, cuda):
    """Where PyTorch cannot tell of a capture, the error is CUDA's own."""
    x = torch.zeros(2, device=cuda)
    assert checks.bump(x).tolist() == [1, 1]
    with (
        pytest.raises(RuntimeError, match="captur"),
        torch.cuda.graph(torch.cuda.CUDAGraph()),
    ):
        checks.bump(x)
