import pytest
import torch


@pytest.fixture(params=["aten", "portable"])
def add_one(ops, request):
    if request.param == "aten":
        return ops.aten_ops.bump
    return lambda x: ops.portable.accumulate(x, torch.ones_like(x))


def test_a_strided_argument_is_written_back(add_one):
    base = torch.zeros(2, 4)
    add_one(base[:, ::2].t())
    assert base.tolist() == [[1, 0, 1, 0]] * 2


def test_an_inference_tensor_is_written_only_in_inference_mode(add_one):
    with torch.inference_mode():
        cache = torch.zeros(2)
        add_one(cache)
    with pytest.raises(RuntimeError, match="inference tensor outside InferenceMode"):
        add_one(cache)
    assert cache.tolist() == [1, 1]


def test_a_flat_loop_writes_into_a_transposed_argument(ops):
    out = torch.zeros(3, 2).t()
    ops.aten_ops.reverse_into(out, torch.arange(6.0).view(2, 3))
    assert out.tolist() == [[5, 4, 3], [2, 1, 0]]


def test_overwriting_a_saved_tensor_is_noticed(add_one):
    w, x = torch.ones(2, requires_grad=True), torch.ones(2)
    y = (w * x).sum()
    add_one(x)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        y.backward()


def test_lists_and_optionals_are_mutated(ops):
    a, b = torch.zeros(1), torch.zeros(4)[::2]
    ops.aten_ops.bump_both(a)
    ops.aten_ops.bump_both(a, b)
    ops.aten_ops.bump_all([a, b])
    ops.portable.accumulate(a, torch.ones(1))
    assert (a.tolist(), b.tolist()) == ([4], [11, 11])
    assert a._version == 4


def test_a_leaf_that_requires_grad_is_refused_untouched(add_one):
    x = torch.zeros(2, requires_grad=True)
    with pytest.raises(RuntimeError, match="a leaf that requires grad"):
        add_one(x)
    with pytest.raises(RuntimeError, match="view of a leaf"):
        add_one(x[:1])
    assert x.tolist() == [0, 0]
    with torch.no_grad():
        add_one(x)
    assert x.tolist() == [1, 1]


@pytest.mark.parametrize("through_view", [False, True])
def test_a_mutated_tensor_loses_its_old_history(add_one, through_view):
    y = torch.zeros(2, requires_grad=True) * 2
    add_one(y[:1] if through_view else y)
    assert y[0] == 1
    with pytest.raises(RuntimeError, match=r"(bump|accumulate): .* mutates, so it has no backward"):
        y.sum().backward()


def test_writing_a_differentiable_input_into_a_buffer_is_not_forgotten(ops):
    total, x = torch.zeros(2), torch.ones(2, requires_grad=True)
    ops.portable.accumulate(total, x)
    with pytest.raises(RuntimeError, match="the gradient of x is needed"):
        total.sum().backward()


def test_returning_the_mutated_argument(ops):
    x = torch.zeros(4)[::2]
    assert ops.aten_ops.bump(x) is x
    copy = ops.aten_ops.bump_by_value(x)
    assert copy.tolist() == x.tolist() == [2, 2]
    assert copy.data_ptr() != x.data_ptr()


def test_an_input_that_overlaps_is_read_as_it_was(ops):
    x = torch.arange(4.0)
    ops.aten_ops.reverse_into(x, x)
    assert x.tolist() == [3, 2, 1, 0]
    ops.portable.accumulate(x[:3], x[1:])
    assert x.tolist() == [5, 3, 1, 0]


def test_writes_that_could_collide_are_refused(ops, add_one):
    x = torch.zeros(3, 4)
    for a, b in [(x, x), (x[:2], x[1:]), (x[:, :3], x[:, 2:]), (x[:, 0], x[1])]:
        with pytest.raises(RuntimeError, match="a and b are both mutated, but they overlap"):
            ops.aten_ops.bump_both(a, b)
    with pytest.raises(RuntimeError, match="several of its elements share memory"):
        add_one(torch.zeros(1).expand(3))
    assert not x.any()


def test_interleaved_slices_can_both_be_mutated(ops):
    x = torch.zeros(3, 4)
    ops.aten_ops.bump_both(x[:, :2], x[:, 2:])
    ops.aten_ops.bump_both(x[:, 1::2], x[:, ::2])
    assert x.tolist() == [[11, 2, 20, 11]] * 3


def test_changes_that_callers_would_miss_are_errors(ops):
    with pytest.raises(RuntimeError, match="assigns another tensor to x"):
        ops.aten_ops.rebind(torch.zeros(2))
    with pytest.raises(RuntimeError, match=r"resizes x from \[2\] to \[7\]"):
        ops.aten_ops.resize(torch.zeros(2))


def test_a_lazy_clone_is_not_written_through(add_one):
    x = torch.zeros(2)
    add_one(x._lazy_clone())
    assert not x.any()


def test_assignments_to_lists_and_optionals_are_errors(ops):
    x = torch.zeros(2, 2)
    ops.aten_ops.rebind_all([x], None, 0)
    assert x.all()
    messages = ["another tensor to xs"] * 2 + ["another tensor to y", "restrides xs"]
    for how, message in enumerate(messages, 1):
        with pytest.raises(RuntimeError, match=message):
            ops.aten_ops.rebind_all([x], None, how)


def test_windows_that_overlap_are_refused(add_one):
    x = torch.zeros(6)
    with pytest.raises(RuntimeError, match="several of its elements share memory"):
        add_one(x.unfold(0, 3, 2))
    add_one(x.unfold(0, 2, 3))
    assert x.tolist() == [1, 1, 0, 1, 1, 0]


def test_conjugated_and_negated_views(ops, add_one):
    z = torch.tensor([1 + 2j])
    add_one(z.conj().imag)
    assert z.item() == 1 + 1j
    assert ops.aten_ops.bump_and_sum(z.conj()).item() == 2 - 1j
    assert z.item() == 2 + 1j


def test_a_non_differentiable_argument_keeps_no_false_history(ops):
    with pytest.raises(RuntimeError, match="requires grad but is non-differentiable"):
        ops.aten_ops.bump_constant(torch.zeros(1, requires_grad=True) * 2)


@pytest.mark.skipif(not hasattr(torch.jit, "script"), reason="this PyTorch has no TorchScript")
@pytest.mark.filterwarnings("ignore::FutureWarning", "ignore::DeprecationWarning")
def test_torchscript(ops):
    def function(x: torch.Tensor) -> torch.Tensor:
        torch.ops.portable.accumulate(x, x)
        torch.ops.aten_ops.tick(x)
        return torch.ops.aten_ops.bump(x)

    before = ops.aten_ops.tick_count()
    assert torch.jit.script(function)(torch.ones(1)).item() == 3
    assert ops.aten_ops.tick_count() == before + 1


@pytest.mark.parametrize("view", [torch.conj, torch._neg_view])
def test_a_conjugated_or_negated_view_does_not_hide_an_overlap(ops, view):
    a, b = torch.tensor([1j, 2j]), torch.tensor([3j, 4j])
    with pytest.raises(RuntimeError, match="exchange: a and b are both mutated, but they overlap"):
        ops.portable.exchange(view(a), a)
    with pytest.raises(RuntimeError, match="several of its elements share memory"):
        ops.portable.exchange(view(a[:1].expand(2)), b)
    ops.portable.exchange(view(a), b)
    assert (a.tolist(), b.tolist()) == ([-3j, -4j], [-1j, -2j])
