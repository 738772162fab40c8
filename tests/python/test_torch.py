"""Portable libraries and ATen sources in PyTorch, through `opwright.load`."""

import inspect
import os
from pathlib import Path

import numpy as np
import opwright
import pytest
import torch

SOURCES = Path(__file__).parent / "sources"


def compiled(function):
    return torch.compile(function, fullgraph=True, backend="aot_eager")


def test_tensors_give_tensors(lib):
    x = torch.tensor([1.0, 2], dtype=torch.float64)
    assert lib.affine(weight=x, x=x, scale=2).tolist() == [2, 8]
    assert lib.affine(torch.nn.Parameter(x), x).requires_grad
    assert lib.shift(x, 1.0).tolist() == lib["arrays::shift.array"](x, x / x).tolist() == [2, 3]
    assert torch.equal(lib.first(4, 2), torch.tensor([0, 1]))
    assert torch.equal(torch.ops.arrays.copy(x), x)
    with pytest.raises(TypeError, match="x is a NumPy array, but weight is a PyTorch array"):
        lib.affine(x.numpy(), x)


def test_numpy_arrays_give_numpy_arrays_under_compile_too(lib):
    def spread(x):
        return lib.affine(x, x).std()  # A tensor's divides by one less.

    assert torch.compile(spread, backend="eager")(np.array([1.0, 3])) == 4


def test_compiles_as_one_graph(lib):
    def model(x, weight):
        return lib.shift(lib.affine(x, weight=weight, scale=2), 1.0) + lib.echo(7)[0]

    x = torch.tensor([1.0, 2], dtype=torch.float64, requires_grad=True)
    assert compiled(model)(x.detach(), x.detach()).tolist() == [10, 16]
    compiled(lambda x: lib["arrays::affine"](x, x).sum())(x).backward()
    assert x.grad.tolist() == [2, 4]


def test_a_symbolic_size_may_be_the_first_argument(lib):
    model = torch.compile(
        lambda x: lib.first(x.shape[0], 2), fullgraph=True, dynamic=True, backend="eager"
    )
    assert model(torch.ones(4)).tolist() == [0, 1]


def test_a_lack_of_memory_is_reported_as_pytorch_reports_it(lib):
    with pytest.raises(RuntimeError) as theirs:
        torch.empty(2**60, dtype=torch.uint8)
    with pytest.raises(type(theirs.value), match="allocate"):
        lib.first(2**57, 2)


@pytest.mark.skipif(os.environ.get("OPWRIGHT_TORCH_HOST") == "full", reason="C++ keeps the type")
def test_the_stable_adapter_restores_the_type_of_that_error(lib, monkeypatch):
    """Only a GPU's allocator has this type, so here the one that is asked again stands in."""
    empty = torch.empty

    def allocate(size, **options):
        if size != 0:
            raise torch.OutOfMemoryError("CUDA out of memory")
        return empty(size, **options)

    monkeypatch.setattr(torch, "empty", allocate)
    for op, mode in ((torch.ops.arrays.first, torch.no_grad), (lib.first, torch.inference_mode)):
        with mode(), pytest.raises(torch.OutOfMemoryError, match="CUDA out of memory"):
            op(2**57, 2)


def test_pytorch_may_come_later_and_first_meet_the_op_while_compiling(python, built_library):
    code = """
        import sys, opwright
        lib = opwright.load(sys.argv[1])
        import torch
        function = torch.compile(lambda x: lib.scale(x, factor=3), fullgraph=True, backend="eager")
        print(function(torch.ones(2)).tolist())
    """
    assert python(code, built_library("format1")) == "[3.0, 3.0]"


def test_format_1_has_gradients(built_library):
    lib = opwright.load(built_library("format1"))
    assert torch.func.grad(lambda x: lib.scale(x).sum())(torch.ones(2)).tolist() == [2.5, 2.5]
    assert lib.repeat(torch.tensor([7, 8]), [2, 1]).tolist() == [7, 7, 8]


EDITED = """
#include <opwright/opwright.hpp>
inline float constant = %s;
OPWRIGHT_KERNEL(op, (opwright::In<float, "n"> x, opwright::Out<float, "%s"> out %s)) {
  for (int64_t i = 0; i < out.numel(); ++i) out.data()[i] = x[0] + constant %s;
}
OPWRIGHT_LIBRARY(edited, m) { m.def(op); }
"""


def test_loading_after_an_edit_runs_the_new_code(tmp_path):
    def load(*parts):
        (tmp_path / "op.cpp").write_text(EDITED % parts)
        return opwright.load(tmp_path / "op.cpp")

    def results():
        calls = (lib.op, torch.ops.edited.op, overload, model)
        return [call(x).tolist() for call in calls] + [lib.op(x.numpy()).tolist()]

    x = torch.ones(1)
    lib = first = load("1", "n", "", "")
    overload = torch.ops.edited.op.default
    model = compiled(lambda x: lib.op(x))
    assert results() == [[2]] * 5
    tag = torch.compiler.config.cache_key_tag

    lib = load("2", "n 2", ", double more = 10", "+ more")
    assert results() == [[[13, 13]]] * 5
    assert compiled(lambda x: lib.op(x, more=20))(x).tolist() == [[23, 23]]
    assert first.op(x.numpy()).tolist() == [2]
    assert torch.compiler.config.cache_key_tag != tag

    lib = load("1", "n", "", "")
    assert results() == [[2]] * 5
    assert torch.compiler.config.cache_key_tag == tag


def test_another_path_may_not_change_a_schema(tmp_path, format1):
    (tmp_path / "a.so").write_bytes(format1)
    (tmp_path / "b.so").write_bytes(format1.replace(b"2.50\0", b"3.50\0"))
    lib = opwright.load(tmp_path / "a.so")
    for _ in range(2):
        with pytest.raises(RuntimeError, match="already defined with another schema"):
            opwright.load(tmp_path / "b.so")
    assert lib.scale(torch.ones(1)).item() == 2.5


