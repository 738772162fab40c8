"""Several type variables, out_dtype, float8 and complex."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import torch
from onnx import TensorProto, parser
from signatures import runners
from signatures.runners import assert_all_close

FLOAT8 = [torch.float8_e4m3fn, torch.float8_e5m2]


def test_each_variable_follows_its_inputs_and_out_dtype_chooses_the_last(lib, run):
    table, ids = torch.randn(5, 3), torch.tensor([[4, 0], [1, 1]])

    def function(table, narrow, wide):
        return lib.embed(table, narrow), lib.embed(table, wide), lib.convert(table, torch.float16)

    assert_all_close(run(function, table, ids.int(), ids), [table[ids], table[ids], table.half()])


def test_jax_takes_its_default_integers_and_differentiates(lib):
    ids = jnp.array([2, 0, 2])
    grad = jax.grad(lambda table: lib.embed(table, ids).sum())(jnp.ones((3, 1)))
    assert grad.tolist() == [[1], [0], [2]]


def test_out_dtype_is_in_the_schema_only_if_no_input_fixes_a_variable(lib):
    def schema(name):
        return torch.ops.opwright.describe(f"signatures::{name}")["schema"].partition("(")[2]

    lib.convert(torch.ones(1))
    assert schema("embed") == "Tensor table, Tensor ids) -> Tensor"
    assert schema("convert") == "Tensor x, ScalarType out_dtype=float32) -> Tensor"
    assert schema("count_up") == "SymInt n, ScalarType out_dtype=float32) -> Tensor"
    assert schema("quantize").startswith("Tensor x, ScalarType out_dtype=float8_e4m3fn)")
    assert lib.count_up(3, torch.int32).tolist() == [0, 1, 2]


@pytest.mark.parametrize("dtype", ["float16", np.float16, np.dtype("float16"), jnp.float16])
def test_a_dtype_can_be_spelt_in_any_way(lib, dtype):
    assert lib.convert(np.ones(2), out_dtype=dtype).dtype == np.float16
    assert lib.convert(jnp.ones(2), out_dtype=dtype).dtype == np.float16


def test_a_wrong_dtype_is_named(lib):
    for x in (torch.ones(2), np.ones(2, np.float32), jnp.ones(2)):
        with pytest.raises(RuntimeError, match=r"x: float32, out_dtype: int8.*float32, float16"):
            lib.convert(x, torch.int8)
    for wrong in (3, None):
        with pytest.raises(TypeError, match="out_dtype: expected a dtype"):
            lib.convert(np.ones(2), wrong)


def test_the_out_dtype_of_a_backward_is_that_of_its_input(lib):
    x = torch.ones(2, dtype=torch.float64, requires_grad=True)
    seed = torch.full((2,), 1 / 3, dtype=torch.float64)
    assert torch.equal(torch.autograd.grad(lib.convert(x, torch.float64), x, seed)[0], seed)
    with jax.enable_x64():
        grad = jax.grad(lambda x: lib.convert(x, jnp.float16).sum())(jnp.ones(2))
    assert grad.dtype == np.float64


def test_autocast_leaves_the_other_variables(lib):
    with torch.autocast("cpu"):
        for ids in (torch.tensor([0]), torch.tensor([0]).int()):
            assert lib.embed(torch.ones(1, 2), ids).dtype == torch.bfloat16


@pytest.mark.parametrize("dtype", FLOAT8)
def test_float8_has_the_bits_of_pytorch(lib, dtype):
    # Every upper half of a float, so each tie too, with lower halves just beside it.
    upper = torch.arange(-(2**15), 2**15, dtype=torch.int32) << 16
    x = (upper[:, None] | torch.tensor([0, 1, 0x8000, 0xFFFF]).int()).view(torch.float32)
    expected = x.to(dtype)
    if torch.tensor(1e9).to(torch.float8_e4m3fn).float().isnan() and dtype == FLOAT8[0]:
        expected = x.clamp(-448, 448).to(dtype)  # Older versions do not saturate.
    assert torch.equal(lib.convert(x, dtype).view(torch.uint8), expected.view(torch.uint8))
    every = torch.arange(256, dtype=torch.uint8).view(dtype)
    torch.testing.assert_close(lib.convert(every), every.float(), rtol=0, atol=0, equal_nan=True)
    assert torch.equal(lib.convert(every).signbit(), every.view(torch.int8) < 0)


def test_float8_passes_between_ops(lib, run):
    x = torch.randn(3, 40)

    def function(x):
        q, scale = lib.quantize(x)
        return lib.convert(q), scale, lib.convert(lib.convert(x, FLOAT8[1]))

    scale = x.abs().amax(1) / 448
    expected = [(x / scale[:, None]).to(FLOAT8[0]).float(), scale, x.to(FLOAT8[1]).float()]
    assert_all_close(run(function, x), expected)


@pytest.mark.parametrize("runner", runners.ALL[:-1])
@pytest.mark.parametrize("dtype", [torch.complex64, torch.complex128])
def test_complex(lib, runner, dtype):
    a, b = torch.randn(2, 3, 5, dtype=dtype)
    assert_all_close(runner(lib, lambda a, b: lib.mix(a, b), (a, b)), [a * b])


@pytest.mark.parametrize(("dtype", "scale"), [(np.complex64, 1e30), (np.complex128, 1e300)])
def test_complex_arithmetic_does_not_overflow_on_the_way(lib, dtype, scale):
    a = np.array([3 + 4j, (3 - 1j) * scale, (1 + 2j) / scale], dtype)
    b = np.array([-1 + 2j, (1 + 7j) * scale, (-5 + 1j) / scale], dtype)
    # The parts of each element have their own byte order.
    out, size, total = lib.complex_maths(a.astype(a.dtype.newbyteorder()), b)
    np.testing.assert_allclose(out.T, [a / b, 2 * a - b + 1, np.exp(b / abs(b))], rtol=1e-5)
    np.testing.assert_allclose(size, abs(a), rtol=1e-6)
    np.testing.assert_allclose(total, a.sum(), rtol=1e-6)


def test_complex_gradients_follow_each_framework(lib):
    a, b = torch.randn(2, 4, dtype=torch.complex128, requires_grad=True)
    assert torch.autograd.gradcheck(lambda a, b: lib.mix(a.conj(), b), (a, b))
    x, y, seed = (jnp.asarray(z.numpy()) for z in torch.randn(3, 4, dtype=torch.complex64))
    got, expected = (jax.vjp(f, x, y)[1](seed) for f in (lib.mix, jnp.multiply))
    np.testing.assert_allclose(got, expected, rtol=1e-5)


def graph(text):
    return parser.parse_model(f'<ir_version: 10, opset_import: ["": 21, "signatures": 1]> g {text}')


def test_onnx_runtime_has_no_complex_and_says_so(lib):
    message = "complex64.*ONNX Runtime does not have"
    z = torch.randn(2, dtype=torch.complex64)
    with pytest.raises(torch.onnx.OnnxExporterError, match=message):
        runners.to_onnx(lib, lib.mix, (z, z))
    with pytest.raises(Exception, match=message):
        runners.session_of(lib, graph("(float[2] a) => (float[2] c) { c = signatures.mix(a, a) }"))


def test_a_node_names_its_out_dtype(lib):
    text = '(float[2] x) => ({}[2] y) {{ y = signatures.convert<out_dtype = "float16">(x) }}'
    model = graph(text.format("float16"))
    model.graph.output[0].ClearField("type")
    (y,) = runners.session_of(lib, model).run(None, {"x": np.ones(2, np.float32)})
    assert y.dtype == np.float16
    # Without the input's rank nothing is inferred, so only the run can see a wrong type.
    model = graph(text.format("int8"))
    assert model.graph.output[0].type.tensor_type.elem_type == TensorProto.INT8
    model.graph.input[0].type.tensor_type.ClearField("shape")
    with pytest.raises(Exception, match="declares out as int8, but it is float16"):
        runners.session_of(lib, model).run(None, {"x": np.ones(2, np.float32)})
