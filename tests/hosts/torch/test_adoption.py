"""Functions of an existing extension, beside their registration by hand."""

import pytest
import torch
from torch._dynamo import compiled_autograd
from torch._dynamo.testing import CompileCounterWithBackend
from torch.testing import assert_close


@pytest.fixture(scope="module", autouse=True)
def _loaded(built_library):
    torch.ops.load_library(built_library("torch_adopted"))
    assert torch.ops.opwright.errors() == []


@pytest.fixture(autouse=True)
def _fresh_compiler():
    torch._dynamo.reset()


@pytest.fixture(params=["original", "as_is"])
def unchanged(request):
    """Each test that takes it shows that `.as_is()` does what TORCH_LIBRARY does."""
    return getattr(torch.ops, request.param)


@pytest.fixture(params=["as_is", "checked"])
def ported(request):
    return getattr(torch.ops, request.param)


@pytest.fixture(params=["eager", "compiled"])
def run(request):
    if request.param == "eager":
        return lambda function: function
    return lambda function: torch.compile(function, backend="aot_eager", fullgraph=True)


checked = torch.ops.checked


def saved_by(function):
    saved = []
    with torch.autograd.graph.saved_tensors_hooks(lambda x: saved.append(x) or x, lambda x: x):
        function()
    return saved


@pytest.mark.parametrize("name", ["store", "shifted", "halves", "first_row", "ones_out"])
def test_schemas_stay(ported, name):
    def signature(ops):
        return str(getattr(ops, name).default._schema).partition("(")[2]

    assert signature(ported) == signature(torch.ops.original)


def test_runs_on_leaves_no_cpu_kernel(ported):
    x = torch.eye(2) * 3
    assert_close(ported.sparse_only(x.to_sparse()).to_dense(), x * x)
    with pytest.raises(
        RuntimeError, match=r"no kernel for CPU; .* SparseCPU|from the 'CPU' backend"
    ):
        ported.sparse_only(x)


def test_as_is_copies_nothing(unchanged):
    weight = torch.ones(3, 2).t()
    assert unchanged.address_of(weight) == weight.data_ptr() != checked.address_of(weight)
    cache = torch.zeros(4, 2)
    unchanged.store(cache[:, 0], torch.tensor(5.0), 2)
    assert cache[2].tolist() == [5, 0]


def test_as_is_refuses_nothing(unchanged):
    with torch.inference_mode():
        frozen = torch.zeros(2)
    first, _ = (torch.zeros(4, requires_grad=True) * 1).split(2)
    for x in (frozen, first, torch.zeros(1).expand(3)):
        with pytest.raises(RuntimeError):
            checked.poke(x)
        unchanged.poke(x)
        assert x.detach()[0] == 1


def test_as_is_results_are_the_kernels_own(unchanged):
    x = torch.ones(2, 4)
    assert unchanged.shifted(x, 0).data_ptr() == x.data_ptr()
    assert unchanged.first_row(x).data_ptr() == x.data_ptr()
    left, right = unchanged.halves(x)
    assert right.data_ptr() == left.data_ptr() + 8
    out = torch.empty(0)
    assert unchanged.ones_out(3, out=out) is out
    assert out.tolist() == [1, 1, 1]


def test_as_is_compiles_an_op_that_only_mutates(unchanged, run):
    cache = torch.zeros(3)
    run(lambda cache: unchanged.store(cache, cache[0] + 1, 2))(cache)
    assert cache.tolist() == [0, 0, 1]


def test_a_returned_input_keeps_its_own_history(leaf):
    x = leaf(3)
    y = x * 3
    before = y.grad_fn
    (
        torch.ops.as_is.differentiable_shift(y, 0) + torch.ops.as_is.differentiable_shift(x, 0)
    ).sum().backward()
    assert y.grad_fn is before
    assert x.is_leaf
    assert x.grad.tolist() == [4, 4, 4]


def test_a_returned_input_cannot_be_overwritten_unseen(leaf):
    same = torch.ops.as_is.differentiable_shift(leaf(2) * 1, 0)
    with pytest.raises(RuntimeError, match="is a view and is being modified inplace"):
        same.mul_(3)


def test_an_as_is_backward_has_no_silent_second_derivative(leaf):
    x = leaf(2)
    y = torch.ops.as_is.differentiable_shift(x, 1)
    [gradient] = torch.autograd.grad(y.square().sum(), x, create_graph=True)
    with pytest.raises(RuntimeError, match=r"identity_backward: .* has no \.backward"):
        gradient.sum().backward()


