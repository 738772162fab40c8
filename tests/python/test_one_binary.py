"""One file, built once with no framework, gives the same bits in every host."""

import os
import subprocess
import sys

import numpy as np
import opwright
import pytest
import torch
from numpy.testing import assert_array_equal

rng = np.random.default_rng(0)


def floats(*shape):
    return rng.standard_normal(shape, np.float32)


CORNERS = rng.uniform(0, 4, (6, 2)).astype(np.float32)
BOXES = np.hstack([CORNERS, CORNERS + 3])
CALLS = {
    "add": ([floats(2, 3), floats(2, 3)], {}),
    "add_constant": ([floats(2, 3)], {"value": 0.1}),
    "grayscale": ([rng.integers(0, 256, (2, 4, 5, 3), np.uint8)], {}),
    "matmul": ([floats(2, 3, 4), floats(2, 4, 5)], {}),
    "attention": ([floats(2, 3, 4), floats(2, 5, 4), floats(2, 5, 6)], {}),
    "roi_align": (
        [floats(1, 2, 8, 8), np.hstack([np.zeros((6, 1), np.float32), BOXES])],
        {"pooled_h": 2, "pooled_w": 3, "spatial_scale": 0.7, "sampling_ratio": 2},
    ),
    "nms": ([BOXES, floats(6)], {"iou_threshold": 0.2}),
}


def in_pytorch(lib, name, arrays, options):
    return getattr(lib, name)(*map(torch.from_numpy, arrays), **options).numpy()


def in_jax(lib, name, arrays, options):
    jax = pytest.importorskip("jax")
    if name == "nms":
        pytest.skip("XLA has no sizes that depend on data")
    return np.asarray(jax.jit(lambda *arrays: getattr(lib, name)(*arrays, **options))(*arrays))


def in_onnxruntime(lib, name, arrays, options):
    onnxruntime = pytest.importorskip("onnxruntime")

    class Model(torch.nn.Module):
        def forward(self, *tensors):
            return getattr(lib, name)(*tensors, **options)

    program = torch.onnx.export(
        Model().eval(),
        tuple(map(torch.from_numpy, arrays)),
        custom_translation_table=opwright.onnx.translation_table(lib),
        optimize=False,
        verbose=False,
    )
    settings = onnxruntime.SessionOptions()
    settings.register_custom_ops_library(opwright.onnx.runtime_library(lib))
    session = onnxruntime.InferenceSession(program.model_proto.SerializeToString(), settings)
    names = [given.name for given in session.get_inputs()]
    return session.run(None, dict(zip(names, arrays, strict=True)))[0]


@pytest.mark.parametrize("host", [in_pytorch, in_jax, in_onnxruntime])
@pytest.mark.parametrize("name", CALLS)
def test_every_host_agrees_with_numpy(portable, host, name):
    arrays, options = CALLS[name]
    expected = getattr(portable, name)(*arrays, **options)
    assert expected.any()
    assert_array_equal(host(portable, name, arrays, options), expected, strict=True)


def test_pytorch_has_fakes_autograd_and_vmap(portable):
    arrays = CALLS["matmul"][0]
    a, b = map(torch.from_numpy, arrays)
    product = portable.matmul(*arrays)
    assert portable.matmul(a.to("meta"), b.to("meta")).shape == product.shape
    assert_array_equal(torch.vmap(portable.matmul)(a, b), product)
    gradients = torch.func.grad(lambda a, b: portable.matmul(a, b).sum(), (0, 1))(a, b)
    expected = portable.matmul_backward(np.ones_like(product), *arrays)
    for ours, theirs in zip(gradients, expected, strict=True):
        assert_array_equal(ours, theirs)
    torch.library.opcheck(torch.ops.examples.matmul, (a.requires_grad_(), b))


def test_it_links_no_framework(built_library):
    tool = ["readelf", "-d"] if sys.platform == "linux" else ["otool", "-L"]
    listing = subprocess.check_output([*tool, built_library("examples_portable")], text=True)
    needed = [line for line in listing.splitlines()[1:] if "NEEDED" in line or ".dylib" in line]
    assert needed
    for word in ("libtorch", "libc10", "libonnx", "libpython", "libjax"):
        assert not any(word in line for line in needed)


@pytest.mark.parametrize("fault", ["unwritable", "noexec"])
def test_it_needs_no_cache(python, built_library, source_dir, tmp_path, fault):
    pytest.importorskip("jax")
    code = """
        import os, sys
        import numpy as np, opwright
        from hosts.all.callers import HOSTS

        if sys.argv[2] == "noexec":  # The loader then refuses what lies in the cache.
            from opwright.build import cache

            store = cache.store
            cache.store = lambda name, data, beside=None: store(name, b"no code", beside)
        lib = opwright.load(sys.argv[1])
        for host in HOSTS:
            (y,) = host(lib, "add_constant", {"x": np.ones(1), "value": 2.0})
            assert y == 3, host
    """
    (tmp_path / "unwritable").touch()
    path = os.pathsep.join([str(source_dir / "tests"), *sys.path])
    settings = {"OPWRIGHT_CACHE_DIR": str(tmp_path / fault), "OPWRIGHT_TORCH_HOST": "stable"}
    environment = os.environ | settings | {"PYTHONPATH": path}
    python(code, built_library("examples_portable"), fault, env=environment)
