"""The exported handler, called with no help from the Python package."""

import ctypes
import os
import subprocess
import sys

import jax
import jax.numpy as jnp
import pytest

X = jnp.array([1.0, 2.0])


@pytest.fixture(scope="module", autouse=True)
def register(built_library):
    path = built_library("probe_hosted")
    library = ctypes.CDLL(path)
    jax.ffi.register_ffi_target("my_ops", jax.ffi.pycapsule(library.opwright_xla_cpu))


def test_a_call_by_hand():
    x, bias = X, X * 10
    call = jax.ffi.ffi_call("my_ops", jax.ShapeDtypeStruct(x.shape, x.dtype))
    y = call(x, bias, opwright_op="probe::affine", scale=3.0)
    assert y.tolist() == [13, 26]
    assert call(x, opwright_op="probe::affine").tolist() == [2, 4]


@pytest.mark.parametrize(
    ("op", "operands", "results", "attributes", "message"),
    [
        (None, [X], [X], {}, "name the op in the attribute opwright_op"),
        ("probe::none", [X], [X], {}, "probe::none: the library has no such op"),
        ("probe::copy", [X], [X], {"opwright_library": "gone"}, "its library is not loaded"),
        ("probe::copy", [], [X], {}, "probe::copy: x is missing"),
        ("probe::copy", [X, X], [X], {}, "has 2 operands, not 1"),
        ("probe::copy", [X], [X, X], {}, r"has 2 results, but needs \(out\)"),
        ("probe::copy", [X], [X[:1]], {}, r"declares out as float32\[1\], but it is float32\[2\]"),
        ("probe::copy", [X], [X > 0], {}, r"declares out as bool\[2\]"),
        (
            "probe::copy",
            [X.astype("float8_e4m3fnuz")],
            [X],
            {},
            r"no CPU kernel for \(x: another dtype\)",
        ),
        ("probe::copy", [X], [X], {"opwright_operands": "11"}, r"a digit for each of \(x\)"),
        ("probe::weigh", [X, X[:1]], [X], {}, "w has 1 in dimension 0, but n = 2"),
        ("probe::affine", [X], [X], {"scael": 1.0}, "the attribute scael is none of the arguments"),
        ("probe::affine", [X], [X], {"x": 1.0}, r"x: expected Tensor, got numbers"),
        ("probe::affine", [X], [X], {"scale": 1.0, "scale.literal": "1"}, "scale is given twice"),
        ("probe::accumulate", [X, X], [X], {}, "it mutates an argument"),
    ],
)
def test_a_wrong_call_is_an_error(op, operands, results, attributes, message):
    call = jax.ffi.ffi_call("my_ops", results)
    named = {"opwright_op": op} if op else {}
    with pytest.raises(Exception, match=message):
        jax.block_until_ready(call(*operands, **named, **attributes))


def test_a_built_library_needs_no_compiler(built_library, tmp_path):
    code = f"""if True:
        import jax.numpy as jnp, opwright
        lib = opwright.load({str(built_library("probe"))!r})
        assert lib.weigh(jnp.ones(1), jnp.full(1, 3.0)).tolist() == [3]"""
    bare = {**os.environ, "CXX": "missing", "PATH": "", "OPWRIGHT_CACHE_DIR": str(tmp_path)}
    subprocess.run([sys.executable, "-c", code], env=bare, check=True)


def test_a_result_in_the_place_of_an_input_does_not_spoil_it():
    x = jnp.array([1, 1, 0], jnp.int32)
    call = jax.ffi.ffi_call("my_ops", x, input_output_aliases={0: 0})
    assert call(x, opwright_op="probe::histogram", bins=3).tolist() == [1, 2, 0]
