"""Ops on JAX arrays, eagerly and under jit."""

import os
from functools import partial
from typing import Annotated

import jax
import jax.numpy as jnp
import numpy as np
import opwright
import pytest
from numpy.testing import assert_array_equal

X = jnp.array([[1.0, 5, 2], [-3, -1, -2]])
NOTHING = jnp.zeros(0, jnp.uint8)
CORES = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()

both_ways = pytest.mark.parametrize("wrap", [lambda f: f, jax.jit], ids=["eager", "jit"])


def text(array):
    return bytes(np.asarray(array)).rstrip(b"\0").decode()


@pytest.mark.parametrize(
    "dtype",
    [
        *(f"{kind}{bits}" for kind in ("int", "uint") for bits in (8, 16, 32, 64)),
        *("bool", "float16", "bfloat16", "float32", "float64"),
    ],
)
def test_every_dtype(probe, dtype):
    with jax.enable_x64(True):
        x = jnp.array([0, 1, 127], dtype)
        copy = probe.copy(x)
    assert isinstance(copy, jax.Array)
    assert_array_equal(copy, x, strict=True)


@both_ways
@pytest.mark.parametrize("shape", [(), (3, 0, 2), (1, 2) * 5])
def test_any_rank_and_no_elements(probe, wrap, shape):
    x = np.arange(np.prod(shape), dtype=np.float32).reshape(shape)
    assert_array_equal(wrap(probe.square)(jnp.asarray(x)), x * x, strict=True)


def test_a_transposed_operand_under_jit(probe):
    found = jax.jit(lambda x: probe.weigh(x.T, x[:, 0]).T)(X)
    assert_array_equal(found, X * X[:, :1])


@both_ways
def test_optional_tensors(probe, wrap):
    assert_array_equal(wrap(probe.affine)(X), 2 * X)
    assert_array_equal(wrap(probe.affine)(X, bias=np.asarray(X[0])), 2 * X + X[0])
    assert_array_equal(wrap(probe.affine)(X, residual=X), 3 * X)


@both_ways
def test_several_results_without_the_hidden_one(probe, wrap):
    assert [x.tolist() for x in wrap(probe.peak)(X)] == [[5, -1], [1, 1], [1, -3]]


def test_a_shape_function_and_a_zeroed_result(probe):
    @jax.jit
    def function(x, values):
        counts = jax.lax.fori_loop(0, 3, lambda i, _: probe.histogram(values + i, 6), values * 0)
        return probe.windows(x, 2), counts

    windows, counts = function(X[0], jnp.array([0, 0, 0, 1, 3, 3]))
    assert windows.tolist() == [[1, 5], [5, 2]]
    assert counts.tolist() == [0, 0, 3, 1, 0, 2]


def test_every_kind_of_scalar_arrives_exactly(probe):
    assert text(probe.echo(NOTHING, 1)) == "1 0.5 False '' [1] [2.0] 3 [] []"
    found = probe.echo(NOTHING, jnp.int32(-2), 0.1, True, "ö", [], (1e300,), None, [[1], []], ['"'])
    assert text(found) == "-2 0.1 True 'ö' [] [1e+300] None [[1], []] ['\"']"


def test_traced_scalars(probe):
    traced = jax.jit(lambda *numbers: probe.echo(NOTHING, *numbers[:3], "", *numbers[3:]))
    found = traced(7, 0.25, True, [4, 5], jnp.array([1.5]), 8)
    assert text(found) == "7 0.25 True '' [4, 5] [1.5] 8 [] []"


def test_a_trimmed_result(probe):
    with jax.enable_x64(True):
        assert probe.positive(X.ravel()).tolist() == [1, 5, 2]
        with pytest.raises(RuntimeError, match="probe::positive: the kernel set count to 4"):
            probe.positive(X[0], miscount=1)
        with pytest.raises(TypeError, match="probe::positive: the size of out depends on the data"):
            jax.jit(probe.positive)(X[0])


def test_a_64_bit_result_is_never_narrowed(lib):
    with pytest.raises(TypeError, match=r"examples::nms: keep is int64.*jax_enable_x64"):
        lib.nms(jnp.ones((2, 4)), jnp.ones(2), 0.5)


def test_a_symbolic_shape_is_refused(probe):
    x = jax.ShapeDtypeStruct(jax.export.symbolic_shape("n"), jnp.float32)
    with pytest.raises(TypeError, match=r"probe::copy: x: its shape \(n,\) is symbolic"):
        jax.export.export(jax.jit(probe.copy))(x)


def test_side_effects_survive_jit(probe):
    @jax.jit
    def checked(x):
        assert probe.require_positive(x) is None
        return x + 1

    assert checked(X[0]).tolist() == [2, 6, 3]
    with pytest.raises(Exception, match="probe::require_positive: a value is not positive"):
        checked(X[1]).block_until_ready()
    with pytest.raises(Exception, match="a value is not positive"):
        jax.jit(jax.vmap(checked))(X).block_until_ready()
    jax._src.dispatch.runtime_tokens.clear()  # Or JAX raises these errors again at exit.


