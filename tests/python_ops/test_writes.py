"""A body fills its results, or is told that it does not."""

import functools
import sys
from typing import Annotated

import numpy as np
import opwright
import pytest
from opwright import In, InOut, Out
from opwright.python_ops import names
from python_ops import hosts

Vector, Result = Annotated[In, "n"], Annotated[Out, "n"]
X = np.arange(1, 65, dtype=np.float32)


def define(space, body, dtype="float32", **options):
    """The body has no source, as at a prompt."""
    parameters, _, statements = body.partition("\n")
    scope = dict(globals())
    exec(f"def f({parameters}):\n    " + statements.replace("\n", "\n    "), scope)
    return opwright.op(f"{space}::f", dtypes=[dtype], **options)(scope["f"])


@pytest.fixture(params=["monitoring", "tracing"])
def either_watch(request, monkeypatch):
    """Before Python 3.12 there is only tracing."""
    if request.param == "tracing":
        monkeypatch.setattr(names, "_tool", None)


@pytest.mark.parametrize("run", hosts.ALL)
def test_an_out_starts_as_zeros(space, run):
    op = define(space, "x: Vector, out: Result\nout += x\nnp.add(out[1:], 1, out=out[1:])")
    for _ in range(3):
        assert run(op, X).tolist() == [1, *(X[1:] + 1)]


@pytest.mark.parametrize("dtype", ["float32", "int32", "bool"])
@pytest.mark.parametrize(
    "statement", ["out += x", "out[...] = x", "out = np.add(x, x, out=out)", "np.copyto(out, x)"]
)
def test_a_result_may_be_all_zeros(space, statement, dtype):
    op = define(space, f"x: Vector, out: Result\n{statement}", dtype)
    assert op(np.zeros(3, dtype)).tolist() == [0, 0, 0]


def test_a_trial_run_changes_no_inout_and_happens_once(space):
    runs = []

    @opwright.op(f"{space}::f", dtypes=["float32"])
    def count(total: Annotated[InOut, "n"], out: Result):
        runs.append(1)
        total += 1
        out[...] = 0

    total = np.zeros(1, np.float32)
    count(total), count(total)
    assert (total.tolist(), len(runs)) == ([2], 3)


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("out: Result\nout = x * 2", "out = ... only renames"),
        ("out: Result\nout = out + x", "out = ... only renames"),
        ("out: Result\nout[...] = x\nout = out / out.sum()", "out = ... only renames"),
        ("out: Result\nif x[0] > 0: (out := x)", "out = ... only renames"),
        ("out: Result\ndef g():\n  nonlocal out\n  out = x\ng()", "out = ... only renames"),
        ("*, out: Annotated[Out, 'n', 'zeroed']\nout = x", "out = ... only renames"),
        ("out: Result\npass", "never writes to out"),
        ("out: Result\nalias = out\nalias = x", "never writes to out"),
        ("out: Result\ndef fill(o): o = x\nfill(out)", "never writes to out"),
        ("out: Result\nout[x > 0][...] = 1", "never writes to out"),
        ("a: Result, out: Result\na[...] = out.size", "never writes to out"),
    ],
)
def test_a_lost_write_is_refused(space, either_watch, body, message):
    op = define(space, f"x: Vector, {body}")
    for _ in range(2):
        with pytest.raises(TypeError, match=message):
            op(X)


@pytest.mark.parametrize(
    ("statement", "message"),
    [
        ("outs[0][...] = 1\nouts[1] = xs[1]", r"outs\[1\] = ... only renames"),
        ("outs[:] = xs", r"outs\[0\] = ... only renames"),
        ("outs = [x * 2 for x in xs]", "outs = ... only renames"),
        ("for x, out in zip(xs, outs): out = x", r"never writes to outs\[0\]"),
        ("outs[0] += xs[0]", r"never writes to outs\[1\]"),
        ("outs[0] += xs[0]\nouts[1] += xs[1]", None),
    ],
)
def test_the_items_of_a_list(space, statement, message):
    op = define(space, f"xs: list[Vector], outs: list[Result]\n{statement}")
    if message is None:
        assert [each.tolist() for each in op([X[:1], X[1:3]])] == [[1], [2, 3]]
    else:
        with pytest.raises(TypeError, match=message):
            op([X, X])


@pytest.mark.parametrize("run", hosts.ALL)
def test_every_host_refuses(space, run):
    with pytest.raises(Exception, match="only renames another array"):
        run(define(space, "x: Vector, out: Result\nout = x"), X)


def test_an_inout_of_a_decorated_body(space, either_watch):
    def step(p: Annotated[InOut, "n"], g: Vector):
        p, g = p - g, None

    op = opwright.op(f"{space}::f", dtypes=["float32"])(functools.wraps(step)(lambda *x: step(*x)))
    with pytest.raises(TypeError, match=r"p = \.\.\. only renames"):
        op(X.copy(), X)


def test_a_debugger_still_sees_the_body(space, either_watch):
    op, lines = define(space, "x: Vector, out: Result\nout += x\nout += x"), []

    def trace(frame, event, _):
        lines.extend([frame.f_lineno] * (event == "line"))
        return trace if frame.f_code.co_name == "f" else None

    outer = sys.gettrace()
    sys.settrace(trace)
    try:
        op(X)
        assert sys.gettrace() is trace
    finally:
        sys.settrace(outer)
    assert lines == [2, 3]
