"""One definition in Python runs in every host."""

import gc
import pickle
import traceback
from concurrent.futures import ThreadPoolExecutor
from typing import Annotated

import jax
import numpy as np
import opwright
import pytest
import torch
from opwright import In, InOut, Out
from python_ops import hosts
from torch.testing import assert_close

X = np.linspace(-2, 2, 7, dtype=np.float32)
each_host = pytest.mark.parametrize("run", hosts.ALL)


@pytest.fixture(scope="module")
def swish(example):
    return example("python_op/swish.py").swish


@each_host
def test_values(swish, run):
    np.testing.assert_allclose(run(swish, X), X / (1 + np.exp(-X)), rtol=1e-6)


def test_pytorch_transforms(swish):
    x = torch.randn(3, 4, dtype=torch.float64, requires_grad=True)
    silu = torch.nn.functional.silu
    assert torch.autograd.gradcheck(lambda t: swish(t, beta=1.5), (x,))
    torch.library.opcheck(torch.ops.demo.swish, (x, 1.5))
    assert_close(torch.vmap(swish, 1)(x), silu(x).t())
    compiled = torch.compile(
        lambda t: swish(t.t()) * 2, fullgraph=True, dynamic=True, backend="aot_eager"
    )
    assert_close(*(torch.autograd.grad(y.sum(), x) for y in (compiled(x), silu(x) * 2)))


def test_export_to_pytorch_and_onnx(swish):
    class Model(torch.nn.Module):
        def forward(self, x):
            return swish(x, beta=2.0)

    x = torch.from_numpy(X)
    assert "demo.swish" in str(torch.export.export(Model(), (x,)).graph)
    table = opwright.onnx.translation_table(swish)
    program = torch.onnx.export(Model().eval(), (x,), custom_translation_table=table, verbose=False)
    options = hosts.onnxruntime.SessionOptions()
    options.register_custom_ops_library(opwright.onnx.runtime_library(swish))
    session = hosts.onnxruntime.InferenceSession(program.model_proto.SerializeToString(), options)
    np.testing.assert_allclose(session.run(None, {"x": X})[0], swish(X, beta=2.0))


def test_jax_transforms(swish):
    got = jax.jit(jax.vmap(jax.grad(swish)))(X)
    np.testing.assert_allclose(got, jax.vmap(jax.grad(jax.nn.silu))(X), atol=1e-6)


def test_pickle(swish):
    restored, x = pickle.loads(pickle.dumps(swish)), torch.tensor(0.0)
    assert torch.func.grad_and_value(restored)(x) == (0.5, 0.0)


def test_another_process_cannot_use_its_onnx_library(swish, python):
    code = """
        import sys, numpy, onnxruntime
        try:
            onnxruntime.SessionOptions().register_custom_ops_library(sys.argv[1])
        except Exception as error:
            print(error)"""
    assert "only in the process that has declared" in python(
        code, opwright.onnx.runtime_library(swish)
    )


@each_host
def test_an_in_is_read_only(space, run):
    @opwright.op(f"{space}::spoil", dtypes=["float32"])
    def spoil(x: Annotated[In, "n"], out: Annotated[Out, "n"]):
        out[...] = x[0] = 1

    with pytest.raises(Exception, match="read-only"):
        run(spoil, X.copy())


@each_host
def test_an_exception_has_its_traceback_or_its_text(space, run):
    @opwright.op(f"{space}::fails", dtypes=["float32"])
    def fails(x: Annotated[In, "n"], out: Annotated[Out, "n"]):
        out[...] = {}["no such key"]

    with pytest.raises(Exception, match="no such key") as raised:
        run(fails, X)
    assert (raised.type is KeyError) == (run in (hosts.in_numpy, hosts.in_torch))
    assert 'out[...] = {}["no such key"]' in "".join(traceback.format_exception(raised.value))


