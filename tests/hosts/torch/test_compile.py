import pytest
import torch
from torch._dynamo import compiled_autograd
from torch._dynamo.testing import CompileCounterWithBackend
from torch._inductor import config as inductor_config
from torch.export import Dim, export
from torch.testing import assert_close


@pytest.fixture(autouse=True)
def _fresh_compiler(tmp_path, monkeypatch):
    monkeypatch.setenv("TORCHINDUCTOR_CACHE_DIR", str(tmp_path))
    torch._dynamo.reset()
    # Inductor keeps the system's compiler, whichever one built the ops.
    with inductor_config.patch({"cpp.cxx": (None, "c++")}):
        yield


def compiled(function, **options):
    return torch.compile(function, backend="aot_eager", fullgraph=True, **options)


class Module(torch.nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, x):
        return self.function(x)


def boxes(count):
    corners = torch.rand(count, 2)
    return torch.cat([corners, corners + 0.5], 1)


OPCHECKS = {
    "legacy.scale_add": lambda: (torch.randn(3, 2).t(), torch.randn(2, 3)),
    "aten_ops.reverse_into": lambda: (torch.zeros(3), torch.randn(3)),
    "aten_ops.bump_and_sum": lambda: (torch.zeros(3),),
    "aten_ops.bump_both": lambda: (torch.zeros(3),),
    "aten_ops.units": lambda: (3,),
    "aten_ops.with_kernel": lambda: (torch.randn(3, 2).t(),),
    "aten_ops.tile": lambda: (torch.randn(3), 2),
    "aten_ops.weigh": lambda: ([torch.randn(2, requires_grad=True)], torch.randn(())),
    "portable.accumulate": lambda: (torch.zeros(3), torch.randn(3), torch.zeros(3)),
    "portable.window_sums": lambda: (torch.randn(2, 7), 3, 2),
    "portable.iota": lambda: (4,),
    "portable.affine": lambda: (torch.randn(2, 3, requires_grad=True), torch.randn(3)),
    "examples.add_constant": lambda: (torch.randn(3, requires_grad=True),),
    "examples.attention": lambda: (
        *(torch.randn(2, 3, 4, requires_grad=True) for _ in "qkv"),
        True,
    ),
    "examples.grayscale": lambda: (torch.randint(256, (4, 5, 3), dtype=torch.uint8),),
    "examples.grayscale_aten": lambda: (torch.randint(256, (4, 5, 3), dtype=torch.uint8),),
    "examples.matmul": lambda: (torch.randn(2, 3, requires_grad=True), torch.randn(3, 4)),
    "examples.matmul_aten": lambda: (torch.randn(2, 3, requires_grad=True), torch.randn(3, 4)),
    "examples.nms": lambda: (boxes(9), torch.rand(9), 0.3),
}


@pytest.mark.parametrize("name", OPCHECKS)
def test_opcheck(ops, examples, name):
    space, short = name.split(".")
    results = torch.library.opcheck(getattr(getattr(ops, space), short).default, OPCHECKS[name]())
    assert set(results.values()) == {"SUCCESS"}


def every_kind_of_fake(ops):
    def function(x):
        x = ops.legacy.scale_add(x, x)
        x = ops.examples.attention(x, x, ops.examples.matmul(ops.aten_ops.gram(x), x))
        x = ops.portable.window_sums(x, 3, 2).sum(0)
        return ops.aten_ops.tile(x, x.size(0)), ops.portable.iota(x.size(0))

    return function


def test_one_compilation_serves_all_shapes(ops, examples):
    function, counter = every_kind_of_fake(ops), CompileCounterWithBackend("aot_eager")
    fast = torch.compile(function, backend=counter, fullgraph=True, dynamic=True)
    for shape in [(4, 9), (5, 12), (16, 7), (3, 30)]:
        x = torch.randn(shape)
        assert_close(fast(x), function(x))
    assert counter.frame_count == 1


def test_export_keeps_dynamic_dimensions(ops, examples):
    function = every_kind_of_fake(ops)
    shapes = ({0: Dim.DYNAMIC, 1: Dim.DYNAMIC},)
    program = export(Module(function), (torch.randn(4, 9),), dynamic_shapes=shapes)
    x = torch.randn(6, 15)
    assert_close(program.module()(x), function(x))
    assert_close(program.run_decompositions().module()(x), function(x))


def test_a_shape_error_is_found_while_tracing(examples):
    with pytest.raises(Exception, match="examples::matmul: b has"):
        compiled(examples.matmul)(torch.zeros(3, 4), torch.zeros(5, 6))


def test_mutation(ops):
    def function(x, y):
        ops.portable.accumulate(x[1:], y)
        ops.aten_ops.bump_both(y)
        return ops.aten_ops.bump(x) * 2 + ops.aten_ops.bump_by_value(x)

    ours, expected = [(torch.arange(3.0), torch.ones(2)) for _ in range(2)]
    assert_close(compiled(function)(*ours), function(*expected))
    assert_close(ours, expected)


def test_a_scalar_result_is_never_baked_in(ops):
    def function(x):
        return x + ops.aten_ops.count_positive(x) + ops.aten_ops.tick_count()

    with pytest.raises(Exception, match="count_positive"):
        compiled(function)(torch.ones(2))
    outside = torch.compile(function, backend="aot_eager")
    for x in (torch.ones(2), -torch.ones(2)):
        ops.aten_ops.tick(x)
        assert_close(outside(x), function(x))


