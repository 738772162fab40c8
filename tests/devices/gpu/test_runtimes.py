"""The CUDA kernels under ONNX Runtime and JAX, against the same kernels on the CPU."""

import numpy as np
import pytest

FEATURES = np.random.default_rng(0).standard_normal((2, 3, 8, 9), np.float32)
ROIS = np.array([[0, 0, 0, 6, 5], [1, 2, 1, 8, 7]], np.float32)


@pytest.fixture(scope="module")
def lib(single_source, opwright, built_library):
    return opwright.load(built_library("examples_portable"))


@pytest.fixture(scope="module")
def expected(lib):
    pooled = lib.roi_align(FEATURES, ROIS, 2, 2, 1.0, 2)
    return pooled, lib.roi_align_backward(pooled, ROIS, 2, 8, 9, 1.0, 2)


def assert_close(found, expected):
    for one, other in zip(found, expected, strict=True):
        np.testing.assert_allclose(one, other, rtol=1e-4, atol=1e-5)


def test_the_cuda_provider_of_onnx_runtime(opwright, device, lib, expected):
    onnx, onnxruntime = pytest.importorskip("onnx"), pytest.importorskip("onnxruntime")
    provider = f"{device.upper()}ExecutionProvider"
    if provider not in onnxruntime.get_available_providers():
        pytest.skip("this ONNX Runtime has no CUDA provider")
    model = onnx.parser.parse_model("""<ir_version: 10, opset_import: ["": 18, "examples": 1]>
        graph (float[2, 3, 8, 9] x, float[2, 5] rois, int64 bins) => (float[] y, float[] z) {
          y = examples.roi_align<spatial_scale = 1, sampling_ratio = 2>(x, rois, bins, bins)
          z = examples.roi_align_backward<n = 2, h = 8, w = 9, spatial_scale = 1,
                                          sampling_ratio = 2>(y, rois) }""")
    options = onnxruntime.SessionOptions()
    options.add_session_config_entry("session.disable_cpu_ep_fallback", str(int(device != "cpu")))
    options.register_custom_ops_library(opwright.onnx.runtime_library(lib))
    session = onnxruntime.InferenceSession(model.SerializeToString(), options, [provider])
    session.disable_fallback()
    for _ in range(3):  # Later runs get used memory, which shows whether `z` is zeroed.
        assert_close(
            session.run(None, {"x": FEATURES, "rois": ROIS, "bins": np.array(2)}), expected
        )


def test_jax(device, lib, expected, monkeypatch):
    monkeypatch.setenv("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    jax = pytest.importorskip("jax")
    if device == "cuda" and jax.default_backend() != "gpu":
        pytest.skip("this JAX has no CUDA plugin")

    @jax.jit
    def there_and_back(x, scale):
        pooled, pull_back = jax.vjp(lambda x: lib.roi_align(x, ROIS, 2, 2, scale, 2), x)
        return pooled, *pull_back(pooled)

    for _ in range(3):
        assert_close(there_and_back(FEATURES, 1.0), expected)

    def loss(x, weight):
        return (lib.rms_norm(x, weight) * x).sum()

    weight = FEATURES[0, 0, 0]
    _, expected = lib.rms_norm_derived_backward(FEATURES, weight, 1e-6, FEATURES)
    assert_close([jax.jit(jax.grad(loss, 1))(FEATURES, weight)], [expected])
