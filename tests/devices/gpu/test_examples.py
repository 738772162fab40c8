"""Every example on real hardware, against its CPU kernel. ./dev gpu runs this."""

from dataclasses import dataclass, field, replace

import pytest
import torch

FLOATS = [torch.float32, torch.float64, torch.float16, torch.bfloat16]
WITH_METAL = ("add", "add_constant", "matmul", "attention", "grayscale")
TOLERANCES = {torch.float64: 1e-11, torch.float32: 1e-4, torch.float16: 4e-3, torch.bfloat16: 3e-2}


@dataclass
class Case:
    op: str
    dtype: torch.dtype
    shapes: list[tuple[int, ...]]
    options: dict = field(default_factory=dict)
    tensor_cores: bool = False
    function: object = None

    def __str__(self):
        parts = [self.op, str(self.dtype).removeprefix("torch.")]
        parts += ["x".join(map(str, shape)) for shape in self.shapes]
        return "-".join([*parts, *self.options, *(["tensor_cores"] if self.tensor_cores else [])])

    def inputs(self, seed=0):
        torch.manual_seed(seed)
        if not self.dtype.is_floating_point:
            return [torch.randint(256, shape).to(self.dtype) for shape in self.shapes]
        tensors = [torch.randn(shape).to(self.dtype) for shape in self.shapes]
        if self.op == "roi_align":
            boxes = [[0, 0.3, 1.1, 7.2, 6.1], [1, -3.2, 2.3, 12.1, 20.4]]
            tensors.append(torch.tensor(boxes, dtype=self.dtype))
        if self.op == "cross_entropy":
            tensors.append(torch.randint(self.shapes[0][-1], self.shapes[0][:-1]))
        return tensors

    def __call__(self, *tensors):
        return self.function(*tensors, **self.options)


def attention(dtype, n, m, d, e, tensor_cores=False, **options):
    return Case("attention", dtype, [(2, n, d), (2, m, d), (2, m, e)], options, tensor_cores)


def all_cases():
    pooling = {"pooled_h": 3, "pooled_w": 2, "spatial_scale": 0.9, "sampling_ratio": 0}
    for dtype in [*FLOATS, torch.int32, torch.int64]:
        yield Case("add", dtype, [(3, 1001)] * 2)
    for dtype in FLOATS:
        yield Case("add_constant", dtype, [(3, 1001)], {"value": 2.5})
        yield Case("matmul", dtype, [(2, 67, 35), (2, 35, 131)])
        yield attention(dtype, 70, 131, 19, 67)
        yield attention(dtype, 131, 70, 64, 8, causal=True, scale=0.2)
        for other in [(3, 1024), (1024,), (3, 1), ()]:
            yield Case("swiglu", dtype, [(3, 1024), other])
        for n in (1, 109, 1024, 5000):
            yield Case("swiglu", dtype, [(11, n)] * 2)
            yield Case("rms_norm", dtype, [(11, n), (n,)])
            yield Case("layer_norm", dtype, [(11, n + 8), (n + 8,), (n + 8,)])
            yield Case("softmax", dtype, [(11, n)])
            yield Case("cross_entropy", dtype, [(11, n)])
    for dtype in FLOATS[:2]:
        yield Case("roi_align", dtype, [(2, 3, 9, 8)], pooling)
    for dtype in FLOATS[2:]:
        yield Case("matmul", dtype, [(2, 131, 200), (2, 200, 136)], tensor_cores=True)
        yield attention(dtype, 131, 200, 40, 64, tensor_cores=True, causal=True)
        yield attention(dtype, 200, 67, 128, 120, tensor_cores=True)
    yield Case("grayscale", torch.uint8, [(2, 33, 47, 3)])
    yield Case("grayscale_aten", torch.uint8, [(2, 33, 47, 3)])
    yield Case("matmul_aten", torch.float32, [(67, 35), (35, 131)])
    yield Case("add", torch.float32, [()] * 2)
    yield Case("add", torch.float32, [(0, 3)] * 2)
    yield Case("matmul", torch.float32, [(5, 0), (0, 3)])
    yield attention(torch.float32, 3, 0, 4, 2)


@pytest.fixture(params=all_cases(), ids=str)
def case(request, examples, device, monkeypatch):
    case = replace(request.param, function=getattr(examples, request.param.op))
    has_metal = case.op.removesuffix("_aten") in WITH_METAL
    if device == "mps" and (case.dtype == torch.float64 or not has_metal):
        pytest.skip("MPS has no float64, and not every op has a Metal kernel")
    if case.tensor_cores and device != "cuda":
        pytest.skip("tensor cores need a CUDA device")
    monkeypatch.setenv("OPWRIGHT_EXAMPLES_TENSOR_CORES", str(int(case.tensor_cores)))
    return case


