"""Formulas with reductions, several results or fixed dtypes, against the same in PyTorch."""

import random

import jax
import jax.numpy as jnp
import numpy as np
import opwright
import pytest
import torch
from hosts.all.callers import HOSTS
from jax.sharding import AxisType, NamedSharding
from jax.sharding import PartitionSpec as P
from kernels.test_broadcasting import draw_tensor, significant_strides
from torch.nn import functional

INF = float("inf")


def add_norm(x, residual, weight):
    h, weight = torch.broadcast_tensors(x + residual, weight)
    scale = (h.square().mean(-1, keepdim=True) + 1e-6).rsqrt()
    return h * scale * (1 + weight), h + 0, scale[..., 0]


def span(x, scale, shift):
    y = x * scale + shift
    return y - y.amax(-1, keepdim=True), y.amin(-1) + y.sum(-1).detach()


def refine(x, rounds):
    for _ in range(rounds):
        x = (x - x.square().mean(-1, keepdim=True)).tanh()
    return functional.leaky_relu(x, 0.5)


def drawn_like(values):
    torch.manual_seed(1)
    return torch.utils._pytree.tree_map(lambda x: torch.randn(x.shape).to(x.dtype), values)


def with_derivatives(function, *inputs):
    inputs = tuple(x.clone() if 0 in x.stride() else x for x in inputs)
    value, pull = torch.func.vjp(function, *inputs)
    return value, pull(drawn_like(value)), torch.func.jvp(function, inputs, drawn_like(inputs))[1]


def assert_agree(ours, theirs, *inputs, tolerance=1e-4):
    torch.testing.assert_close(
        *(with_derivatives(f, *inputs) for f in (ours, theirs)),
        atol=tolerance,
        rtol=tolerance,
        equal_nan=True,
    )


def draw_call(seed, dtypes):
    rng = random.Random(seed)
    shape = [rng.choice([0] * (seed % 9 == 0) + [1, 2, 3, 7]) for _ in range(rng.randint(0, 3))]
    shape.append(rng.choice([0, 1, 5, 31, 32, 33, 64, 100, 1025] + [17_000] * (len(shape) < 2)))
    tensors = [draw_tensor(rng, shape, dtype) for dtype in dtypes]
    return tensors if any(x.ndim for x in tensors) else [x[None] for x in tensors]


@pytest.mark.parametrize("seed", range(120))
def test_any_broadcast_and_layout(lib, seed):
    inputs = draw_call(seed, [torch.float64, torch.float64, torch.float32])
    assert_agree(lib.add_norm, add_norm, *inputs, tolerance=1e-3)
    meta = [torch.empty_strided(x.shape, x.stride(), dtype=x.dtype, device="meta") for x in inputs]
    for real, fake in zip(lib.add_norm(*inputs), lib.add_norm(*meta), strict=True):
        assert (real.shape, significant_strides(real)) == (fake.shape, significant_strides(fake))


@pytest.mark.parametrize("length", [1, 7, 64, 333, 20_000])
def test_ties_share_the_derivative(lib, length):
    x = torch.randint(3, (4, length)) / 7
    assert_agree(lib.span, span, x, torch.tensor(1.1), torch.randn(4, 1), tolerance=1e-3)


def test_a_product_less_its_maximum_is_exactly_zero(lib):
    x = 1e20 * torch.randn(50, 100)
    assert not lib.span(x, torch.tensor(1.1), torch.tensor(0.0))[0].amax(-1).any()


def test_infinities_and_nan(lib, examples):
    x = torch.tensor([[-INF, 0, 1], [-INF, -INF, 2], [-INF] * 3, [torch.nan, 1, 2]])
    assert_agree(examples.softmax, lambda x: x.softmax(-1), x)
    assert_agree(lib.logsumexp, lambda x: x.logsumexp(-1), x[:2])


