import onnx
import onnxruntime
import opwright
import pytest


@pytest.fixture(scope="session")
def probe(built_library):
    return opwright.load(built_library("probe"))


@pytest.fixture(scope="session")
def session(probe):
    """Creates a session of a model, or of a graph in ONNX's text form."""

    def create(model, library=None, domain="probe", **config):
        if isinstance(model, str):
            header = f'<ir_version: 10, opset_import: ["": 18, "{domain}": 1]>'
            model = onnx.parser.parse_model(f"{header} graph {model}")
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 2
        options.log_severity_level = 4
        for key, value in config.items():
            options.add_session_config_entry(key, value)
        options.register_custom_ops_library(str(library or opwright.onnx.runtime_library(probe)))
        return onnxruntime.InferenceSession(model.SerializeToString(), options)

    return create
