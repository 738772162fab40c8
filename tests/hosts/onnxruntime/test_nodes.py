"""Hand-written nodes in the real runtime."""

from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import ml_dtypes
import numpy as np
import onnx
import pytest
from numpy.testing import assert_array_equal
from onnxruntime.capi.onnxruntime_pybind11_state import Fail

X = np.array([[1, 5, 2], [-3, -1, -2]], np.float32)
NOTHING = np.zeros(0, np.uint8)


def text(array):
    return bytes(array).rstrip(b"\0").decode()


def assert_same(found, expected, dtype=np.float32):
    assert_array_equal(found, np.asarray(expected, dtype), strict=True)


def test_a_stored_model_of_version_1_runs(session):
    model = onnx.parser.parse_model(Path(__file__).with_name("version_1.onnxtxt").read_text())
    bias = np.array([10, -20, 30], np.float32)
    inputs = {"x": X, "residual": X * 100, "bias": bias, "none": NOTHING, "size": np.array(2)}
    names = [output.name for output in model.graph.output]
    found = dict(zip(names, session(model).run(None, inputs), strict=True))

    assert_same(found["plain"], 2 * X)
    assert_same(found["biased"], X / 2 + bias)
    assert_same(found["skipped"], 103 * X)
    assert_same(found["value"], [5, -1])
    assert_same(found["index"], [1, 1], np.int32)
    assert_same(found["lowest"], [1, -3])
    assert_same(found["windows"], [[[1, 5], [5, 2]], [[-3, -1], [-1, -2]]])
    assert_same(found["kept"], [10, 30])
    assert_same(found["before"], [10, -20, 30])
    assert_same(found["total"], [20, -40, 60])
    assert_same(found["squared"], X * X)
    assert (
        text(found["text"]) == "7 0.1 True 'a' [4, 5] [0.5, 1.5] None [[1], [], [2, 3]] ['b', 'c']"
    )
    assert_same(bias, [10, -20, 30])


def test_a_node_of_a_later_version_is_refused(session):
    with pytest.raises(Exception, match=r"probe::copy: the node has version 2.*Upgrade opwright"):
        session('(float[1] x) => (float[1] y) { y = probe.copy<"opwright.version" = 2>(x) }')


@pytest.mark.parametrize(
    "name",
    "bool int8 int16 int32 int64 uint8 uint16 uint32 uint64 float16 float double".split(),  # noqa: SIM905
)
def test_every_dtype(session, name):
    x = np.array([0, 1, 127]).astype({"float": "float32"}.get(name, name))
    copy = session(f"({name}[3] x) => ({name}[3] y) {{ y = probe.copy(x) }}")
    assert_array_equal(copy.run(None, {"x": x})[0], x, strict=True)


def test_bfloat16(session):
    copy = session("""(float[2, 3] x) => (float[2, 3] y) {
        narrow = Cast<to = 16>(x)  copied = probe.copy(narrow)  y = Cast<to = 1>(copied) }""")
    assert_same(copy.run(None, {"x": X / 7})[0], (X / 7).astype(ml_dtypes.bfloat16))


@pytest.mark.parametrize("shape", [(), (0,), (3, 0, 2), (1, 2) * 5])
def test_any_rank_and_no_elements(session, shape):
    x = np.arange(np.prod(shape), dtype=np.float32).reshape(shape)
    square = session("(float[] x) => (float[] y) { y = probe.square(x) }")
    assert_same(square.run(None, {"x": x})[0], x * x)


def echo(session, attributes, **inputs):
    names = ("count", "real", "flag", "sizes", "weights", "limit")
    declared = "".join(
        f", {onnx.TensorProto.DataType.Name(onnx.helper.np_dtype_to_tensor_dtype(a.dtype)).lower()}"
        f"[] {name}"
        for name, a in inputs.items()
    )
    listed = ", ".join(name if name in inputs else '""' for name in names)
    node = f"probe.echo{f'<{attributes}>' if attributes else ''}(x, {listed})"
    model = session(f"(uint8[0] x{declared}) => (uint8[200] y) {{ y = {node} }}")
    return text(model.run(None, {"x": NOTHING, **inputs})[0])