def test_rows_of_length_0(lib):
    x = torch.empty(2, 0)
    assert lib.logsumexp(x).tolist() == [-INF, -INF]
    assert lib.span(x, x, x)[1].tolist() == [INF, INF]
    assert lib.masked_mean(x.bool(), x).tolist() == [0, 0]
    assert torch.func.grad(lambda s: lib.span(x, s, s)[1].sum())(torch.ones(1)) == 0


def test_a_mask_and_a_branch_on_a_reduction(lib):
    mask = torch.rand(40, 50) < torch.rand(40, 1) - 0.3

    def masked_mean(x):
        counts = mask & (x > -2)
        return x.where(counts, 0).sum(-1) / counts.sum(-1).clamp(min=1)

    assert_agree(lambda x: lib.masked_mean(mask, x), masked_mean, torch.randn(40, 50))


@pytest.mark.parametrize("rounds", [0, 1, 3, 4, 8])
def test_reductions_in_a_loop(lib, rounds):
    assert_agree(lambda x: lib.refine(x, rounds), lambda x: refine(x, rounds), torch.randn(9, 70))


def test_elementwise_with_fixed_dtypes_and_several_results(lib):
    mask = torch.rand(3, 1, 70) < 0.5
    assert_agree(
        lambda x: lib.fill(x, mask, -INF), lambda x: x.masked_fill(mask, -INF), torch.randn(5, 70)
    )
    sign = torch.randint(-3, 4, (70,), dtype=torch.int8)

    def polar(x, y):
        return (sign * x.float().hypot(y)).bfloat16(), y.atan2(x.float()).bfloat16()

    inputs = torch.randn(5, 70).bfloat16(), torch.randn(70)
    assert_agree(lambda x, y: lib.polar(sign, x, y), polar, *inputs, tolerance=2e-2)
    with pytest.raises(RuntimeError, match=r"there are kernels for \(float32, bool\)"):
        lib.fill(inputs[1], inputs[1], 0)


def test_a_result_that_is_not_used_adds_no_nan(lib):
    x, y = torch.zeros(1).bfloat16(), torch.zeros(1)
    assert torch.func.grad(lambda y: lib.polar(y.char(), x, y)[1].sum())(y) == 0


@pytest.mark.parametrize(
    ("op", "number", "message"),
    [
        ("misuse", 0, "a reduction lies in or behind a branch on an element.* Use ow::where"),
        ("misuse", 1, "ow::per_row varies along the row. Reduce it"),
        ("misuse", 2, "a term that is made of a tensor. Use ow::where"),
        ("misuse", 3, "ow::per_row.* behind a branch on an element. Use ow::where"),
        ("refine", 9, "at most 8 reductions. Split it"),
    ],
)
def test_misuse_names_the_fix(lib, op, number, message):
    with pytest.raises(RuntimeError, match=f"formula::{op}: .*{message}"):
        getattr(lib, op)(torch.ones(3, 40), number)


def test_rank_0_is_refused(lib):
    with pytest.raises(RuntimeError, match="all of its tensors have rank 0"):
        lib.logsumexp(torch.tensor(1.0))


def test_only_the_inputs_are_saved(examples):
    inputs = [torch.randn(size, requires_grad=True) for size in ((5, 3), 3, 3)]
    saved = []
    with torch.autograd.graph.saved_tensors_hooks(lambda x: saved.append(x.data_ptr()), id):
        examples.layer_norm(*inputs)
    assert saved == [x.data_ptr() for x in inputs]


@pytest.mark.parametrize("shape", [(30_000, 40), (2, 150_000)])
def test_no_bit_depends_on_threads_or_on_other_rows(lib, on_threads, shape):
    x, weight = torch.rand(shape).bfloat16(), torch.rand(shape[1])

    def run():
        return with_derivatives(lib.add_norm, x, x, weight)

    exact = with_derivatives(lambda *a: add_norm(*a)[0], x.float(), x.float(), weight)
    torch.testing.assert_close(on_threads(1, run), on_threads(5, run), atol=0, rtol=0)
    torch.testing.assert_close(lib.add_norm(x, x, weight)[0], exact[0].bfloat16())
    assert torch.equal(lib.logsumexp(x.float())[1], lib.logsumexp(x[1].float()))