@pytest.mark.skipif(CORES < 2, reason="XLA's pool has one thread here")
def test_loops_run_on_the_pool_and_survive_an_error(probe):
    x = jnp.arange(37 * 11).reshape(37, 11)
    with pytest.raises(Exception, match="probe::row_sums: a value is negative"):
        probe.row_sums(-x, meet=True).block_until_ready()
    assert_array_equal(probe.row_sums(x, meet=True), x.sum(1))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda p: p.weigh(X, X[:, 0]), r"probe::weigh: w has 2 in dimension 0, but n = 3"),
        (lambda p: p.square(X.astype(jnp.int32)), r"probe::square: no kernel for \(x: int32\)"),
        (lambda p: p.weigh(X, [1, 2, 3]), "probe::weigh: w: expected an array"),
        (lambda p: p.echo(NOTHING, 1.5), "probe::echo: count: expected an integer, got float"),
        (lambda p: p.echo(NOTHING, 2**70), "probe::echo: count: .* does not fit"),
        (lambda p: jax.jit(p.windows)(X, 2), "probe::windows: size sets a size, so it cannot be"),
        (lambda p: jax.jit(p.echo)(NOTHING, 1.5), "probe::echo: count: expected SymInt, got float"),
    ],
)
def test_a_bad_call_names_the_op_and_the_argument(probe, call, message):
    with pytest.raises(Exception, match=message):
        jax.block_until_ready(call(probe))


def test_an_inout_gives_its_new_value(probe):
    total, x = jnp.ones(2), jnp.array([1.0, 2.0])
    for accumulate in (probe.accumulate, jax.jit(probe.accumulate)):
        assert [each.tolist() for each in accumulate(total, x)] == [[1, 1], [2, 3]]
        assert accumulate(x, x)[1].tolist() == [2, 4]
        assert (total.tolist(), x.tolist()) == ([1, 1], [1, 2])
    new, omitted = probe.increment(x)
    assert (new.tolist(), omitted) == ([2, 3], None)
    assert jax.vmap(probe.accumulate, (None, 0))(total, jnp.eye(2))[1].tolist() == [[2, 1], [1, 2]]
    with pytest.raises(NotImplementedError, match="probe::accumulate: .* the op mutates"):
        jax.grad(lambda x: probe.accumulate(total, x)[1].sum())(x)


def test_a_donated_inout_is_updated_where_it_is(probe):
    x = jnp.zeros(1000)
    address = x.unsafe_buffer_pointer()
    new, _ = jax.jit(probe.increment, donate_argnums=0)(x)
    assert (new.unsafe_buffer_pointer(), new.sum()) == (address, 1000)


def test_a_check_runs_even_if_the_result_is_empty(probe):
    for histogram in (probe.histogram, jax.jit(probe.histogram, static_argnums=1)):
        with pytest.raises(Exception, match="probe::histogram: a value is in no bin"):
            jax.block_until_ready(histogram(jnp.ones(1, jnp.int32), 0))
    with pytest.raises(Exception, match="a value is in no bin"):
        probe.histogram(jnp.ones(1, jnp.int32), 0)


@pytest.fixture
def compilations():
    events = []

    def note(event, *_, **__):
        events.extend([event] * event.endswith("backend_compile_duration"))

    jax.monitoring.register_event_duration_secs_listener(note)
    yield events
    jax.monitoring.unregister_event_duration_listener(note)


def test_new_numbers_arrive_exactly_and_compile_nothing(probe, compilations):
    for step in range(8):
        if step == 2:
            assert compilations
            compilations.clear()
        count, rate = 2**30 + step, 0.1 + step
        found = probe.echo(NOTHING, count, rate, step % 2 == 0, "", [step, -(2**40)], [1e300])
        assert text(found).startswith(
            f"{count} {rate} {step % 2 == 0} '' [{step}, {-(2**40)}] [1e+300]"
        )
    assert not compilations


@pytest.mark.parametrize(
    ("transform", "expected"),
    [
        (lambda f: jax.grad(lambda x: f(x).sum()), lambda by: np.full(X.shape, by)),
        (lambda f: lambda x: jax.jvp(f, (x,), (x,))[1], lambda by: by * np.asarray(X)),
        (jax.vmap, lambda by: by * np.asarray(X)),
    ],
    ids=["grad", "jvp", "vmap"],
)
def test_nor_do_they_under_a_transform(scale, compilations, transform, expected):
    for by in range(8):
        if by == 2:
            compilations.clear()
        assert_array_equal(transform(partial(scale, by=by / 2))(X), expected(by / 2))
    assert not compilations


@pytest.fixture(scope="module")
def scale():
    Given, Filled = Annotated[opwright.In, "..."], Annotated[opwright.Out, "..."]

    @opwright.op("numbers::scale", dtypes=["float32"])
    def scale(x: Given, out: Filled, by: float):
        out[...] = by * x

    @scale.backward
    def _(grad_out: Given, grad_x: Filled, by: float):
        grad_x[...] = by * grad_out

    @scale.jvp
    def _(tangent_x: Given, tangent_out: Filled, by: float):
        tangent_out[...] = by * tangent_x

    return scale


def test_a_renamed_argument_still_sets_a_size(tmp_path):
    (tmp_path / "ops.cpp").write_text("""
        #include <opwright/kernel.hpp>
        namespace ow = opwright;
        OPWRIGHT_KERNEL(pad, (ow::In<float, "n"> x, ow::Out<float, "k", ow::zeroed> y, int k)) {}
        OPWRIGHT_LIBRARY(renamed, m) { m.def(pad, ow::arg("x"), ow::arg("width")); }
    """)
    pad = opwright.load(tmp_path).pad
    assert pad(jnp.ones(1), width=3).shape == (3,)
    with pytest.raises(TypeError, match="width sets a size"):
        jax.jit(pad)(jnp.ones(1), 3)