@pytest.mark.parametrize(
    ("attributes", "expected"),
    [
        ("count = 1", "1 0.5 False '' [1] [2.0] 3 [] []"),
        ("count = -1, real = 3, weights = [1, 2]", "-1 3.0 False '' [1] [1.0, 2.0] 3 [] []"),
        ("count = 1, sizes: ints = [], weights: floats = []", "1 0.5 False '' [] [] 3 [] []"),
        ("count = int32 {4}, weights = double[1] {0.1}", "4 0.5 False '' [1] [0.1] 3 [] []"),
        ('count = 1, name = "größe", limit = 9', "1 0.5 False 'größe' [1] [2.0] 9 [] []"),
    ],
)
def test_scalars_as_attributes(session, attributes, expected):
    assert echo(session, attributes) == expected


def test_scalars_as_inputs(session):
    found = echo(
        session,
        'name = "n"',
        count=np.array([7], np.int32),
        real=np.array(0.1),
        flag=np.array(True),
        sizes=np.array([4, 5]),
        weights=np.array([1.5], np.float16),
        limit=np.array(8, np.uint8),
    )
    assert found == "7 0.1 True 'n' [4, 5] [1.5] 8 [] []"


@pytest.mark.parametrize(
    ("attributes", "inputs", "message"),
    [
        ("", {}, "count is missing, and has no default"),
        ("count = 1, rael = 2.0", {}, "it has no argument rael. Did you mean real"),
        ("count = 1, Flag = 1", {}, "it has no argument Flag. Did you mean flag"),
        ("count = 1, size = [1]", {}, "it has no argument size. Did you mean sizes"),
        ('count = 1, nane = "x"', {}, "it has no argument nane. Did you mean name"),
        ("count = 1.5", {}, "count: expected SymInt, got float32"),
        ('count = "1"', {}, "count: expected SymInt, got a string"),
        ("count = [1, 2]", {}, "count: expected SymInt, got a list of 2"),
        ("count = 3000000000", {}, "count: expected an integer from -2147483648 to 2147483647"),
        ("count = 1, flag = 2", {}, "flag: expected bool, got 2"),
        ("count = 1, name = 2", {}, "name: expected str, got numbers"),
        ("count = 1, sizes = 2", {}, r"sizes: expected SymInt\[\], got one number"),
        ("count = 1, sizes = [0.5]", {}, r"sizes: expected SymInt\[\], got float32"),
        ('count = 1, names = ["a"]', {}, r"names: .* Write it as the string names\.literal"),
        ('count = 1, "nested.literal" = "[1]"', {}, r"nested: .* got the literal \[1\]"),
        ('count = 1, "count.literal" = "1"', {}, r"the node has both count and count\.literal"),
        ("count = 1", {"count": np.array(1)}, "count is both an input and an attribute"),
        ("", {"count": np.ones((1, 1), int)}, "count: expected SymInt, got a tensor of rank 2"),
        ("", {"count": np.array(2**63, np.uint64)}, r"count: .* an integer of 2\^63 or more"),
    ],
)
def test_a_bad_scalar_is_named(session, attributes, inputs, message):
    with pytest.raises(Exception, match=f"probe::echo: {message}"):
        echo(session, attributes, **inputs)


def test_a_zeroed_output_is_zeroed_on_every_run(session):
    histogram = session("""(int32[n] x) => (int32[4] y) {
        counts = probe.histogram(x)  y = Neg(counts) }""")
    for _ in range(4):
        (y,) = histogram.run(None, {"x": np.array([0, 3, 3], np.int32)})
        assert_same(y, [-1, 0, 0, -2], np.int32)


def test_a_trimmed_output(session):
    graph = "(float[n] x) => (float[m] y) {{ y = probe.positive<miscount = {}>(x) }}"
    positive = session(graph.format(0))
    assert_same(positive.run(None, {"x": X[0]})[0], X[0])
    assert_same(positive.run(None, {"x": X[1]})[0], [])
    with pytest.raises(Fail, match="probe::positive: the kernel set count to 4, but out has 3"):
        session(graph.format(1)).run(None, {"x": X[0]})


