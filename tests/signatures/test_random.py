import itertools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import torch
from jax.extend.random import threefry_2x32
from signatures import runners
from torch._inductor.constant_folding import constant_fold
from torch.fx.experimental.const_fold import split_const_subgraphs
from torch.fx.experimental.proxy_tensor import make_fx
from torch.utils.checkpoint import checkpoint


def test_a_seed_gives_the_numbers_of_threefry_in_every_host(lib, run):
    seed = torch.tensor([-5, 2026], dtype=torch.int32)
    uniform, _ = run(lambda seed: lib.noise(50, seed), seed)
    counters = np.concatenate([np.zeros(50), np.arange(50)]).astype(np.uint32)
    words = np.array(threefry_2x32(seed.numpy().view(np.uint32), counters))[:50]
    assert uniform.tolist() == ((words >> 8) / 2**24).tolist()


def test_the_distributions(lib):
    count = 200_000
    uniform, normal = (x.double() for x in lib.noise(count))
    ranks = (torch.arange(count) + 0.5) / count
    # The Kolmogorov-Smirnov bound that chance exceeds once in a thousand times.
    for quantiles in (uniform, torch.special.ndtr(normal)):
        assert (quantiles.sort().values - ranks).abs().max() < 1.95 / count**0.5
    others = torch.stack([uniform, uniform.roll(1), normal, normal.abs(), lib.noise(count)[0]])
    assert torch.corrcoef(others).fill_diagonal_(0).abs().max() < 4 / count**0.5


def test_manual_seed_repeats_with_any_count_of_threads(lib):
    x, before, drawn = torch.ones(300_000), torch.get_num_threads(), []
    for threads in (1, 3):
        torch.set_num_threads(threads)
        torch.manual_seed(7)
        drawn.append(torch.stack([lib.dropout(x), lib.dropout(x)]))
    torch.set_num_threads(before)
    assert torch.equal(*drawn)
    assert not torch.equal(*drawn[0])


def test_each_host_takes_its_own_generator(lib):
    for x, generator in [
        (torch.ones(99), lambda seed: torch.Generator().manual_seed(seed)),
        (np.ones(99), np.random.default_rng),
        (jnp.ones(99), jax.random.key),
        (jnp.ones(99), jax.random.PRNGKey),
    ]:
        first, again, other = (lib.dropout(x, random=generator(n)).tolist() for n in (1, 1, 2))
        assert first == again != other
        assert type(lib.noise(3, generator(0))[0]) is type(x)
    assert lib.dropout(np.ones(99)).tolist() != lib.dropout(np.ones(99)).tolist()
    for wrong in (None, np.random.default_rng(0), 3):
        with pytest.raises(TypeError, match="random: expected a key"):
            lib.dropout(jnp.ones(2), random=wrong)
    with pytest.raises(TypeError, match=r"random: expected a numpy\.random\.Generator"):
        lib.dropout(np.ones(2), random="seed")


@pytest.mark.parametrize("backend", [None, "aot_eager", "inductor"])
def test_the_backward_sees_the_mask_also_when_it_is_recomputed(lib, backend):
    def function(x):
        recomputed = checkpoint(lambda x: lib.dropout(x) * x, x, use_reentrant=False)
        return lib.dropout(x), lib.dropout(x), recomputed

    call = torch.compile(function, backend=backend, fullgraph=True) if backend else function
    x = torch.ones(200, requires_grad=True)
    first, second, recomputed = call(x)
    assert not torch.equal(first, second)
    assert not torch.equal(first, call(x)[0])
    (first + second + recomputed).sum().backward()
    assert torch.equal(x.grad, first + second + 2 * recomputed)


def test_only_the_seed_is_saved(lib):
    saved = []
    with torch.autograd.graph.saved_tensors_hooks(lambda x: saved.append(x.nbytes), lambda x: x):
        lib.dropout(torch.ones(1000, requires_grad=True))
    assert saved == [8]