@pytest.mark.parametrize("requires_grad", [False, True])
def test_an_autograd_kernel_from_elsewhere_takes_every_call(requires_grad):
    x = torch.ones(2, requires_grad=requires_grad)
    for kernel, address in [(lambda x: -1, -1), (torch.library.fallthrough_kernel, x.data_ptr())]:
        with torch.library._scoped_library("checked", "IMPL") as library:
            library.impl("address_of", kernel, "Autograd")
            assert checked.address_of(x) == address


def test_cast_back_leaves_a_given_out():
    x, out = torch.ones(2, dtype=torch.bfloat16), torch.zeros(2)
    with torch.autocast("cpu"):
        assert torch.ops.as_is.cast(x).dtype == torch.bfloat16
        assert torch.ops.as_is.cast(x, out) is out


def test_shared_results_are_copied(run):
    def overwrite_results(x):
        left, right = checked.halves(x)
        return checked.shifted(x, 0).add_(1), left.add_(1), right

    x = torch.ones(2, 4)
    same, left, right = run(overwrite_results)(x)
    assert (x.unique().item(), same.unique().item()) == (1, 2)
    assert (left.unique().item(), right.unique().item()) == (3, 2)
    assert left.is_contiguous()
    assert right.storage_offset() == 0


def test_a_view_schema_can_be_composite(leaf):
    x = leaf(2, 2)
    row = checked.first_row(x)
    assert row._base is checked.rows_of(x)[1]._base is x
    row.sum().backward()
    assert x.grad.tolist() == [[1, 1], [0, 0]]


def test_a_resized_out_is_refused_with_the_fix():
    assert checked.ones_out(2, out=torch.empty(2)).tolist() == [1, 1]
    with pytest.raises(RuntimeError, match=r"resizes out .* that size, or say \.as_is\(\)"):
        checked.ones_out(2, out=torch.empty(0))


def test_an_optional_out_is_returned_if_given(ported):
    x, out = torch.ones(2), torch.zeros(2)
    assert ported.doubled(x)[0].tolist() == [2, 2]
    assert ported.doubled(x, out)[0].data_ptr() == out.data_ptr()
    assert out.tolist() == [2, 2]


@pytest.mark.filterwarnings("ignore:.*contiguous")
def test_an_optional_out_when_strided_or_compiled(run):
    def both(x, out):
        given, _ = checked.doubled(x, out)
        return checked.doubled(given.add_(1))[0] + checked.twice(x, torch.empty_like(x))

    buffer = torch.zeros(4)
    assert run(both)(torch.ones(2), buffer[::2]).tolist() == [8, 8]
    assert buffer.tolist() == [3, 0, 3, 0]


def test_an_optional_out_has_a_backward_unless_it_is_given(leaf, run):
    x = leaf(2)
    run(lambda x: checked.twice(x))(x).sum().backward()
    assert x.grad.tolist() == [2, 2]
    with pytest.raises(RuntimeError, match="a call that gives out has no derivatives"):
        checked.twice(x, torch.empty_like(x))


def test_a_schema_can_be_corrected(run):
    assert str(checked.poke_undeclared.default._schema).endswith("(Tensor(a0!) data) -> ()")
    assert str(checked.copy_first.default._schema).endswith(
        "(Tensor(a0!) target, Tensor source) -> ()"
    )

    def both(x, y):
        checked.poke_undeclared(x[::2])
        checked.copy_first(y, x[:1].expand(4))

    x, y = torch.zeros(4), torch.zeros(4)
    run(both)(x, y)
    assert (x.tolist(), y.tolist()) == ([1, 0, 0, 0], [1, 1, 1, 1])


@pytest.mark.parametrize("name", ["rebinds", "rebinds_strided", "rebinds_read"])
def test_to_assign_to_an_input_is_no_write(name, run):
    op = getattr(checked, name)
    x = torch.arange(6.0).view(2, 3).t()
    before = x.clone()
    assert_close(run(lambda x: op(x, None, []))(x), before + 1)
    assert_close(run(lambda x: op(x, x, [x]))(x), before * 3)
    assert_close(x, before, check_stride=True)
    assert x._version == 0


def test_to_assign_to_a_mutated_argument_is_refused_with_the_fix():
    with pytest.raises(RuntimeError, match=r'another tensor to x.* say \.reads\("x"\)'):
        checked.rebinds_mutated(torch.ones(2, 2), None, [])


