"""grad, jvp and vmap, against the same functions written in JAX."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
import pytest


def random(*shape, seed=0):
    return jnp.asarray(np.random.default_rng([seed, *shape]).standard_normal(shape), jnp.float32)


def assert_close(found, expected):
    compare = functools.partial(np.testing.assert_allclose, rtol=1e-4, atol=1e-5, strict=True)
    jax.tree.map(compare, found, expected)


def loops(function, *arguments):
    return "scan" in str(jax.make_jaxpr(function)(*arguments))


def plain_attention(q, k, v):
    scores = q @ k.mT / np.sqrt(q.shape[-1], dtype=np.float32)
    return jax.nn.softmax(jnp.where(jnp.tri(*scores.shape[-2:], dtype=bool), scores, -jnp.inf)) @ v


def test_jit_of_vmap_of_grad(lib):
    q, k, v = random(3, 5, 4), random(3, 6, 4), random(6, 2)

    def loss(q, k, v):
        return lib.attention(q, k, v, causal=True).sum()

    per_example = jax.jit(jax.vmap(jax.value_and_grad(loss, (0, 1, 2)), (0, 0, None)))
    losses, gradients = per_example(q, k, v)

    plain = jax.value_and_grad(lambda *inputs: plain_attention(*inputs).sum(), (0, 1, 2))
    assert_close((losses, gradients), jax.jit(jax.vmap(plain, (0, 0, None)))(q, k, v))
    assert not loops(per_example, q, k, v)


def test_grad_of_vmap_of_jit(lib):
    def gradients(matmul):
        batched = jax.vmap(jax.jit(matmul), (1, None))
        return jax.grad(lambda a, b: (batched(a, b) ** 2).sum(), (0, 1))(a, b)

    a, b = random(2, 5, 3), random(3, 4)
    assert_close(gradients(lib.matmul), gradients(jnp.matmul))


def test_a_backward_that_binds_sizes_and_skips_an_argument(lib):
    rois = jnp.array([[0.0, 0, 0, 4, 4], [1, 1, 1, 3, 4]])
    features, weights = random(2, 3, 6, 7), random(2, 3, 2, 2)

    def loss(features, rois):
        return (lib.roi_align(features, rois, 2, 2, 1.0, 2) * weights).sum()

    grad_features, grad_rois = jax.grad(loss, (0, 1))(features, rois)
    direction = random(2, 3, 6, 7, seed=1)
    assert_close((grad_features * direction).sum(), loss(direction, rois))  # It is linear.
    assert not grad_rois.any()


def test_only_what_the_backward_names_is_saved(probe):
    _, pull_back = jax.vjp(lambda x: probe.peak(x)[0], random(2, 3))
    assert [(x.shape, x.dtype) for x in jax.tree.leaves(pull_back)] == [((2,), jnp.int32)]


def test_a_saved_only_result_reaches_the_backward(probe):
    x = random(4, 3)
    assert_close(
        jax.grad(lambda x: probe.peak(x)[0].sum())(x), jax.grad(lambda x: x.max(1).sum())(x)
    )


def test_an_optional_argument_and_a_traced_number(probe):
    def loss(x, residual, scale):
        return probe.affine(x, scale, residual=residual).sum()

    gradients = jax.jit(jax.grad(loss, (0, 1)))(random(2), random(2), 3.0)
    assert [gradient.tolist() for gradient in gradients] == [[3, 3], [1, 1]]
    assert jax.grad(loss)(random(2), None, 4).tolist() == [4, 4]


def test_the_gradient_of_a_shared_weight_is_per_example(probe):
    def per_example(weigh):
        return jax.vmap(jax.grad(lambda w, x: weigh(x, w).sum()), (None, 0))(w, x)

    x, w = random(4, 2, 3), random(3)
    assert_close(per_example(probe.weigh), per_example(jnp.multiply))


def test_grad_inside_scan_and_checkpoint(probe):
    def gradient(square):
        step = jax.checkpoint(lambda x, _: (square(x) / 2, None))
        return jax.grad(lambda x: jax.lax.scan(step, x, length=3)[0].sum())(random(3))

    assert_close(gradient(probe.square), gradient(jnp.square))


def test_a_second_derivative(probe):
    assert jax.grad(jax.grad(lambda x: probe.square(probe.square(x))))(jnp.float32(3)) == 108


def test_forward_mode(probe):
    x = random(3)
    assert_close(jax.jacfwd(probe["probe::square.forward_mode"])(x), jnp.diag(2 * x))


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda p, x: p.copy(x), "probe::copy: .* the op has no .backward"),
        (lambda p, x: p.affine(x, bias=x), "probe::affine: .*affine_backward gives no grad_bias"),
        (lambda p, x: p.affine(x, x[0]), "probe::affine: .*affine_backward gives no grad_scale"),
        (lambda p, x: p.peak(x)[2], "probe::peak: .*peak_backward takes no grad_lowest"),
        (
            lambda p, x: jax.grad(lambda x: p.weigh(x, x).sum())(x),
            "probe::weigh_backward: .* the op has no .backward",
        ),
    ],
)
def test_a_missing_gradient_is_an_error(probe, function, message):
    with pytest.raises(NotImplementedError, match=message):
        jax.grad(lambda x: function(probe, x).sum())(random(3))


def test_an_op_without_a_backward_may_stand_beside_the_gradient(probe):
    gradient, copy = jax.grad(lambda x: (x.sum(), probe.copy(x)), has_aux=True)(jnp.arange(2.0))
    assert (gradient.tolist(), copy.tolist()) == ([1, 1], [0, 1])


@pytest.mark.parametrize(
    ("axes", "takes_a_loop"), [((0, None), False), ((None, 0), True), ((0, 0), True)]
)
def test_vmap_makes_one_call_where_the_shape_text_allows(probe, axes, takes_a_loop):
    x = random(2, 3) if axes[0] is None else random(4, 2, 3)
    w = random(3) if axes[1] is None else random(4, 3)
    assert_close(jax.vmap(probe.weigh, axes)(x, w), jax.vmap(jnp.multiply, axes)(x, w))
    assert loops(jax.vmap(probe.weigh, axes), x, w) == takes_a_loop


def test_nested_vmap_over_other_axes(probe):
    def nested(function):
        return jax.vmap(jax.vmap(function, (2, None, None), 1), (None, 0, None))(x, scales, x[0, 0])

    x, scales = random(2, 3, 3), random(5)
    assert_close(nested(probe.affine), nested(lambda x, scale, bias: scale * x + bias))


def test_vmap_over_nothing(probe):
    assert jax.vmap(probe.histogram)(jnp.zeros((0, 3), jnp.int32)).shape == (0, 4)


def test_a_vmap_rule_is_used(probe):
    x = jnp.zeros((2, 1))
    assert probe.which(x[0]).tolist() == [2]
    assert jax.vmap(probe.which)(x).tolist() == [[3], [3]]
    assert jax.vmap(jax.vmap(probe.which))(x[None]).tolist() == [[[3], [3]]]


def test_forward_mode_without_a_rule_for_it_is_an_error(probe):
    with pytest.raises(NotImplementedError, match="probe::weigh: forward mode needs a derivative"):
        jax.jacfwd(probe.weigh)(random(3), random(3))