def test_vmap_follows_its_randomness(lib):
    x = torch.ones(2, 99)
    assert torch.equal(*torch.vmap(lib.dropout, randomness="same")(x))
    assert not torch.equal(*torch.vmap(lib.dropout, randomness="different")(x))
    with pytest.raises(RuntimeError, match="randomness"):
        torch.vmap(lib.dropout)(x)


@pytest.fixture(params=["dropout", "noise"])
def draw(request, lib):
    """A call whose tensors, if it has any, are constants."""
    x = torch.ones(99)
    return (lambda: lib.dropout(x)) if request.param == "dropout" else lambda: lib.noise(99)[0]


def distinct(rows):
    return len({tuple(row) for row in rows.reshape(-1, 99).tolist()})


def test_vmap_follows_its_randomness_with_no_batched_tensor(draw):
    def shifted(z):
        return draw() + z

    counts = {"same": 1, "different": 2}
    for outer, inner in itertools.product(counts, counts):
        nested = torch.vmap(torch.vmap(shifted, randomness=inner), randomness=outer)
        assert distinct(nested(torch.zeros(2, 2))) == counts[outer] * counts[inner]
    gradient = torch.func.grad(lambda w: (draw() * w).sum())
    assert distinct(torch.vmap(gradient, randomness="different")(torch.ones(2, 99))) == 2
    for transform in (torch.vmap, torch.func.jacfwd):
        with pytest.raises(RuntimeError, match="randomness"):
            transform(shifted)(torch.zeros(99))


def frozen_script(model, z):
    return torch.jit.optimize_for_inference(torch.jit.trace(model, z, check_trace=False))


def folded_graph(model, z):
    return split_const_subgraphs(make_fx(model, tracing_mode="real")(z))


def folded_program(model, z):
    program = torch.export.export(model, (z,)).run_decompositions()
    return constant_fold(graph := program.module()) or graph


def frozen_inductor(model, z):
    return torch.compile(model, fullgraph=True, options={"freezing": True})


@pytest.mark.filterwarnings("ignore:.*torch.jit")
@pytest.mark.parametrize(
    "trace",
    [
        pytest.param(
            frozen_script,
            marks=pytest.mark.skipif(
                not hasattr(torch.jit, "trace"), reason="this PyTorch has no TorchScript"
            ),
        ),
        folded_graph,
        folded_program,
        pytest.param(frozen_inductor, marks=pytest.mark.slow),
    ],
)
def test_no_tracer_takes_a_draw_for_a_constant(draw, trace):
    z = torch.zeros(99)
    with torch.no_grad():
        traced = trace(runners.Model(lambda z: torch.stack([draw(), draw()]) + z).eval(), z)
        assert distinct(torch.cat([traced(z) for _ in range(4)])) == 8


def test_numpy_arrays_get_new_draws_under_torch_compile(lib):
    compiled, x = torch.compile(lambda x: lib.dropout(x), backend="eager"), np.ones(64, np.float32)
    first, second = compiled(x), compiled(x)
    assert type(first) is np.ndarray
    assert set(first) == {0, 2}
    assert (first != second).any()


def test_jax_transforms(lib):
    x, keys = jnp.ones(99), jax.random.split(jax.random.key(0))
    drop = jax.checkpoint(lambda x, key: lib.dropout(x, 0.5, key))
    masks = jax.vmap(drop, (None, 0))(x, keys)
    assert masks[0].tolist() != masks[1].tolist()
    assert jax.jit(jax.grad(lambda x: drop(x, keys[1]).sum()))(x).tolist() == masks[1].tolist()


def test_exported_models_draw_anew(lib):
    def function(x):
        return lib.dropout(x), lib.dropout(x)

    x = torch.ones(99)
    session = runners.session_of(lib, runners.to_onnx(lib, function, (x,)))
    program = torch.export.export(runners.Model(function), (x,)).module()
    for call in (
        lambda: session.run(None, {session.get_inputs()[0].name: x.numpy()}),
        lambda: program(x),
    ):
        assert len({tuple(mask.tolist()) for mask in (*call(), *call())}) == 4
