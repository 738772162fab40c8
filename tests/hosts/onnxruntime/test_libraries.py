"""The ways to hand ops to a session."""

import os
import subprocess
import sys

import numpy as np
import onnx
import onnxruntime
import opwright
import pytest

X = np.array([1, -2], np.float32)


@pytest.fixture(scope="module")
def neighbour(built_library):
    return opwright.load(built_library("probe_neighbour"))


def graph(op):
    return f"(float[2] x) => (float[2] y) {{ y = {op}(x) }}"


def result(session):
    return session.run(None, {"x": X})[0].tolist()


def test_a_library_with_the_host_inside(session, built_library):
    assert result(session(graph("probe.square"), built_library("probe_hosted"))) == [1, 4]


def test_the_domain_from_python(session, probe):
    library = opwright.onnx.runtime_library(probe, domain="com.example")
    assert result(session(graph("com.example.square"), library, "com.example")) == [1, 4]
    with pytest.raises(Exception, match="not a registered function/op"):
        session(graph("probe.square"), library)


def test_the_domain_from_a_session_option(session, built_library):
    config = {"opwright.domain": "mine"}
    created = session(graph("mine.square"), built_library("probe_hosted"), "mine", **config)
    assert result(created) == [1, 4]


def test_two_libraries_share_a_domain(session, probe, neighbour):
    library = opwright.onnx.runtime_library(probe, neighbour)
    both = "(float[2] x) => (float[2] y) { z = probe.square(x)  y = probe.negate(z) }"
    assert result(session(both, library)) == [-1, -4]


def test_a_domain_that_is_taken_says_what_to_do(probe, neighbour):
    options = onnxruntime.SessionOptions()
    options.register_custom_ops_library(opwright.onnx.runtime_library(probe))
    with pytest.raises(Exception, match=r"domain probe\. Register the libraries together"):
        options.register_custom_ops_library(opwright.onnx.runtime_library(neighbour))


def test_registering_twice_does_nothing(probe):
    options = onnxruntime.SessionOptions()
    for _ in range(2):
        options.register_custom_ops_library(opwright.onnx.runtime_library(probe))
    header = '<ir_version: 10, opset_import: ["probe": 1]> graph '
    model = onnx.parser.parse_model(header + graph("probe.square")).SerializeToString()
    assert result(onnxruntime.InferenceSession(model, options)) == [1, 4]


def test_two_ops_with_one_name_in_a_domain(session, neighbour):
    library = opwright.onnx.runtime_library(neighbour, domain="one")
    with pytest.raises(Exception, match=r"probe::negate .* and elsewhere::negate .* same name"):
        session(graph("one.negate"), library, "one")


def test_bad_arguments(probe):
    with pytest.raises(TypeError, match=r"expected what opwright\.load or opwright\.op returns"):
        opwright.onnx.runtime_library("libprobe.so")
    with pytest.raises(ValueError, match="cannot be the domain"):
        opwright.onnx.runtime_library(probe, domain="")


def test_running_needs_no_compiler_and_no_other_package(built_library, tmp_path):
    code = f"""if True:
        import sys, opwright, onnxruntime
        lib = opwright.load({str(built_library("probe"))!r})
        onnxruntime.SessionOptions().register_custom_ops_library(opwright.onnx.runtime_library(lib))
        assert not {{"torch", "onnx", "onnxscript"}} & set(sys.modules)"""
    bare = {**os.environ, "CXX": "missing", "PATH": "", "OPWRIGHT_CACHE_DIR": str(tmp_path)}
    subprocess.run([sys.executable, "-c", code], env=bare, check=True)
