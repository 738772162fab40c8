"""Under each of JAX's ways to shard, an op with `...` does what jnp.multiply does."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.sharding import AxisType, NamedSharding
from jax.sharding import PartitionSpec as P

X = np.arange(32, dtype=np.float32).reshape(8, 4) / 8
W = np.float32(0.5)


def repeated(op, x, w):
    return jax.lax.scan(lambda x, _: (op(x, w), None), x, length=2)[0]


USES = {
    "plain": lambda op, x, w: op(x, w),
    "scan": repeated,
    "cond": lambda op, x, w: jax.lax.cond(w > 0, op, lambda x, w: x, x, w),
    "checkpoint": lambda op, x, w: jax.checkpoint(op)(x, w),
    "vmap": lambda op, x, w: jax.vmap(op, (0, None))(x, w),
}


@pytest.fixture(params=["automatic", "explicit", "manual", "unchecked"])
def way(request):
    """Gives a function that makes `f(x, w)` sharded, and sharded arguments."""
    kind = AxisType.Explicit if request.param == "explicit" else AxisType.Auto
    mesh = jax.make_mesh((2, 2), ("a", "b"), (kind, kind))
    spec = P("a", "b")

    def shard(f):
        if request.param in ("automatic", "explicit"):
            return f
        checked = request.param == "manual"
        return jax.shard_map(f, mesh=mesh, in_specs=(spec, P()), out_specs=spec, check_vma=checked)

    with jax.set_mesh(mesh):
        yield shard, jax.device_put((X, W), (NamedSharding(mesh, spec), NamedSharding(mesh, P())))


@pytest.mark.parametrize("use", USES.values(), ids=USES)
def test_values_gradients_and_shardings_are_those_of_a_primitive(lib, way, use):
    shard, arguments = way

    def both(op):
        function = shard(lambda x, w: use(op, x, w))
        gradient = jax.grad(lambda x, w: (function(x, w) ** 2).sum(), (0, 1))
        return lambda x, w: (function(x, w), *gradient(x, w))

    compiled = jax.jit(both(lib.gain)).lower(*arguments).compile()
    assert "all-gather" not in compiled.as_text()
    expected = jax.jit(both(jnp.multiply))(*arguments)
    for got, wanted in zip(compiled(*arguments), expected, strict=True):
        np.testing.assert_allclose(got, wanted, rtol=1e-6)
        assert got.sharding.is_equivalent_to(wanted.sharding, got.ndim)


def test_without_jit(lib, way):
    shard, arguments = way
    result = shard(lib.gain)(*arguments)
    assert result.sharding.is_equivalent_to(arguments[0].sharding, 2)
    np.testing.assert_array_equal(result, X * W)
    assert jax.grad(lambda w: shard(lib.gain)(arguments[0], w).sum())(arguments[1]) == X.sum()


def test_pmap(lib):
    gradient = jax.pmap(jax.grad(lambda w, x: lib.gain(x, w).sum()), in_axes=(None, 0))
    np.testing.assert_array_equal(gradient(W, X[:4]), X[:4].sum(1))


@pytest.mark.parametrize("kind", [AxisType.Auto, AxisType.Explicit])
def test_a_named_dimension_is_gathered(lib, kind):
    mesh = jax.make_mesh((4,), ("a",), (kind,))
    x = jax.device_put(X[0], NamedSharding(mesh, P("a")))
    np.testing.assert_array_equal(jax.jit(lib.pair)(x)[1], X[0])
    with jax.set_mesh(mesh):
        assert jax.grad(lambda x: lib.pair(x)[0].sum())(x).tolist() == [-1] * 4
