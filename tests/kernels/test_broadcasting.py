"""A formula takes tensors of any shapes and layouts, as PyTorch's own elementwise ops do."""

import random

import numpy as np
import onnxruntime
import opwright
import pytest
import torch
from hosts.all.callers import HOSTS


def affine(x, scale, shift, alpha=1.0):
    return alpha * x * scale + shift


def draw_tensor(rng, shape, dtype=torch.float64):
    """With some dimensions dropped, cut to 1, permuted, stepped over or expanded."""
    if rng.random() < 0.3:
        shape = shape[rng.randint(0, len(shape)) :]
    shape = [1 if rng.random() < 0.2 else size for size in shape]
    order = list(range(len(shape)))
    if rng.random() < 0.5:
        rng.shuffle(order)
    steps = [rng.choice([1, 1, 1, 2]) for _ in shape]
    stored = torch.randn([shape[d] * steps[d] for d in order], dtype=torch.float64).to(dtype)
    tensor = stored.permute([order.index(d) for d in range(len(shape))])
    tensor = tensor[tuple(slice(None, None, step) for step in steps)]
    return tensor[:1].expand(shape) if shape and shape[0] and rng.random() < 0.1 else tensor


def draw_call(seed, dtype=torch.float64):
    rng = random.Random(seed)
    shape = [rng.choice([0] * (seed % 5 == 0) + [1, 2, 3, 5]) for _ in range(rng.randint(0, 4))]
    if shape:
        shape[rng.randrange(len(shape))] = rng.choice([7, 31, 32, 33, 64, 300, 1025, 20_000])
    return [draw_tensor(rng, shape, dtype) for _ in range(3)]


def significant_strides(tensor):
    pairs = zip(tensor.stride(), tensor.shape, strict=True)
    return [stride for stride, size in pairs if size > 1 and tensor.numel()]


@pytest.mark.parametrize("seed", range(150))
def test_values_gradients_and_tangents(lib, seed):
    inputs = [x.requires_grad_() for x in draw_call(seed)]
    got, expected = lib.affine(*inputs, 0.5), affine(*inputs, 0.5)
    torch.testing.assert_close(got, expected)
    gradient = torch.randn(expected.shape, dtype=torch.float64)
    torch.testing.assert_close(*(torch.autograd.grad(y, inputs, gradient) for y in (got, expected)))
    primals = tuple(x.detach().clone() for x in inputs)
    tangents = tuple(map(torch.randn_like, primals))
    torch.testing.assert_close(
        *(torch.func.jvp(f, primals, tangents) for f in (lib.affine, affine))
    )


@pytest.mark.parametrize("seed", range(100))
def test_the_fake_has_the_real_layout(lib, seed):
    inputs = draw_call(seed)
    meta = [torch.empty_strided(x.shape, x.stride(), dtype=x.dtype, device="meta") for x in inputs]
    real = lib.affine(*inputs)
    assert significant_strides(real) == significant_strides(lib.affine(*meta))
    if all(x.shape == real.shape and 1 not in x.shape for x in inputs):
        assert significant_strides(real) == significant_strides(torch.addcmul(*inputs))


@pytest.mark.parametrize("host", HOSTS)
def test_every_host(lib, host):
    for seed in range(12):
        arrays = [x.numpy().copy(order="K") for x in draw_call(seed)]
        (got,) = host(lib, "affine", dict(zip(("x", "scale", "shift"), arrays, strict=True)))
        np.testing.assert_allclose(got, affine(*arrays), atol=1e-14, strict=True)
    with pytest.raises(Exception, match="y does not broadcast: it has 4 in dimension 0, .* has 3"):
        host(lib, "multiply", {"x": np.ones((2, 3), np.float32), "y": np.ones(4, np.float32)})


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_halves_are_rounded_once(lib, dtype):
    for seed in range(30):
        inputs = draw_call(seed, dtype)
        assert torch.equal(lib.affine(*inputs), affine(*(x.float() for x in inputs)).to(dtype))