def test_a_side_effect_is_never_dropped(ops):
    def function(x):
        ops.aten_ops.tick(x)
        return x + 1

    with pytest.raises(Exception, match="tick"):
        compiled(function)(torch.ones(2))
    outside, before = torch.compile(function, backend="aot_eager"), ops.aten_ops.tick_count()
    outside(torch.ones(2))
    outside(torch.ones(2))
    assert ops.aten_ops.tick_count() == before + 2


def test_a_missing_fake_is_named(ops):
    with pytest.raises(NotImplementedError, match=r"aten_ops::no_fake: .* it has no fake"):
        ops.aten_ops.no_fake(torch.ones(1, device="meta"))


def test_without_a_backward_the_compiled_forward_works(ops):
    x = torch.ones(2, requires_grad=True)
    out = compiled(lambda t: ops.legacy.scale_add(t, t) * 2)(x)
    assert out.tolist() == [4, 4]
    with pytest.raises(RuntimeError, match="legacy::scale_add: the gradient of . is needed"):
        out.sum().backward()


def test_a_result_without_a_backward_may_go_unused(ops):
    def function(x, total):
        ops.portable.accumulate(total, x)
        return (x * 2).sum(), ops.aten_ops.gram(x)

    x = torch.ones(2, 2, requires_grad=True)
    compiled(function)(x, torch.zeros(2, 2))[0].backward()
    assert_close(x.grad, torch.full((2, 2), 2.0))


def test_a_fake_has_the_strides_of_a_device_kernel(ops):
    x = torch.randn(3, 2).t()
    assert ops.aten_ops.with_kernel(x.to("meta")).stride() == ops.aten_ops.with_kernel(x).stride()


def loss(ops, x, w):
    hidden = ops.portable.sine(ops.portable.affine(x, w))
    (hidden,) = ops.aten_ops.weigh([ops.examples.attention(hidden, x, x, True, 0.5)], w.sum())
    return ops.portable.summary(hidden.flatten())[1]


def test_backward(ops, examples, leaf):
    counter = CompileCounterWithBackend("aot_eager")
    fast = torch.compile(loss, backend=counter, fullgraph=True, dynamic=True)
    for rows in (4, 7):
        inputs = leaf(rows, 3), leaf(3)
        got, expected = (torch.autograd.grad(f(ops, *inputs), inputs) for f in (fast, loss))
        assert_close(got, expected)
    assert counter.frame_count == 1


def test_compiled_autograd(ops, examples, leaf):
    graphs = []

    def compiler(graph):
        graphs.append(graph)
        return compiled(graph)

    for rows in (4, 7, 9):
        x, w = leaf(rows, 3), leaf(3)
        expected = torch.autograd.grad(loss(ops, x, w), (x, w))
        value = loss(ops, x, w)
        with compiled_autograd._enable(compiler):
            value.backward()
        assert_close((x.grad, w.grad), expected)
    assert 1 <= len(graphs) <= 2


def test_compiled_autograd_raises_for_a_missing_backward(ops):
    x = torch.ones(2, requires_grad=True)
    total = ops.legacy.scale_add(x, x).sum()
    with compiled_autograd._enable(compiled), pytest.raises(RuntimeError, match="has no .backward"):
        total.backward()


def test_vmap_and_autocast(examples):
    def function(a, b):
        with torch.autocast("cpu", torch.bfloat16):
            return torch.vmap(examples.matmul, (0, None))(a, b)

    a, b = torch.randn(2, 3, 4), torch.randn(4, 5)
    assert_close(compiled(function)(a, b), function(a, b))


def kept_boxes(x):
    keep = torch.ops.examples.nms(x, x[:, 0], 0.3)
    return torch.ops.examples.add_constant(x[keep], 1.0) * 2


def test_a_size_that_depends_on_the_data(examples):
    counter = CompileCounterWithBackend("aot_eager")
    fast = torch.compile(kept_boxes, backend=counter, fullgraph=True, dynamic=True)
    exported = export(Module(kept_boxes), (boxes(9),), dynamic_shapes=({0: Dim.DYNAMIC},)).module()
    for x in (boxes(9), boxes(30), boxes(1).expand(5, 4).contiguous()):
        assert_close(fast(x), kept_boxes(x))
        assert_close(exported(x), kept_boxes(x))
    assert counter.frame_count == 1


def test_inductor(ops, examples):
    def function(x):
        total = x.t().clone()
        ops.portable.accumulate(total, x.t())
        return ops.legacy.scale_add(total, x.t()), kept_boxes(x)

    x = boxes(9)
    assert_close(torch.compile(function, fullgraph=True, dynamic=True)(x), function(x))


@pytest.mark.slow
def test_an_aotinductor_package(ops, examples, tmp_path):
    def function(x):
        kept = kept_boxes(x)
        return examples.attention(x, x, x, True, 0.5), ops.legacy.scale_add(kept, kept, 2.0)

    program = export(Module(function), (boxes(9),), dynamic_shapes=({0: Dim.DYNAMIC},))
    path = torch._inductor.aoti_compile_and_package(program, package_path=str(tmp_path / "m.pt2"))
    x = boxes(20)
    assert_close(torch._inductor.aoti_load_package(path)(x), function(x))
