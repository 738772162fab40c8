"""What a definition in Python is refused for, and how it and C++ replace each other."""

import itertools
import pickle
from typing import Annotated

import jax
import numpy as np
import opwright
import pytest
import torch
from opwright import In, Out

Vector, Result = Annotated[In, "n"], Annotated[Out, "n"]


def returns(x: Vector) -> Result: ...
def implicit_none(x: Vector = None): ...
def two_dtypes(x: Annotated[In, "n", "float32", "float64"]): ...
def in_text(x: "Local"): ...  # noqa: F821
def unannotated(x, out: Result): ...
def bare(x: In, out: Result): ...
def variadic(*x: Vector): ...
def misplaced(x: Annotated[In, "n", "zeroed"]): ...
def odd_default(x: Vector, scale: float = 1j): ...


def copy(x: Vector, out: Result):
    out[...] = x


def unknown_size(x: Vector, out: Annotated[Out, "m"]):
    out[...] = x


def bad_text(x: Annotated[In, "n ... ?"], out: Result):
    out[...] = x


def wrong_default(x: Vector, out: Result, count: int = 0.5):
    out[...] = x


@pytest.mark.parametrize(
    ("function", "dtypes", "message"),
    [
        (returns, ["float32"], r"Make each result an Annotated\[Out"),
        (implicit_none, ["float32"], r"x: its default is None, so add \| None"),
        (two_dtypes, [], "x: it has one dtype or none"),
        (in_text, [], "only global names: name 'Local'"),
        (unannotated, ["float32"], "x: annotate it as"),
        (bare, ["float32"], "x: annotate it as"),
        (variadic, ["float32"], "x: a kernel has a fixed list"),
        (misplaced, ["float32"], "x: zeroed is not for In"),
        (odd_default, ["float32"], "scale: its default is no number"),
        (copy, [], "list the dtypes"),
        (copy, ["flaot32"], "wrong::op: no kernel can take the dtype flaot32"),
        (unknown_size, ["float32"], r"test_definitions.py:\d+\): .*\bm\b"),
        (bad_text, ["float32"], r"n \.\.\. \?"),
        (wrong_default, ["float32"], "the default of count"),
    ],
)
def test_a_wrong_definition_is_refused(function, dtypes, message):
    with pytest.raises((TypeError, RuntimeError), match=message):
        opwright.op("wrong::op", dtypes=dtypes)(function)


def test_calls_are_checked_as_for_cpp(space):
    op = opwright.op(f"{space}::copy", dtypes=["float32"])(copy)
    with pytest.raises(RuntimeError, match=r"no CPU kernel for \(x: float64\)"):
        op(np.ones(1))
    with pytest.raises(RuntimeError, match=f"{space}::copy: x has rank 2"):
        op(torch.ones(1, 1))


def test_a_result_must_not_be_returned(space):
    @opwright.op(f"{space}::returns", dtypes=["float64"])
    def returns(x: Vector, out: Result):
        return np.multiply(x, 2, out=out)

    with pytest.raises(TypeError, match="a kernel returns None"):
        returns(np.ones(1))


def test_a_backward_that_does_not_bind_leaves_the_op_as_it_was(space):
    op = opwright.op(f"{space}::copy", dtypes=["float64"])(copy)
    with pytest.raises(RuntimeError, match="grad_y"):

        @op.backward
        def _(grad_out: Vector, grad_y: Result):
            grad_y[...] = grad_out

    assert op(torch.ones(1).double()).tolist() == [1]


def test_jax_forgets_a_backward_that_is_replaced(space):
    op, x = opwright.op(f"{space}::copy", dtypes=np.float32)(copy), np.ones(1, np.float32)

    def slope_with_backward(factor):
        @op.backward
        def _(grad_out: Vector, grad_x: Result):
            grad_x[...] = factor * grad_out

        return jax.grad(lambda x: jax.jit(op)(x).sum())(x)

    assert [slope_with_backward(2), slope_with_backward(5)] == [2, 5]


