"""An op in Python on real hardware, where its body gets CuPy's arrays."""

from typing import Annotated

import pytest
import torch


@pytest.fixture(scope="module")
def affine(opwright, single_source):
    if single_source == "cuda":
        pytest.importorskip("cupy", reason="CuPy is not installed")
    In, Out = Annotated[opwright.In, "..."], Annotated[opwright.Out, "..."]

    @opwright.op("on_gpu::affine", dtypes=("float32",))
    def affine(x: In, out: Out) -> None:
        out[...] = 2 * x + 1

    @affine.backward
    def affine_backward(grad_out: In, grad_x: Out) -> None:
        grad_x[...] = 2 * grad_out

    return affine


def test_forward_and_backward(affine, single_source):
    x = torch.randn(3, 1000, device=single_source, requires_grad=True)
    out = affine(x)
    torch.testing.assert_close(out, 2 * x + 1)
    assert torch.equal(*torch.autograd.grad(out, x, x), 2 * x)


def test_it_runs_on_a_side_stream_and_leaves_cupys_as_it_was(affine, cuda):
    import cupy

    x = torch.zeros(1000, device=cuda)
    affine(x)
    torch.cuda.synchronize()
    own = cupy.cuda.Stream().use()
    try:
        with torch.cuda.stream(torch.cuda.Stream()):
            torch.cuda._sleep(100_000_000)
            out = affine(x.fill_(3))
        assert cupy.cuda.get_current_stream() == own
    finally:
        cupy.cuda.Stream.null.use()
    torch.cuda.synchronize()
    assert out.unique().tolist() == [7]


@pytest.mark.filterwarnings("ignore:The CUDA Graph is empty")
def test_it_refuses_a_capture(affine, cuda):
    x = torch.zeros(1000, device=cuda)
    affine(x)
    with (
        pytest.raises(RuntimeError, match="a CUDA graph cannot capture an op in Python"),
        torch.cuda.graph(torch.cuda.CUDAGraph()),
    ):
        affine(x)
