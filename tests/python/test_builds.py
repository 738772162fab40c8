"""A Library means the same code in every host and thread, whatever else is loaded."""

import pickle
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import opwright
import pytest
import torch
from torch.utils.checkpoint import checkpoint

SOURCE = """
#include <opwright/kernel.hpp>
using opwright::In, opwright::Out;
OPWRIGHT_KERNEL(times, (In<float, "..."> x, Out<float, "..."> y {more})) {{
  for (int64_t i = 0; i < x.numel(); ++i) y[i] = {factor} * x[i];
}}
OPWRIGHT_KERNEL(back, (In<float, "..."> grad_y, Out<float, "..."> grad_x)) {{
  for (int64_t i = 0; i < grad_y.numel(); ++i) grad_x[i] = {factor} * grad_y[i];
}}
OPWRIGHT_LIBRARY({space}, m) {{ m.def(times).name("{name}").backward(back); }}
"""


@pytest.fixture
def load(tmp_path, request):
    def build(file, factor, name="times", more="", **options):
        path = tmp_path / f"{file}.cpp"
        space = request.function.__name__
        path.write_text(SOURCE.format(factor=factor, name=name, more=more, space=space))
        return opwright.load(path, **options)

    return build


def factors(op):
    """What a call on a tensor, its gradient and a call on an array multiply by."""
    x = torch.ones((), requires_grad=True)
    y = op(x)
    return {y.item(), torch.autograd.grad(y, x)[0].item(), op(np.float32(1)).item()}


@pytest.mark.parametrize("second_file", ["a", "b"])
def test_each_library_keeps_its_code(load, second_file):
    first = load("a", 2)
    model = torch.compile(lambda x: first.times(x), fullgraph=True, backend="aot_eager")
    x = torch.ones((), requires_grad=True)
    pending = [first.times(x), model(x)]
    second = load(second_file, 3)
    assert (factors(first.times), factors(second.times)) == ({2}, {3})
    assert torch.ops.test_each_library_keeps_its_code.times(x) == 3
    assert [model(x), *(torch.autograd.grad(y, x)[0] for y in pending)] == [2, 2, 2]


@pytest.mark.parametrize("backend", ["aot_eager", pytest.param("inductor", marks=pytest.mark.slow)])
def test_a_compiled_backward_stays_with_the_build_whose_forward_ran(load, backend):
    def function(x):
        op = torch.ops.test_a_compiled_backward_stays_with_the_build_whose_forward_ran.times
        return checkpoint(lambda x: op(x).square(), x, use_reentrant=False)

    model = torch.compile(function, fullgraph=True, backend=backend)
    x, pending = torch.ones((), requires_grad=True), []
    for factor in (2, 3, 2, 3):
        load("a", factor)
        pending.append(model(x))
    load("a", 3, more=", double unused = 0")
    assert [torch.autograd.grad(y, x)[0] for y in pending] == [8, 18, 8, 18]


def test_compiled_autograd_never_takes_another_build(load):
    def gradient(y):
        with torch._dynamo.compiled_autograd._enable(torch.compile(backend="aot_eager")):
            return torch.autograd.grad(y, x)[0]

    first, x = load("a", 2), torch.ones((), requires_grad=True)
    assert gradient(first.times(x)) == 2
    eager, compiled = first.times(x), torch.compile(first.times, backend="aot_eager")(x)
    second = load("a", 3)
    assert (gradient(eager), gradient(second.times(x))) == (2, 3)
    with pytest.raises(RuntimeError, match="another build of an op since this forward ran"):
        gradient(compiled)


def test_the_key_of_compile_caches_has_the_build_in_every_thread_and_with_any_tag(load):
    def tag(own):
        with torch.compiler.config.patch({"cache_key_tag": own} if own else {}):
            return torch.compiler.config.cache_key_tag

    found = []
    with ThreadPoolExecutor(1) as thread:
        for factor in (2, 3):
            thread.submit(load, "a", factor).result()
            found += [tag(""), thread.submit(tag, "mine").result()]
            assert thread.submit(tag, "").result() == tag("")
    assert len(set(found)) == 4
    assert found[1].startswith("mine")


def test_a_backward_of_the_same_name_stays_with_its_op(load):
    twice, thrice = load("a", 2, "twice"), load("b", 3, "thrice")
    assert (factors(twice.twice), factors(thrice.thrice)) == ({2}, {3})


def test_threads_keep_their_code_while_the_schema_changes(load):
    first, found, done = load("a", 2), set(), threading.Event()

    def call():
        while not done.is_set():
            try:
                found.add(first.times(torch.ones(1)).item())
            except Exception as error:
                found.add(repr(error))

    threads = [threading.Thread(target=call) for _ in range(3)]
    for thread in threads:
        thread.start()
    try:
        for _ in range(10):
            load("a", 3, more=", double unused = 0")
            load("a", 2)
    finally:
        done.set()
        for thread in threads:
            thread.join()
    assert found == {2}


def test_a_library_that_registers_itself_changes_the_key_of_compile_caches(python, built_library):
    code = """
        import sys, torch
        from concurrent.futures import ThreadPoolExecutor

        def load():
            torch.compiler.config.cache_key_tag = "mine"
            torch.ops.load_library(sys.argv[1])
            if sys.argv[2] == "in_a_thread":  # torch.compile begins with such a call.
                torch.ops.examples.add_constant(torch.ones(1, device="meta"))
            print(torch.compiler.config.cache_key_tag)

        ThreadPoolExecutor(1).submit(load).result() if sys.argv[2] == "in_a_thread" else load()
    """
    loads = [("torch_first", ""), ("examples_torch", ""), ("examples_torch", "in_a_thread")]
    tags = [python(code, built_library(name), where) for name, where in loads]
    assert tags[0] != tags[1] == tags[2]
    assert tags[0].startswith("mine")


@pytest.mark.parametrize("name", ["lambda", "name", "_dir"])
def test_any_identifier_can_name_an_op(load, name):
    op = getattr(load("a", 2, name), name)
    assert factors(op) == {2}
    assert torch.compile(op, fullgraph=True, backend="aot_eager")(torch.ones(1)) == 2


def test_a_keyword_can_name_a_parameter(load):
    op = load("a", 2, more=", int64_t skipped = 1, double lambda = 0").times
    model = torch.compile(lambda x: op(x, **{"lambda": 1.0}), fullgraph=True, backend="aot_eager")
    assert model(torch.ones(1)) == 2


def test_an_op_cannot_hide_what_a_library_needs(load):
    lib = load("a", 2, "_called")
    assert factors(lib["test_an_op_cannot_hide_what_a_library_needs::_called"]) == {2}
    assert not hasattr(lib, "other")


@pytest.mark.skipif(not hasattr(torch.jit, "trace"), reason="this PyTorch has no TorchScript")
@pytest.mark.filterwarnings("ignore:.*torch.jit")
def test_the_first_call_may_be_traced(load):
    op, x = load("a", 2).times, torch.ones(1)
    assert torch.jit.trace(lambda x: op(x), x)(x + 1) == 4


def test_an_op_can_be_pickled(load):
    assert factors(pickle.loads(pickle.dumps(load("a", 2).times))) == {2}


def test_fast_math_stays_in_its_library(load):
    load("a", 2, flags=["-ffast-math"])
    assert sys.float_info.min / 2 > 0
