"""Models that PyTorch exports give its results in ONNX Runtime."""

import runpy
import subprocess
import sys

import onnx
import opwright
import pytest
import torch
from onnxscript import opset18
from torch.export import Dim

DYNAMIC = Dim.DYNAMIC
EXAMPLE_RESULTS = """\
sum: 110 220 330
biased_relu: 11.5 2.5 3.5 44.5
quantized_offset: 2.25 4.5
"""


class Model(torch.nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, *inputs):
        return self.function(*inputs)


@pytest.fixture(scope="module")
def lib(built_library):
    return opwright.load(built_library("examples_portable"))


def export(library, function, inputs, dynamic=None, domain=None):
    program = torch.onnx.export(
        Model(function).eval(),
        inputs,
        dynamic_shapes=dynamic and (dynamic,),
        custom_translation_table=opwright.onnx.translation_table(library, domain=domain),
        verbose=False,
    )
    onnx.checker.check_model(program.model_proto)
    return program.model_proto


def assert_matches(session, function, inputs):
    feeds = {port.name: x.numpy() for port, x in zip(session.get_inputs(), inputs, strict=True)}
    found = [torch.from_numpy(array) for array in session.run(None, feeds)]
    torch.testing.assert_close(found, list(function(*inputs)), rtol=1e-6, atol=1e-6)