def test_the_gradient_of_a_weight_is_not_rounded(lib):
    x, weight = torch.rand(3000, 64).bfloat16(), torch.rand(64)
    ours, exact = (
        torch.func.grad(lambda w, f=f, x=x: f(x, x, w)[0].sum())(weight)
        for f, x in ((lib.add_norm, x), (add_norm, x.double()))
    )
    torch.testing.assert_close(ours, exact, rtol=1e-6, atol=0)


@pytest.mark.parametrize("host", HOSTS)
def test_every_host(lib, host):
    for seed in range(1, 6):
        inputs = draw_call(seed, [torch.float64, torch.float64, torch.float32])
        arrays = [x.numpy().copy(order="K") for x in inputs]
        got = host(lib, "add_norm", dict(zip(("x", "residual", "weight"), arrays, strict=True)))
        for result, expected in zip(got, add_norm(*inputs), strict=True):
            np.testing.assert_allclose(result, expected.numpy(), atol=1e-12, strict=True)


@pytest.mark.parametrize("axes", [(0, 0, 0), (1, None, None), (None, None, 0)])
@pytest.mark.parametrize("weight_shape", [(5,), ()])
def test_vmap_of_values_and_gradients(lib, axes, weight_shape):
    shapes = [[3, 5], [5], [*weight_shape]]
    for shape, axis in zip(shapes, axes, strict=True):
        if axis is not None:
            shape.insert(axis, 4)
    inputs = [torch.randn(shape) for shape in shapes]

    def mapped(transforms, op, *inputs):
        def loss(*inputs):
            return sum((result**2).sum() for result in op(*inputs))

        both = lambda *inputs: (*op(*inputs), *transforms.grad(loss, (0, 1, 2))(*inputs))  # noqa: E731
        return transforms.vmap(both, axes)(*inputs)

    expected = mapped(torch.func, span, *inputs)
    with torch.profiler.profile() as profile:
        torch.testing.assert_close(mapped(torch.func, lib.span, *inputs), expected)
    assert "aten::stack" not in {event.name for event in profile.events()}
    in_jax = mapped(jax, lib.span, *(jnp.asarray(x) for x in inputs))
    torch.testing.assert_close(tuple(torch.tensor(np.asarray(x)) for x in in_jax), expected)


@pytest.mark.parametrize("kind", [AxisType.Auto, AxisType.Explicit])
@pytest.mark.parametrize("spec", [P("a", "b"), P("a", None, "b")])
def test_jax_shards_all_but_the_last_dimension(lib, kind, spec):
    mesh = jax.make_mesh((2, 2), ("a", "b"), (kind, kind))
    x, scale = torch.randn(4, 6, 8).numpy(), torch.randn(8).numpy()

    def loss(x, scale):
        return sum((result**2).sum() for result in lib.span(x, scale, scale))

    both = jax.jit(jax.value_and_grad(loss, (0, 1)))
    expected = both(x, scale)
    with jax.set_mesh(mesh):
        spread = [jax.device_put(a, NamedSharding(mesh, s)) for a, s in ((x, spec), (scale, P()))]
        compiled = both.lower(*spread).compile()
        assert len(spec) == 3 or "all-gather" not in compiled.as_text()
        for pair in zip(*map(jax.tree.leaves, (compiled(*spread), expected)), strict=True):
            np.testing.assert_allclose(*pair, rtol=1e-4, atol=1e-4)