def test_a_replacement_kernel_wins_over_the_body(session):
    which = session("(float[3] x) => (float[3] y) { y = probe.which(x) }")
    assert_same(which.run(None, {"x": X[0]})[0], X[0] + 2)


def test_a_shape_error_is_a_status(session):
    weigh = session("(float[a, b] x, float[c] w) => (float[a, b] y) { y = probe.weigh(x, w) }")
    with pytest.raises(Fail, match=r"probe::weigh: w has 2 in dimension 0, but n = 3 \(from x\)"):
        weigh.run(None, {"x": X, "w": X[:, 0].copy()})


def test_an_op_without_results_says_why_it_cannot_run(session):
    with pytest.raises(Exception, match="probe::require_positive: it has no result"):
        session("(float[1] x) => (float[1] y) { y = probe.require_positive(x) }")


def test_loops_run_on_the_pool_and_survive_an_error(session):
    sums = session("(int32[m, n] x) => (int32[m] y) { y = probe.row_sums<meet = 1>(x) }")
    x = np.arange(37 * 11, dtype=np.int32).reshape(37, 11)
    with pytest.raises(Fail, match="probe::row_sums: a value is negative"):
        sums.run(None, {"x": -x})
    assert_same(sums.run(None, {"x": x})[0], x.sum(1), np.int32)


def test_one_session_runs_on_several_threads(session):
    sums = session("(int32[m, n] x) => (int32[m] y) { y = probe.row_sums(x) }")
    inputs = [np.full((rows, 50), rows, np.int32) for rows in range(1, 40)]
    with ThreadPoolExecutor(4) as threads:
        for x, (y,) in zip(
            inputs, threads.map(lambda x: sums.run(None, {"x": x}), inputs), strict=True
        ):
            assert_same(y, x.sum(1), np.int32)


@pytest.mark.parametrize(
    ("inputs", "node", "expected"),
    [
        ("float[batch, 5] x", "probe.affine(x)", ["batch", 5]),
        ("double[2, n] x, double[n] bias", 'probe.affine(x, "", bias)', [2, "n"]),
        ("float[batch, 5] x", "probe.windows<size = 2>(x)", ["batch", 4, 2]),
        ("float[batch, n] x", "probe.windows<size = 2>(x)", ["batch", None, 2]),
        ("float[batch, 5] x", "probe.windows<size = 6>(x)", ["batch", 0, 6]),
        ("float[5] x, int64 size", "probe.windows(x, size)", [None, None]),
        ("float[?, 5] x", "probe.square(x)", [None, 5]),
        ("int32[n] x", "probe.histogram(x)", [4]),
        ("int32[n] x", 'probe.histogram<"bins.literal" = "7">(x)', [None]),
        ("float[5] x", "probe.positive(x)", [None]),
    ],
)
def test_shape_inference(session, inputs, node, expected):
    element = inputs.partition("[")[0]
    (output,) = session(f"({inputs}) => ({element}[] y) {{ y = {node} }}").get_outputs()
    assert [
        None if str(size).startswith("opwright_") else size for size in output.shape
    ] == expected


def test_an_unknown_rank_is_not_inferred_as_zero(session):
    rank = session("(float[] x) => (int64[] y) { z = probe.square(x)  y = Shape(z) }")
    assert_same(rank.run(None, {"x": X})[0], X.shape, np.int64)


def test_unknown_sizes_are_not_taken_to_be_equal(session):
    both = session("""(float[?] a, float[?] b) => (float[] y) {
        a1 = probe.positive(a)  a2 = probe.square(a1)  a3 = ReduceSum(a2)
        b0 = Add(b, a3)  b1 = probe.positive(b0)  b2 = probe.square(b1)  y = Neg(b2) }""")
    inputs = {"a": np.array([1, -1], np.float32), "b": np.array([1, 2, 3], np.float32)}
    assert_same(both.run(None, inputs)[0], [-4, -9, -16])