@each_host
def test_a_body_may_keep_views(space, run):
    kept = []

    @opwright.op(f"{space}::keeps", dtypes=["float32"])
    def keeps(x: Annotated[In, "n"], out: Annotated[Out, "n"]):
        out[...] = x + 1
        kept.append((x[1:], out[::2]))

    # The C library gives such large blocks back to the system.
    for step in (1, 2):
        run(keeps, np.full(20_000_000, 3, np.float32)[::step])
    gc.collect()
    assert {(x[-1], out[-1]) for x, out in kept} == {(3, 4)}


def test_many_threads_in_all_hosts_at_once(swish):
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(lambda run: run(swish, X), hosts.ALL * 5, timeout=120))
    np.testing.assert_allclose(results, [swish(X)] * 20, rtol=1e-6)


def test_exit_while_a_host_still_calls(python):
    code = """
        import time, jax, opwright
        from typing import Annotated

        calls = []

        @opwright.op("exits::slow", dtypes=["float32"])
        def slow(x: Annotated[opwright.In, "n"], out: Annotated[opwright.Out, "n"]):
            calls.append(time.sleep(0.01))
            out[...] = x

        # With this much to compute, JAX does not wait for it.
        @jax.jit
        def many(x):
            return jax.lax.fori_loop(0, 1000, lambda _, y: slow(y), (x @ x)[0])

        many(jax.numpy.ones((500, 500)))
        time.sleep(0.2)
        print(0 < len(calls) < 1000)"""
    assert python(code) == "True"


@pytest.mark.parametrize("array", [np.array, torch.tensor])
def test_every_kind_of_parameter(space, array):
    seen = []

    @opwright.op(f"{space}::kinds", dtypes=[np.float64])
    def kinds(
        total: Annotated[InOut, "... n"],
        parts: list[Annotated[In, "k", "int64"]],
        rows: Annotated[Out, "2*n", "zeroed"],
        bias: Annotated[In, "n", "broadcast"] | None = None,
        sizes: list[int] = (1, 2),
        *,
        text: str = "é",
        limit: float | None = float("inf"),
    ):
        seen.append((total.shape, list(sizes), text, limit))
        total += sum(part.sum() for part in parts) + (0 if bias is None else bias)
        rows[0] = 1

    total = array(np.zeros((2, 1, 3)))
    rows = kinds(total, [array([1]), array([2, 3])], array(np.ones(1)))
    kinds(total, [array([1])], sizes=[], text="x", limit=None)
    assert (rows.tolist(), total.tolist()) == ([1, 0, 0, 0, 0, 0], [[[8] * 3]] * 2)
    assert seen == [((2, 3), [1, 2], "é", np.inf), ((2, 3), [], "x", None)]


@each_host
def test_a_string_keeps_its_zero_bytes(space, run):
    seen = set()

    @opwright.op(f"{space}::text", dtypes=["float32"])
    def text(
        x: Annotated[In, "n"],
        out: Annotated[Out, "n"],
        one: str = "a\x001",
        more: list[str] = ("\0",),
    ):
        seen.add((one, *more))
        out[...] = x

    run(text, X)
    assert seen == {("a\x001", "\0")}


def test_jvp_autocast_and_non_differentiable(space):
    @opwright.op(f"{space}::mul", dtypes=["float32"], non_differentiable=["y"], autocast="float32")
    def mul(x: Annotated[In, "..."], y: Annotated[In, "..."], out: Annotated[Out, "..."]):
        np.multiply(x, y, out=out)

    @mul.jvp
    def _(
        tangent_x: Annotated[In, "..."], y: Annotated[In, "..."], tangent_out: Annotated[Out, "..."]
    ):
        tangent_out[...] = tangent_x * y

    x = torch.from_numpy(X)
    assert_close(torch.func.jvp(mul, (x, x), (x, x))[1], x * x)
    with torch.autocast("cpu"):
        assert mul(x.bfloat16(), x).dtype == torch.float32
