"""PyTorch's compilers and dispatch modes treat an op as they treat their own."""

import pytest
import torch
from torch.utils.checkpoint import checkpoint, create_selective_checkpoint_contexts
from torch.utils.flop_counter import FlopCounterMode


@pytest.fixture
def suspect(ops):
    return ops.suspect


def compiled(function):
    return torch.compile(function, fullgraph=True, backend="aot_eager")


@pytest.mark.parametrize("requires_grad", [False, True])
def test_a_flop_formula_applies_to_an_op_with_a_hidden_result(suspect, requires_grad):
    x = torch.full((2,), 2.0, requires_grad=requires_grad)
    formulas = {suspect.cube: lambda *args, **kwargs: 7}
    with FlopCounterMode(display=False, custom_mapping=formulas) as counter:
        y = suspect.cube(x)
    assert counter.get_total_flops() == 7
    if requires_grad:
        assert torch.autograd.grad(y.sum(), x)[0].tolist() == [12, 12]


@pytest.mark.parametrize("is_saved", [False, True])
def test_a_checkpoint_policy_may_name_an_op_with_a_hidden_result(suspect, is_saved):
    x = torch.full((2,), 2.0, requires_grad=True)
    saved = [suspect.cube.default] * is_saved
    checkpoint(
        lambda x: suspect.cube(x) * x,
        x,
        use_reentrant=False,
        context_fn=lambda: create_selective_checkpoint_contexts(saved),
    ).sum().backward()
    assert x.grad.tolist() == [32, 32]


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