QUICKLY = ["-O0", "-DAT_PER_OPERATOR_HEADERS"]


def test_an_aten_source(capsys):
    opwright.build.compile.torch_host_library()
    capsys.readouterr()
    lib = opwright.load(SOURCES / "aten.cpp", flags=QUICKLY)
    assert "PyTorch host" not in capsys.readouterr().err

    x = torch.tensor([1.0, 2])
    assert compiled(lambda x: lib.times(x, factor=3))(x).tolist() == [3, 6]
    assert str(inspect.signature(lib.times)) == "(x: Tensor, factor: float = 2.0) -> Tensor"
    assert lib.negate(x).tolist() == lib.negate(x.numpy()).tolist() == [-1, -2]
    assert lib.written(x).tolist() == [5, 10]
    assert "aten_style::written(Tensor self, float by=5" in lib.written.__doc__
    with pytest.raises(TypeError, match="it is an ATen op, so it takes only PyTorch tensors"):
        lib.times(np.ones(2))


@pytest.mark.slow
def test_an_edit_of_an_aten_source(tmp_path):
    def load(text):
        (tmp_path / "aten.cpp").write_text(text)
        return opwright.load(tmp_path, flags=QUICKLY)

    text = (SOURCES / "aten.cpp").read_text().replace("aten_style", "edited_aten")
    x = torch.tensor([1.0, 2])
    first = load(text)
    assert compiled(first.times)(x).tolist() == [2, 4]
    second = load(text.replace("double factor = 2.0", "int64_t factor = 4"))
    assert compiled(second.times)(x).tolist() == [4, 8]
    assert first.times(x).tolist() == [2, 4]
    assert load(text).times(x).tolist() == [2, 4]


def test_a_built_library_with_the_host_needs_no_compiler(python, built_library):
    code = """
        import sys, opwright
        lib = opwright.load(sys.argv[1])
        import numpy, torch
        print(lib.add_constant(torch.ones(1)), lib.add_constant(numpy.ones(1)))
    """
    env = {**os.environ, "CXX": "no-such-compiler"}
    assert python(code, built_library("examples_torch"), env=env) == "tensor([11.]) [11.]"


@pytest.mark.slow
def test_a_torch_library_block_is_not_run_twice(tmp_path):
    path = tmp_path / "legacy.cpp"
    text = (SOURCES / "aten.cpp").read_text().replace("aten_style", "beside_legacy")
    text += "#include <torch/library.h>\n"
    text += "TORCH_LIBRARY(legacy_block, m) { ow::def(m, times).any_device(); }"
    path.write_text(text)
    lib = opwright.load(path, flags=QUICKLY)
    path.write_text(text.replace("2.0", "3.0"))
    with pytest.raises(RuntimeError, match="aborts if a TORCH_LIBRARY block runs twice"):
        opwright.load(path, flags=QUICKLY)
    assert lib["legacy_block::times"](torch.ones(1)).item() == 2


@pytest.mark.skipif(not Path("/proc/self/smaps").exists(), reason="it reads Linux's /proc")
def test_100_reloads_leave_memory_flat(python, built_library, tmp_path):
    code = """
        import gc, os, sys, weakref, torch, opwright
        from pathlib import Path

        def memory():
            '''In KiB, and without the mapped files, which are the loaded code.'''
            gc.collect()
            total = 0
            for key, *words in map(str.split, open("/proc/self/smaps")):
                if not key.endswith(":"):
                    is_file = words[3] != "0"
                elif key == "Rss:" and not is_file:
                    total += int(words[0])
            return total

        data, path = Path(sys.argv[1]).read_bytes(), Path(sys.argv[2])
        opwright.load(sys.argv[3])
        os.environ["OPWRIGHT_CACHE_DIR"] = str(path.parent / "cache")
        for default in range(100, 210):
            if default == 110:
                before, old = memory(), weakref.ref(lib._binary)
            path.write_bytes(data.replace(b"2.50\\0", b"%d.\\0" % default))
            lib = opwright.load(path)
            x = torch.ones(1)
            assert lib.scale(x)[0] == lib.scale(x.numpy())[0] == default
        print(memory() - before)
        assert old() is None
    """
    libraries = built_library("format1"), tmp_path / "libops.so", built_library("array_test_ops")
    # The loader and PyTorch keep a few KiB that describe each library's code.
    assert int(python(code, *libraries)) < 100 * 20


def test_a_wrong_portable_op_is_reported_beside_an_aten_op(tmp_path):
    text = (SOURCES / "aten.cpp").read_text().replace("aten_style", "beside_wrong")
    text += """
        OPWRIGHT_KERNEL(lost, (opwright::In<float, "n"> x, opwright::Out<float, "k"> y)) {}
        OPWRIGHT_LIBRARY(beside_wrong, m) { m.def(lost); }
    """
    (tmp_path / "ops.cpp").write_text(text)
    with pytest.raises(RuntimeError, match=r"beside_wrong::lost.* k"):
        opwright.load(tmp_path, flags=QUICKLY)


def test_a_pytorch_without_a_private_name_is_refused_with_the_fix(python, built_library):
    code = """
        import sys, opwright, pytest, torch
        del torch._C._any_requires_grad
        message = r"knows PyTorch 2.10 to .* has no torch._C._any_requires_grad.*_HOST=full"
        with pytest.raises(RuntimeError, match=message):
            opwright.load(sys.argv[1])
    """
    python(code, built_library("format1"), env={**os.environ, "OPWRIGHT_TORCH_HOST": "stable"})