def test_attention_and_roi_align_with_dynamic_shapes(session, lib):
    def detect(features, rois):
        pooled = lib.roi_align(features, rois, features.shape[2] // 2, 3, 0.1, 2)
        tokens = pooled.flatten(2).transpose(1, 2)
        return pooled, lib.attention(tokens, tokens, tokens * 2, causal=True)

    def inputs(images, height, boxes):
        corners = torch.rand(boxes, 2) * 30
        image = torch.randint(images, (boxes, 1))
        return torch.randn(images, 4, height, 8), torch.cat([image, corners, corners + 40], 1)

    torch.manual_seed(0)
    model = export(lib, detect, inputs(2, 6, 3), ({0: DYNAMIC, 2: DYNAMIC}, {0: DYNAMIC}))
    assert [node.op_type for node in model.graph.node if node.domain] == ["roi_align", "attention"]
    assert {opset.domain: opset.version for opset in model.opset_import}["examples"] == 1
    created = session(model, opwright.onnx.runtime_library(lib))
    assert_matches(created, detect, inputs(2, 6, 3))
    assert_matches(created, detect, inputs(3, 11, 5))


def test_optional_inputs_several_outputs_and_a_trim(session, probe):
    def function(x, bias):
        value, index, lowest = probe.peak(probe.affine(x, residual=x))
        kept = probe.positive(probe.affine(bias, 0.1, bias))
        squared = probe["probe::square.forward_mode"](kept)
        return value, index, lowest, squared, probe.windows(x, 2)

    torch.manual_seed(0)
    dynamic = ({0: DYNAMIC, 1: DYNAMIC}, {0: DYNAMIC})
    model = export(probe, function, (torch.randn(2, 3), torch.randn(4)), dynamic, "com.example")
    created = session(model, opwright.onnx.runtime_library(probe, domain="com.example"))
    assert_matches(created, function, (torch.randn(5, 7), torch.randn(9)))


def test_every_kind_of_scalar_arrives_exactly(session, probe):
    def function(x):
        length = x.shape[0]
        return (
            probe.echo(x, 1),
            probe.echo(x, -2, 0.1, True, 'a"\n', [], [], None, [[1], [], [2]], ["b\\", '"\n']),
            probe.echo(x, 3, 1e300, weights=[0.1, float("inf")], sizes=[2**40]),
            probe.echo(x, length, sizes=[length, 2, length + 1], limit=length),
        )

    model = export(probe, function, (torch.full((3,), 65, dtype=torch.uint8),), ({0: DYNAMIC},))
    assert_matches(session(model), function, (torch.full((5,), 66, dtype=torch.uint8),))


def test_mutating_ops(session, probe):
    def function(x):
        total, old = x * 2, torch.zeros_like(x)
        before = probe.accumulate(total[1], x[0])
        probe.increment(total)
        probe.increment(total, old)
        return before, total, old

    model = export(probe, function, (torch.ones(2, 3),), ({1: DYNAMIC},))
    x = torch.arange(10.0).reshape(2, 5)
    assert_matches(session(model), function, (x,))
    # Outside an ONNX export, PyTorch treats the ops as before.
    program = torch.export.export(Model(function), (x,)).run_decompositions({})
    assert "opwright_onnx" not in program.graph_module.code
    torch.testing.assert_close(program.module()(x), function(x))


def test_an_op_with_side_effects_says_why_it_cannot_be_exported(probe):
    def function(x):
        probe.require_positive(x)
        return x + 1

    with pytest.raises(Exception, match=r"probe::require_positive.* side effect"):
        export(probe, function, (torch.ones(2),))


def test_an_aten_op_is_traced_through_or_says_why_not(session, built_library):
    aten = opwright.load(built_library("examples_torch"))
    library = opwright.onnx.runtime_library(aten)

    def function(x):
        return (aten.add(aten.matmul_aten(x, x), x),)

    x = torch.arange(4.0).reshape(2, 2)
    assert_matches(session(export(aten, function, (x,)), library), function, (x,))
    with pytest.raises(Exception, match=r"examples::grayscale_aten cannot be exported.* ATen op"):
        export(aten, aten.grayscale_aten, (torch.zeros(2, 2, 3, dtype=torch.uint8),))
    graph = "(uint8[1, 1, 3] x) => (uint8[1, 1] y) { y = examples.grayscale_aten(x) }"
    with pytest.raises(Exception, match="examples::grayscale_aten: it is written on PyTorch's"):
        session(graph, library, "examples")


@pytest.fixture(scope="module")
def run_example(source_dir, built_library, tmp_path_factory):
    """Runs a script of examples/onnx in this process, and returns the folder of models."""
    folder = tmp_path_factory.mktemp("models")

    def run(script):
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(sys, "argv", ["", str(built_library("examples_portable")), str(folder)])
            runpy.run_path(str(source_dir / "examples" / "onnx" / script), run_name="__main__")
        return folder

    return run


@pytest.fixture(scope="module")
def example_models(run_example):
    folder = run_example("export.py")
    for path in folder.glob("*.onnx"):
        assert "examples" in {node.domain for node in onnx.load(path).graph.node}
    return folder


def test_the_example_from_python(example_models, run_example, capsys):
    run_example("run.py")
    assert capsys.readouterr().out == EXAMPLE_RESULTS


def test_the_example_from_cpp(example_models, build_dir):
    program = build_dir / "bin" / "run_onnx"
    if not program.exists():
        pytest.skip("ONNX Runtime's headers and library (onnxruntime-cpp) were not found")
    assert subprocess.check_output([program, example_models], text=True) == EXAMPLE_RESULTS


@pytest.mark.parametrize("decomposed", [False, True])
def test_hidden_results_and_writes_also_after_decompositions(session, probe, decomposed):
    def function(x):
        total = torch.ones(2, 6)
        before = probe.accumulate(total[1], x)
        probe.increment(before)
        return total, before, *probe.peak(x * torch.ones(6, requires_grad=True)), probe.positive(x)

    x = torch.tensor([1.0, -2, 3, 0, 5, -1])
    program = torch.export.export(Model(function).eval(), (x,))
    model = torch.onnx.export(
        program.run_decompositions() if decomposed else program,
        custom_translation_table=opwright.onnx.translation_table(probe),
        verbose=False,
    ).model_proto
    for inputs in (x, -x):
        assert_matches(session(model), function, (inputs,))


def test_a_real_follows_the_dynamic_size_that_it_comes_from(session, probe):
    def function(x):
        return (probe.affine(x, x.shape[0] ** -0.5),)

    model = export(probe, function, (torch.ones(4),), ({0: DYNAMIC},))
    assert_matches(session(model), function, (torch.ones(25),))


@pytest.mark.parametrize("requires_grad", [False, True])
def test_an_entry_of_the_table_can_be_replaced(probe, requires_grad):
    def peak(x):
        return opset18.ReduceMax(x, keepdims=0), opset18.ArgMax(x), opset18.ReduceMin(x)

    table = opwright.onnx.translation_table(probe)
    table[torch.ops.probe.peak.default] = peak
    model = Model(lambda x: probe.peak(x * model.weight)[0]).eval()
    model.weight = torch.nn.Parameter(torch.full((2,), 2.0), requires_grad)
    program = torch.onnx.export(
        model, (torch.ones(2),), custom_translation_table=table, verbose=False
    )
    assert [node.op_type for node in program.model_proto.graph.node] == ["Mul", "ReduceMax"]
