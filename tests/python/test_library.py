import copy
import inspect
import pickle
import pydoc
from pathlib import Path

import numpy as np
import opwright
import pytest


def test_importing_imports_no_framework(python, built_library):
    code = """
        import sys, opwright
        opwright.load(sys.argv[1])
        print({"torch", "numpy", "jax", "cupy", "onnx", "onnxruntime"} & set(sys.modules))
    """
    assert python(code, built_library("examples_portable")) == "set()"


def test_finds_its_headers_and_cmake_package(source_dir):
    assert Path(opwright.include_dir(), "opwright/opwright.hpp").is_file()
    assert Path(opwright.cmake_dir(), "opwright-config.cmake").is_file()
    assert f'version = "{opwright.__version__}"' in (source_dir / "pyproject.toml").read_text()


def test_keywords_and_defaults(lib):
    x, weight, bias = np.array([1.0, 2]), np.array([3.0, 4]), np.array([10.0, 20])
    assert lib.affine(x, weight).tolist() == [3, 8]
    assert lib.affine(x, weight, None, scale=2).tolist() == [6, 16]
    assert lib.affine(bias=bias, weight=weight, x=x).tolist() == [13, 28]


def test_every_kind_of_value(lib):
    assert lib.echo(5).tolist() == [5, 1, 3, 0, -1]
    assert lib.echo(-1, False, "é", [[1, 2.5], (), [-1.0]], 7).tolist() == [-1, 0, 2, 2.5, 7]


def test_numpy_scalars_are_values(lib):
    # With no array, PyTorch would be asked if it is imported.
    call = lib._binary.ops["arrays::echo"].native.call_numpy
    assert call((np.int32(5), np.False_), {"lists": [[np.float32(2)]]}).tolist() == [5, 0, 3, 2, -1]


def test_wrong_calls_name_the_op_and_the_argument(lib):
    x = np.ones(2)
    for call, message in [
        (lambda: lib.affine(x), "weight is missing"),
        (lambda: lib.affine(x, x, x, 2.0), "it takes 3 positional arguments, but 4 were given"),
        (lambda: lib.affine(x, x, x=x), "x is given twice"),
        (lambda: lib.affine(x, x, scal=2), "it has no argument called scal"),
        (lambda: lib.affine(x, x, scale="2"), "scale: expected a number, got str"),
        (lambda: lib.affine(x, x, scale=x), "scale: expected a number, got .*ndarray"),
    ]:
        with pytest.raises(
            TypeError, match=f"arrays::affine: {message}\n  arrays::affine\\(Tensor"
        ):
            call()


def test_without_pytorch_an_op_that_takes_no_array_gives_numpy(python, built_library):
    code = """
        import sys, opwright
        lib = opwright.load(sys.argv[1])
        for call in [
            lambda: repr(lib.first(4, 2)),
            lambda: lib.first(4, 5),
            lambda: lib.first(-1, 0),
            lambda: lib.echo(1.0),
            lambda: lib.echo(128),
            lambda: lib.echo(2**63),
            lambda: lib.echo(1, flag=1),
            lambda: lib.echo(1, lists=[1]),
        ]:
            try:
                print(call())
            except Exception as error:
                print(type(error).__name__, str(error).splitlines()[0])
    """
    assert python(code, built_library("array_test_ops")).splitlines() == [
        "array([0, 1])",
        "RuntimeError arrays::first: the kernel set count to 5, but out has 4 rows",
        "RuntimeError arrays::first: out would have a negative size: n = -1",
        "TypeError arrays::echo: small: expected an integer, got float",
        "RuntimeError arrays::echo: small: expected an integer from -128 to 127, got 128",
        "RuntimeError arrays::echo: small: it does not fit in 64 bits",
        "TypeError arrays::echo: flag: expected a bool, got int",
        "TypeError arrays::echo: lists: expected a list, got int",
    ]


def test_overloads(lib):
    x = np.array([1.0, 2])
    assert lib.shift(x, 10).tolist() == [11, 12]
    assert lib.shift(x, x).tolist() == [2, 4]
    assert lib["arrays::shift.array"](x, by=x).tolist() == [2, 4]
    with pytest.raises(TypeError, match=r"(?s)no overload.*arrays::shift:.*arrays::shift.array:"):
        lib.shift(x, "far")


def test_an_array_of_one_element_chooses_the_overload_for_arrays(lib):
    with pytest.raises(RuntimeError, match=r"arrays::shift.array: by has \.\.\. = \[\]"):
        lib.shift(np.ones(2), np.array(1.0))


def test_help(lib):
    text = pydoc.plain(pydoc.render_doc(lib.affine))
    assert "arrays::affine(Tensor x, Tensor weight, Tensor? bias=None, *, float scale=1.0)" in text
    assert "Computes scale * x * weight + bias." in text
    assert "weight: Array[n]" in text
    assert str(inspect.signature(lib.affine)) == (
        "(x: Array[..., n], weight: Array[n], bias: Array[n] | None = None, *, "
        "scale: float = 1.0) -> Array[..., n]"
    )
    assert "arrays::accumulate(Tensor(a0!) total, Tensor x) -> ()" in lib.__doc__


def test_lookup(lib):
    assert {"arrays::copy", "arrays::shift.array", "arrays::affine_backward"} <= set(lib)
    assert "copy" in dir(lib)
    assert lib["arrays::copy"] is lib.copy
    with pytest.raises(AttributeError, match="has no op cpy; it has arrays::copy, "):
        _ = lib.cpy
    with pytest.raises(KeyError, match="has no op copy"):
        lib["copy"]
    with pytest.raises(AttributeError, match=r"Use lib\['arrays::twin'\] or lib\['other_arrays::"):
        _ = lib.twin


def test_a_model_that_holds_a_library_can_be_copied(lib):
    assert copy.copy(lib) is copy.deepcopy(lib) is pickle.loads(pickle.dumps(lib)) is lib