def test_bound_sizes_save_no_tensor(leaf):
    x, rows = leaf(5, 3), torch.tensor([4, 0, 4])
    assert torch.autograd.gradcheck(lambda x: checked.pick(x, rows), x)
    assert [each.dtype for each in saved_by(lambda: checked.pick(x, rows))] == [torch.int64]
    assert saved_by(lambda: checked.total(x, x)) == []
    with pytest.raises(RuntimeError, match=r"takes input.size\(1\), but input has rank 1"):
        checked.pick(leaf(5), rows)


@pytest.mark.parametrize("with_bias", [False, True])
def test_bound_sizes_stay_symbolic(with_bias):
    def loss(x, rows):
        return checked.total(checked.pick(x, rows), x if with_bias else None)

    counter = CompileCounterWithBackend("aot_eager")
    compiled = torch.compile(loss, backend=counter, fullgraph=True, dynamic=True)
    for height, width in [(5, 3), (7, 4), (9, 6)]:
        x = torch.ones(height, width, requires_grad=True)
        compiled(x, torch.tensor([1, 1])).backward()
        expected = torch.full_like(x, float(with_bias))
        expected[1] += 2
        assert_close(x.grad, expected)
    assert counter.frame_count == 1


def test_bound_shapes_under_compiled_autograd():
    for size in (3, 4):
        x = torch.ones(size, requires_grad=True)
        loss = checked.total(x)
        with compiled_autograd._enable(torch.compile(backend="aot_eager")):
            loss.backward()
        assert x.grad.tolist() == [1] * size


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float32, torch.float64])
def test_autocast_casts_results_back(dtype, run):
    def under_autocast(x):
        with torch.autocast("cpu"):
            return checked.largest(x)

    values, places = run(under_autocast)(torch.tensor([[1, 4], [3, 2]], dtype=dtype))
    assert_close(values, torch.tensor([3, 4], dtype=dtype))
    assert_close(places, torch.tensor([1, 0]))


def test_state_is_updated_beside_a_backward(ported, leaf, run):
    x, mean = leaf(4, 3), torch.zeros(3, dtype=torch.float64)
    twice = run(lambda x, mean: ported.center(x, mean) * ported.center(x, mean))
    expected = torch.autograd.grad((x - x.mean(0)).square().sum(), x)
    assert_close(torch.autograd.grad(twice(x, mean).sum(), x), expected)
    assert_close(mean, x.detach().mean(0) * 0.75)
    assert not mean.requires_grad


def test_state_takes_no_part_in_derivatives(leaf):
    x = leaf(4, 3)
    fresh = lambda x: checked.center(x, torch.zeros(3, dtype=x.dtype))  # noqa: E731
    assert torch.autograd.gradcheck(fresh, x, check_forward_ad=True)
    with pytest.raises(RuntimeError, match="it mutates running_mean, which requires grad"):
        checked.center(x, leaf(3) * 1)


def test_dictionaries():
    schema = "(Dict(str, Tensor) parts, Dict(str, float) weights) -> Tensor"
    assert str(checked.weigh.default._schema).endswith(schema)
    parts = {"a": torch.ones(2), "b": torch.arange(4.0)[::2]}
    assert checked.weigh(parts, {"a": 2.0, "b": 10.0}).tolist() == [2, 22]


def test_tensors_in_a_dictionary_are_not_overlooked(leaf):
    with pytest.raises(RuntimeError, match="the gradient of parts is needed"):
        checked.weigh({"a": leaf(1)}, {"a": 1.0}).backward()
    with pytest.raises(RuntimeError, match="parts is on cpu, but a later item of parts is on meta"):
        checked.weigh({"a": torch.ones(1), "b": torch.ones(1, device="meta")}, {})


def test_lists_of_tuples():
    assert checked.spans(torch.arange(6), [(4, 6), (0, 1)]).tolist() == [4, 5, 0]
    [(repeated, times)] = checked.repeat_each([(torch.arange(2), 2)])
    assert (repeated.tolist(), times) == ([0, 1, 0, 1], 2)


def test_custom_classes():
    counter = torch.classes.checked.Counter()
    assert [checked.count_elements(counter, torch.ones(n)) for n in (2, 3)] == [2, 5]
    assert "__torch__.torch.classes.checked.Counter counter" in str(
        checked.count_elements.default._schema
    )


def test_a_missing_fake_names_its_python_module(ported):
    with pytest.raises((RuntimeError, NotImplementedError), match="python_rules"):
        ported.squared(torch.ones(1, device="meta"))