def test_calls_with_side_effects_are_not_merged(space):
    numbers = itertools.count()

    @opwright.op(f"{space}::next", dtypes=["float32"], side_effects=True)
    def following(x: Vector, out: Result):
        out[...] = next(numbers)

    def distance(x):
        return abs(following(x) - following(x))

    x = torch.ones(1, requires_grad=True)
    assert torch.compile(distance, backend="aot_eager")(x) == 1
    assert jax.jit(distance)(np.ones(1, np.float32)) == 1


@pytest.mark.parametrize("x", [torch.ones(2), np.ones(2, np.float32)[::-1]], ids=["torch", "numpy"])
def test_torch_compile_leaves_the_body_alone_after_a_graph_break(space, x):
    @opwright.op(f"{space}::probe", dtypes=["float32"], side_effects=True)
    def probe(x: Vector, out: Result):
        out[...] = np.sin(x - 1) + torch.compiler.is_compiling()

    compiled = torch.compile(lambda other: (probe(x), other + 1), backend="eager")
    assert compiled(torch.ones(1))[0].tolist() == [0, 0]


def test_an_op_is_pickled_by_its_name(space):
    op = opwright.op(f"{space}::copy", dtypes=torch.float64)(copy)
    assert pickle.loads(pickle.dumps(op))(np.ones(1)) == 1


def test_a_later_definition_takes_the_name(space):
    first = opwright.op(f"{space}::f", dtypes=["float32"])(copy)

    @opwright.op(f"{space}::f", dtypes=["float32"])
    def second(x: Vector, out: Result, by: float = 3.0):
        out[...] = x * by

    x = torch.ones(1)
    assert [f(x).item() for f in (first, second, getattr(torch.ops, space).f)] == [1, 3, 3]


def test_cpp_replaces_a_prototype_and_keeps_its_backward(built_library):
    @opwright.op("prototyped::square", dtypes=["float32"])
    def square(x: Annotated[In, "..."], out: Annotated[Out, "..."]):
        out[...] = -1

    @square.backward
    def _(grad_out: Annotated[In, "..."], x: Annotated[In, "..."], grad_x: Annotated[Out, "..."]):
        grad_x[...] = 2 * x * grad_out

    x = torch.tensor(3.0)
    assert square(x) == -1
    lib = opwright.load(built_library("prototyped_ops"))
    for function in (square, lib.square, torch.ops.prototyped.square):
        assert torch.func.grad_and_value(function)(x) == (6, 9)
    assert square(np.float64(3)) == 9


def test_a_python_backward_serves_a_cpp_forward(built_library):
    lib = opwright.load(built_library("prototyped_ops"))

    @lib.cube.backward
    def _(grad_out: Annotated[In, "..."], x: Annotated[In, "..."], grad_x: Annotated[Out, "..."]):
        grad_x[...] = 3 * x**2 * grad_out

    assert torch.func.grad_and_value(lib.cube)(torch.tensor(2.0)) == (12, 8)
    assert jax.jit(jax.grad(lib.cube))(2.0) == 12


def test_the_full_host_takes_a_name_over(python, built_library, monkeypatch):
    monkeypatch.delenv("OPWRIGHT_TORCH_HOST", raising=False)
    code = """
        import sys, opwright, torch
        from typing import Annotated

        def negate(x: Annotated[opwright.In, "..."], out: Annotated[opwright.Out, "..."]):
            out[...] = -x

        prototype = opwright.op("examples::swiglu", dtypes=["float32"])(negate)
        x, cached = torch.ones(()), torch.ops.examples.swiglu
        print(cached(x).item())
        opwright.load(sys.argv[1])
        print(*(round(f(x, x).item(), 2) for f in (prototype, cached, cached.default)))"""
    assert python(code, built_library("examples_torch")).split() == ["-1.0"] + ["0.73"] * 3