def assert_close(got, expected):
    tolerance = TOLERANCES.get(expected.dtype, 0)
    torch.testing.assert_close(got.cpu(), expected, rtol=tolerance, atol=tolerance)


def result_and_gradients(case, device):
    inputs = [tensor.to(device) for tensor in case.inputs()]
    if not case.dtype.is_floating_point:
        return [case(*inputs)]
    leaves = [tensor.requires_grad_() for tensor in inputs[: len(case.shapes)]]
    out = case(*inputs)
    grad_out = torch.randn(out.shape).to(case.dtype).to(device)
    return [out.detach(), *torch.autograd.grad(out, leaves, grad_out)]


@pytest.mark.filterwarnings("ignore:.*copies its tensors to the CPU")
def test_matches_the_cpu(case, device):
    results = result_and_gradients(case, device)
    for got, expected in zip(results, result_and_gradients(case, "cpu"), strict=True):
        assert got.device.type == device
        assert_close(got, expected)


def test_runs_on_a_side_stream(case, cuda):
    sources = [tensor.to(cuda) for tensor in case.inputs()]
    inputs = [torch.zeros_like(tensor) for tensor in sources]
    case(*inputs)  # The first launch of a kernel may wait for all streams.
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()):
        # A kernel on any other stream would run during the sleep, and read zeros.
        torch.cuda._sleep(50_000_000)
        for tensor, source in zip(inputs, sources, strict=True):
            tensor.copy_(source)
        out = case(*inputs)
    torch.cuda.synchronize()
    assert_close(out, case(*case.inputs()))


@pytest.mark.filterwarnings("ignore:The CUDA Graph is empty")
def test_replays_in_a_cuda_graph(case, cuda):
    inputs = [tensor.to(cuda) for tensor in case.inputs()]
    case(*inputs)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        out = case(*inputs)
    for tensor, source in zip(inputs, case.inputs(seed=1), strict=True):
        tensor.copy_(source)
    graph.replay()
    assert_close(out, case(*case.inputs(seed=1)))


def test_scratch_memory_replays_in_a_cuda_graph(examples, cuda):
    q, k, v = attention(torch.float32, 70, 131, 19, 67).inputs()
    out, lse = examples._attention(q, k, v)
    arguments = [torch.randn_like(out), q, k, v, out, lse]
    on_gpu = [torch.zeros_like(tensor, device=cuda) for tensor in arguments]
    examples.attention_backward(*on_gpu, False, None)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        grads = examples.attention_backward(*on_gpu, False, None)
    for tensor, source in zip(on_gpu, arguments, strict=True):
        tensor.copy_(source)
    graph.replay()
    for got, want in zip(grads, examples.attention_backward(*arguments, False, None), strict=True):
        assert_close(got, want)


def test_runs_on_a_gpu_that_is_not_current(case, cuda):
    if torch.cuda.device_count() < 2:
        pytest.skip("this needs two CUDA devices")
    out = case(*[tensor.to("cuda:1") for tensor in case.inputs()])
    assert (out.device.index, torch.cuda.current_device()) == (1, 0)
    assert_close(out, case(*case.inputs()))


def test_grayscale_rounds_each_step_for_every_colour(examples, device):
    image = torch.cartesian_prod(*[torch.arange(256).to(torch.uint8)] * 3).view(4096, 4096, 3)
    red, green, blue = image.float().unbind(-1)
    expected = ((0.21 * red + 0.71 * green) + 0.07 * blue).to(torch.uint8)
    assert torch.equal(examples.grayscale(image.to(device)).cpu(), expected)


def test_inputs_may_be_strided_or_start_anywhere(examples, device, monkeypatch):
    monkeypatch.setenv("OPWRIGHT_EXAMPLES_TENSOR_CORES", "1")
    flat = torch.randn(1 + 24 * 16).half()
    results = []
    for memory in (flat.to(device), flat):
        a = memory[1:].view(24, 16)
        results.append(examples.matmul(a, a.t()))
    assert_close(*results)


def test_nms_says_that_it_is_for_the_cpu(examples, device):
    if device == "cpu":
        pytest.skip("this needs a GPU")
    with pytest.raises(RuntimeError, match="examples::nms: no kernel for"):
        examples.nms(torch.zeros(2, 4, device=device), torch.zeros(2, device=device), 0.5)
