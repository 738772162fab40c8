"""The same random calls, good and bad, give the same values and the same errors in every host."""

import numpy as np
import opwright
import pytest
from hosts.all.callers import HOSTS, in_jax, in_numpy, in_onnxruntime
from numpy.testing import assert_array_equal

CALLS_PER_OP = 40


@pytest.fixture(scope="module")
def probe(built_library):
    return opwright.load(built_library("probe"))


def draw_array(rng, shape, dtype):
    """In one of several layouts. Some values make the kernels' own checks fail."""
    shape = list(shape)
    match rng.integers(16):
        case 0:
            shape.append(2)
        case 1 if shape:
            shape.pop()
        case 2 | 3 if shape:
            shape[rng.integers(len(shape))] += 1
        case 4:
            dtype = np.int16

    def values(shape):
        return np.array(rng.integers(-1 if rng.random() < 0.3 else 0, 4, shape), dtype)

    match rng.integers(3) if shape else 0:
        case 1:
            return values(shape[::-1]).T
        case 2:
            return values([*shape[:-1], 2 * shape[-1] + 1])[..., 1::2]
    return values(shape)


def draw_call(rng, op):
    sizes = {}
    leading = tuple(rng.integers(1, 4, rng.integers(3)))
    real = rng.choice(["float32", "float64"]) if op.name.endswith(("affine", "peak")) else "float32"
    dtype = "int32" if op.name.endswith(("histogram", "row_sums")) else real
    arguments = {}
    for param in op.arguments:
        if param.has_default and rng.random() < 0.4:
            continue
        if param.kind == "tensor":
            named = [sizes.setdefault(name, rng.integers(5)) for name in param.dimensions]
            arguments[param.name] = draw_array(rng, (*leading * param.batched, *named), dtype)
        elif param.kind == "integer":
            arguments[param.name] = int(rng.integers(-1, 6))
        elif param.kind == "real":
            arguments[param.name] = rng.integers(-8, 8) / 4
    return arguments


def check_refusal(host, call, message):
    if "kernel for" in message and host is in_onnxruntime:
        message = "Type Error|Could not find an implementation|TypeInferenceError"  # Its own check.
        with pytest.raises(Exception, match=message):
            host(*call)
        return
    if host is in_jax:
        message = message.replace("no CPU kernel", "no kernel")  # Tracing knows no device.
    with pytest.raises(Exception) as error:  # noqa: PT011
        host(*call)
    assert message in str(error.value), host.__name__


@pytest.mark.parametrize(
    "name",
    [
        "affine",
        "weigh",
        "peak",
        "histogram",
        "windows",
        "positive",
        "row_sums",
        "accumulate",
        "increment",
    ],
)
def test_every_host_agrees(probe, name):
    rng = np.random.default_rng(list(name.encode()))
    op = probe._binary.ops[f"probe::{name}"]
    refused = 0
    for _ in range(CALLS_PER_OP):
        call = probe, name, draw_call(rng, op)
        try:
            expected = in_numpy(*call)
        except RuntimeError as error:
            expected = str(error)
            refused += 1
        for host in HOSTS:
            if isinstance(expected, str):
                check_refusal(host, call, expected)
                continue
            for got, wanted in zip(host(*call), expected, strict=True):
                assert_array_equal(got, wanted, f"{host.__name__}{call[1:]}", strict=True)
    assert 0 < refused < CALLS_PER_OP