def test_channels_last_survives_without_a_copy(lib):
    x = torch.randn(2, 3, 40, 50).contiguous(memory_format=torch.channels_last)
    scale, shift = torch.randn(3, 1, 1), torch.randn(2, 3, 40, 100)[..., ::2]
    with torch.profiler.profile() as profile:
        result = lib.affine(x, scale, shift)
    assert result.is_contiguous(memory_format=torch.channels_last)
    assert not {"aten::copy_", "aten::clone"} & {event.name for event in profile.events()}


def test_numpy_layouts(lib):
    x = np.asfortranarray(np.arange(24, dtype=np.float32).reshape(2, 3, 4))
    assert lib.multiply(x, x[0]).flags.f_contiguous
    for other in (x[::-1, :, ::-1], x.astype(">f4"), np.float32(3)):
        np.testing.assert_array_equal(lib.multiply(other, x), other * x)


def test_a_long_sum_is_accurate_and_the_same_on_any_threads(lib, on_threads):
    x = torch.rand(30_000, 40).bfloat16()
    inputs = [torch.ones(size).bfloat16().requires_grad_() for size in (40, ())]

    def gradients():
        return torch.autograd.grad(lib.affine(x, *inputs), inputs, torch.ones_like(x))

    expected = x.double().sum(0).bfloat16(), torch.tensor(x.numel()).bfloat16()
    torch.testing.assert_close(on_threads(1, gradients), expected)
    torch.testing.assert_close(on_threads(3, gradients), on_threads(1, gradients), atol=0, rtol=0)


def test_too_many_loops_are_refused(lib):
    x = torch.ones([2, 1] * 9)
    with pytest.raises(RuntimeError, match="need 18 nested loops, but the limit is 16"):
        lib.multiply(x, x[..., 0])
    assert lib.multiply(x, x).shape == x.shape


@pytest.mark.parametrize("backend", ["aot_eager", "inductor"])
def test_compile_with_dynamic_shapes(lib, backend):
    def model(x, scale):
        return lib.affine(x * 2, scale, scale).sin()

    torch.compiler.reset()
    compiled = torch.compile(model, fullgraph=True, dynamic=True, backend=backend)
    for step, sizes in enumerate([(2, 3, 4, 5), (6, 7, 9, 8)]):
        x = torch.randn(sizes).contiguous(memory_format=torch.channels_last).requires_grad_()
        scale = torch.randn(sizes[1], 1, 1, requires_grad=True)
        with torch.compiler.set_stance("fail_on_recompile" if step else "default"):
            got = compiled(x, scale)
        expected = model(x, scale)
        torch.testing.assert_close(got, expected, check_stride=True)
        torch.testing.assert_close(
            *(torch.autograd.grad(y.sum(), (x, scale)) for y in (got, expected))
        )


def test_sizes_that_depend_on_data(lib):
    def model(x):
        kept = x[x[:, 0] > 0]
        return lib.multiply(kept.T, kept[:, 0])

    x = torch.randn(20, 3)
    with torch._dynamo.config.patch(capture_dynamic_output_shape_ops=True):
        got = torch.compile(model, fullgraph=True)(x)
    torch.testing.assert_close(got, model(x), check_stride=True)


def test_opcheck(lib):
    inputs = torch.randn(4, 3).T, torch.randn(4), torch.randn(3, 1)
    results = torch.library.opcheck(torch.ops.formula.affine, [x.requires_grad_() for x in inputs])
    assert set(results.values()) == {"SUCCESS"}


def test_export_to_onnx(lib):
    class Model(torch.nn.Module):
        def forward(self, x, y):
            return lib.multiply(x, y)

    program = torch.onnx.export(
        Model().eval(),
        (torch.randn(2, 3), torch.randn(3)),
        dynamic_shapes=({0: "rows"}, None),
        custom_translation_table=opwright.onnx.translation_table(lib),
    )
    options = onnxruntime.SessionOptions()
    options.register_custom_ops_library(opwright.onnx.runtime_library(lib))
    session = onnxruntime.InferenceSession(program.model_proto.SerializeToString(), options)
    x, y = torch.randn(5, 3).numpy(), torch.randn(3).numpy()
    np.testing.assert_array_equal(session.run(None, {"x": x, "y": y})[0], x * y)
