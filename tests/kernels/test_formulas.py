"""What a formula computes, and its derivatives."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import torch
from jax.sharding import AxisType, NamedSharding
from jax.sharding import PartitionSpec as P

INF = float("inf")


def series(terms, x, cap=INF):
    return (2 * sum(x**k for k in range(1, terms + 1))).clamp(max=cap)


def stairs(x, y):
    steps = x.floor() + 2 * x.ceil() + 4 * x.round() + 8 * x.trunc()
    clamped = x.maximum(y).clamp(max=3) + torch.nn.functional.hardtanh(y, 0, 2)
    return steps * y.sign() + clamped + x * y.detach()


REFERENCES = {
    "angles": lambda x, y: y.atan2(x) + 2 * x.atan() + (y.erfc() / 2).tan() + (1 + x * x).log2(),
    "stairs": stairs,
    "softplus": lambda x: torch.nn.functional.softplus(x),
    "smooth": lambda x: x.exp2() + x.expm1() * x.tanh() - x.erf() / (-x).sigmoid(),
    "waves": lambda x: x.sin() * 2 + x.cos() + x.log() * x.rsqrt(),
    "power": lambda x, y: x**y,
    "kinks": lambda x, y: x.maximum(y) + 3 * y.minimum(0 * y.detach()) + 7 * x.abs() + y**2,
}


def with_derivatives(function, inputs):
    value, pull = torch.func.vjp(function, *inputs)
    _, tangent = torch.func.jvp(function, inputs, tuple(map(torch.ones_like, inputs)))
    return value, pull(torch.ones_like(value)), tangent


@pytest.mark.parametrize("name", REFERENCES)
def test_each_function_has_its_derivative(lib, name):
    reference = REFERENCES[name]
    inputs = [torch.randn(1000) for _ in range(reference.__code__.co_argcount)]
    if name in ("waves", "power"):
        inputs[0] = inputs[0].abs() + 0.1
    expected = with_derivatives(reference, tuple(x.double() for x in inputs))
    got = with_derivatives(getattr(lib, name), tuple(inputs))
    torch.testing.assert_close(got, expected, check_dtype=False, atol=2e-5, rtol=2e-5)


@pytest.mark.parametrize("name", ["power", "kinks", "stairs"])
def test_ties_and_zeros_are_as_in_pytorch(lib, name):
    inputs = tuple(torch.cartesian_prod(*[torch.tensor([0.0, 1.0, 2.0])] * 2).T.contiguous())
    torch.testing.assert_close(
        *(with_derivatives(f, inputs) for f in (getattr(lib, name), REFERENCES[name]))
    )


def test_no_nan_comes_from_what_is_not_used(lib):
    x, y = torch.tensor([-1.0, 0.0, 0.25]), torch.zeros(3)
    _, (by_x, by_y), tangent = with_derivatives(lib.roots, (x, y))
    assert (by_x.tolist(), by_y.tolist(), tangent.tolist()) == ([0, 0, 1], [1, 1, 1], [1, 1, 2])
    assert with_derivatives(lib.softplus, (torch.tensor(1e3),))[1] == (1,)
    assert with_derivatives(lib.root_plus, (y, y))[1][1].tolist() == [1, 1, 1]
    assert with_derivatives(lambda z: lib.root_plus(y, z), (y,))[2].tolist() == [1, 1, 1]


def test_branches_loops_and_assignments(lib):
    x = (torch.randn(100, dtype=torch.float64),)
    for more in ((), (1.5,)):
        pair = [lambda x, f=f, more=more: f(4, x, *more) for f in (lib.series, series)]
        torch.testing.assert_close(*(with_derivatives(f, x) for f in pair))
    assert not lib.series(0, *x).any()


def test_it_computes_in_the_accumulator_type(lib):
    assert lib.cancels(torch.ones(1), 2.0**30) == 0  # As a double, it would be 1.
    assert lib.cancels(torch.ones(1).bfloat16(), 2.0**20) == 1  # As a bfloat16, it would be 0.
    integers = torch.tensor([3, 2**14 + 1], dtype=torch.int32)
    assert torch.equal(lib.multiply(integers, integers), integers * integers)


def test_only_the_inputs_are_saved(lib):
    inputs = torch.randn(5, 3, requires_grad=True), torch.randn(3, requires_grad=True)
    saved = []
    with torch.autograd.graph.saved_tensors_hooks(lambda x: saved.append(x.data_ptr()), id):
        lib.power(*inputs)
    assert saved == [x.data_ptr() for x in inputs]


def test_an_explicit_backward_wins(lib):
    assert torch.func.grad(lambda x: lib.sign(x).sum())(torch.tensor([0.5, 2])).tolist() == [1, 0]
    assert jax.grad(lambda x: lib.sign(x).sum())(jnp.array([0.5, 2])).tolist() == [1, 0]


def test_the_result_of_a_formula_as_backward_is_summed(lib):
    for transforms, arrays in ((torch.func, torch), (jax, jnp)):
        gate = arrays.ones((3, 2, 4))
        gradient = transforms.grad(lambda x, gate: lib.gated(x, gate).sum())(
            arrays.ones((2, 1)), gate
        )
        assert gradient.tolist() == [[24], [24]]


def test_second_derivatives_are_right_or_raise(lib):
    x = torch.randn(5, dtype=torch.float64, requires_grad=True)
    assert torch.autograd.gradgradcheck(lib.cube, x, check_fwd_over_rev=True)
    for transforms, point in ((torch.func, torch.ones(3)), (jax, jnp.ones(3))):
        for outer in (transforms.jacrev, transforms.jacfwd):
            for inner in (transforms.jacrev, transforms.jacfwd):
                with pytest.raises(RuntimeError, match="a formula gives only first derivatives"):
                    outer(inner(lib.softplus))(point)


def test_the_builder_applies(lib):
    x, mask = torch.ones(3, requires_grad=True), torch.full((3,), 2.0, requires_grad=True)
    lib.renamed(mask=mask, x=x).sum().backward()
    assert (x.grad.tolist(), mask.grad) == ([2, 2, 2], None)
    assert str(torch.ops.formula.softplus.default._schema) == (
        "formula::softplus(Tensor x, float beta=1.) -> Tensor"
    )


VMAP_CASES = [
    ((4, 3), (4, 2, 3), (0, 0)),
    ((4,), (2, 3), (0, None)),
    ((2, 1), (3, 4), (None, 1)),
    ((4, 4), (4,), (None, 0)),
]


@pytest.mark.parametrize(("x_shape", "y_shape", "axes"), VMAP_CASES)
def test_vmap_is_one_call(lib, x_shape, y_shape, axes):
    x, y = torch.randn(x_shape), torch.randn(y_shape)

    def mapped(transforms, op, *inputs):
        def both(x, y):
            return op(x, y), transforms.grad(lambda x, y: (op(x, y) ** 2).sum(), (0, 1))(x, y)

        return transforms.vmap(both, axes)(*inputs)

    expected = mapped(torch.func, torch.mul, x, y)
    with torch.profiler.profile() as profile:
        torch.testing.assert_close(mapped(torch.func, lib.multiply, x, y), expected)
    assert "aten::stack" not in {event.name for event in profile.events()}

    in_jax = jax.jit(lambda *inputs: mapped(jax, lib.multiply, *inputs))
    assert "while" not in in_jax.lower(x.numpy(), y.numpy()).as_text()
    got = jax.tree.map(lambda array: torch.tensor(np.asarray(array)), in_jax(x.numpy(), y.numpy()))
    torch.testing.assert_close(got, expected)


@pytest.mark.parametrize("kind", [AxisType.Auto, AxisType.Explicit])
@pytest.mark.parametrize(
    ("shape", "spec"), [((4,), P("b")), ((8, 1), P("a")), ((), P()), ((8, 4), P("a", "b"))]
)
def test_shards_run_where_they_are(lib, kind, shape, spec):
    mesh = jax.make_mesh((2, 2), ("a", "b"), (kind, kind))
    x = jax.device_put(torch.randn(8, 4).numpy(), NamedSharding(mesh, P("a", "b")))
    y = jax.device_put(torch.randn(shape).numpy(), NamedSharding(mesh, spec))

    def both(op):
        gradient = jax.grad(lambda x, y: (op(x, y) ** 2).sum(), (0, 1))
        return jax.jit(lambda x, y: (op(y, x), *gradient(x, y)))

    with jax.set_mesh(mesh):
        compiled = both(lib.multiply).lower(x, y).compile()
        assert "all-gather" not in compiled.as_text()
        for got, expected in zip(compiled(x, y), both(jnp.multiply)(x, y), strict=True):
            np.testing.assert_allclose(got, expected, rtol=1e-5)
            assert got.sharding.is_equivalent_to(expected.sharding, got.ndim)


def test_uint64_is_unsigned_from_2_to_the_63_up(lib):
    a, b = np.array([[1, 2**63 + 5], [2**64 - 1, 1]], "uint64")
    assert lib.spread(a, b).tolist() == [2**64 - 2, 2**63 + 5]
