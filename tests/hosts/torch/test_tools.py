"""PyTorch's compilers and dispatch modes treat an op as they treat their own."""

import weakref

import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils.checkpoint import checkpoint, create_selective_checkpoint_contexts
from torch.utils.flop_counter import FlopCounterMode


@pytest.fixture
def suspect(ops):
    return ops.suspect


def compiled(function):
    return torch.compile(function, fullgraph=True, backend="aot_eager")


@pytest.fixture(params=["hiding", "drawing", "trimming"])
def wrapper(request, ops):
    return getattr(ops.portable, request.param)


def checkpointed(function, x, saved):
    def contexts():
        return create_selective_checkpoint_contexts(saved)

    return checkpoint(function, x, use_reentrant=False, context_fn=contexts)


class Changing(TorchDispatchMode):
    """Applies a function to the results of one op."""

    def __init__(self, op, change):
        super().__init__()
        self.op, self.change = op, change

    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        result = func(*args, **(kwargs or {}))
        return self.change(result) if func is self.op else result


@pytest.mark.parametrize("requires_grad", [False, True])
def test_a_flop_formula_applies_to_a_wrapper(ops, wrapper, requires_grad):
    x = torch.full((3,), 2.0, requires_grad=requires_grad)
    # The counter itself looks into a wrapper that compilers trace through.
    counted = {ops.portable.drawing: "_drawing", ops.portable.trimming: "_trimming"}.get(wrapper)
    space = getattr(torch.ops, wrapper.default.namespace)
    formulas = {getattr(space, counted) if counted else wrapper: lambda *args, **kwargs: 7}
    with FlopCounterMode(display=False, custom_mapping=formulas) as counter, torch.autocast("cpu"):
        y = wrapper(x)
    assert counter.get_total_flops() == 7
    torch.manual_seed(0)
    expected = wrapper(x)
    assert torch.equal(y, expected)
    if requires_grad:
        assert torch.equal(*(torch.autograd.grad(each.sum(), x)[0] for each in (y, expected)))


@pytest.mark.parametrize("is_saved", [False, True])
def test_a_checkpoint_policy_may_name_a_wrapper(ops, wrapper, is_saved):
    def function(x):
        return (wrapper(wrapper(x).sin()).sin() * torch.rand(())).sum()

    x = torch.arange(4.0, requires_grad=True)
    before = ops.portable.run_count()
    checkpointed(function, x, [wrapper.default] * is_saved).backward()
    assert ops.portable.run_count() - before == (2 if is_saved else 4)
    torch.manual_seed(0)
    assert torch.equal(x.grad, torch.autograd.grad(function(x), x)[0])


def test_a_checkpoint_keeps_no_result_that_its_policy_does_not_name(wrapper):
    storages = []

    def function(x):
        y = wrapper(x)
        storages.append(weakref.ref(y.untyped_storage()))
        return y.sin()

    y = checkpointed(function, torch.ones(3, requires_grad=True), [])
    assert y.requires_grad
    assert storages[0]() is None


def test_a_checkpoint_notices_a_write_to_what_it_has_saved(wrapper):
    x = torch.ones(3, requires_grad=True)
    y = checkpointed(lambda x: wrapper(x).mul_(2).sin(), x, [wrapper.default])
    with pytest.raises(RuntimeError, match="has been mutated"):
        y.sum().backward()


def test_a_mode_may_change_the_results_of_a_wrapper(wrapper):
    with Changing(wrapper.default, lambda y: torch.full_like(y, 5)):
        y = wrapper(torch.ones(3, requires_grad=True))
    assert y.requires_grad
    assert set(y.tolist()) == {5}


def test_a_mode_sees_an_op_that_returns_its_argument(ops):
    x, seen = torch.zeros(2), []
    with Changing(ops.aten_ops.bump.default, lambda y: seen.append(y) or y):
        assert ops.aten_ops.bump(x) is x
        with pytest.raises(RuntimeError, match="a leaf that requires grad"):
            ops.aten_ops.bump(torch.zeros(2, requires_grad=True))
    assert (len(seen), x.tolist(), x._version > 0) == (1, [1, 1], True)


def test_equal_calls_of_a_random_op_are_not_merged(suspect):
    function = compiled(lambda x, w: (suspect.draw(x) * w, suspect.draw(x) * w))
    assert not torch.equal(*function(torch.ones(9), torch.ones(9, requires_grad=True)))


def test_keywords_as_names_an_omitted_inout_and_an_empty_list(suspect):
    def function(x, log):
        return suspect.decay(x, 0.5), suspect.decay(x, 2.0, log), suspect.decay(x, 1.0, None, [])

    log = torch.zeros(1)
    results = torch.compile(function, fullgraph=True)(torch.ones(1), log)
    assert [each.item() for each in (*results, log)] == [0.5, 2, 101, 2]


def test_a_composite_op_follows_autocast_through_decompositions(suspect):
    class Model(torch.nn.Module):
        def forward(self, x):
            with torch.autocast("cpu", torch.bfloat16):
                return suspect.gram(x)

    x = torch.ones(3, 2)
    program = torch.export.export(Model(), (x,)).run_decompositions()
    assert program.module()(x).dtype == torch.bfloat16


def test_autocast_leaves_a_fixed_dtype_alone(suspect):
    with torch.autocast("cpu", torch.bfloat16):
        assert suspect.cast_cube(torch.full((1,), 2.0)).tolist() == [8]


def test_tensors_in_a_nested_list_alone_are_seen(suspect):
    assert torch.vmap(lambda x: suspect.last([[], [x]]))(torch.ones(2, 1)).tolist() == [[2], [2]]