def test_compile_and_export_with_dynamic_shapes(lib):
    class Model(torch.nn.Module):
        def forward(self, x, scale):
            rows, per_row = lib.span(x.transpose(0, 1), scale, scale)
            return rows.sin() + per_row[..., None]

    model = Model().eval()
    torch.compiler.reset()
    compiled = torch.compile(model, fullgraph=True, dynamic=True)
    for step, sizes in enumerate([(2, 3, 4), (6, 7, 90)]):
        inputs = torch.randn(sizes, requires_grad=True), torch.randn(sizes[2], requires_grad=True)
        with torch.compiler.set_stance("fail_on_recompile" if step else "default"):
            results = compiled(*inputs), model(*inputs)
        torch.testing.assert_close(*results, check_stride=True)
        torch.testing.assert_close(*(torch.autograd.grad(y.sum(), inputs) for y in results))
    auto = torch.export.Dim.DYNAMIC
    program = torch.export.export(model, inputs, dynamic_shapes=([auto] * 3, [auto]))
    other = torch.randn(3, 2, 5), torch.randn(5)
    torch.testing.assert_close(program.module()(*other), model(*other))


def test_the_checker_passes(lib):
    x = torch.randn(3, 40)
    opwright.testing.check(lib.span, (x, x + 1, x[0]), reference=span, skip="gradient")
    opwright.testing.check(lib.masked_mean, (x > 0, x))


# The formulas are drawn as text that both C++ and Python read.
TERMS = ["x", "y", "x * y", "x - y", "abs(x)", "tanh(x + y)", "where(x > 0, x, y)", "exp(y)"]
USES = ["{} - {}", "{} * {}", "{} / (2 + abs({}))", "sigmoid({} + {})", "clamp({} * {}, -1, 1)"]


def draw_formula(rng):
    def reduction(depth):
        term = combined(depth - 1) if depth > 0 and rng.random() < 0.7 else rng.choice(TERMS)
        return f"{rng.choice(['sum', 'mean', 'amax', 'amin'])}({term})"

    def combined(depth):
        return f"({rng.choice(USES).format(f'({rng.choice(TERMS)})', reduction(depth))})"

    return f"{combined(2)} + {combined(1)} * detach(x)", reduction(1)


IN_PYTORCH = {
    **{name: getattr(torch, name) for name in ["abs", "tanh", "where", "exp", "sigmoid", "clamp"]},
    **{
        name: lambda x, name=name: getattr(x, name)(-1, keepdim=True)
        for name in ["sum", "mean", "amax", "amin"]
    },
    "detach": torch.detach,
}


def test_random_formulas(tmp_path):
    formulas = [draw_formula(random.Random(seed)) for seed in range(5)]
    source = "#include <opwright/kernel.hpp>\nusing namespace opwright;\n"
    for k, (rows, per_row) in enumerate(formulas):
        source += f"OPWRIGHT_ROWWISE(f{k}, (auto x, auto y)) {{\n"
        source += f"  return results({rows}, per_row({per_row}));\n}}\n"
    definitions = "".join(f"m.def(f{k}).dtypes<double>();" for k in range(len(formulas)))
    (tmp_path / "drawn.cpp").write_text(f"{source}OPWRIGHT_LIBRARY(drawn, m) {{ {definitions} }}")
    lib = opwright.load(tmp_path / "drawn.cpp", flags=["-O0"])
    for k, (rows, per_row) in enumerate(formulas):

        def in_pytorch(x, y, text=f"{rows}, {per_row}[..., 0]"):
            x, y = torch.broadcast_tensors(x, y)
            return eval(text, {**IN_PYTORCH, "x": x, "y": y})

        for x_shape, y_shape in [((3, 40), (40,)), ((2, 1), (3, 1, 1)), ((5,), (2, 1))]:
            x = torch.randint(-3, 4, x_shape).double() / 4  # With ties.
            y = torch.randn(y_shape, dtype=torch.float64)
            assert_agree(getattr(lib, f"f{k}"), in_pytorch, x, y, tolerance=1e-9)
