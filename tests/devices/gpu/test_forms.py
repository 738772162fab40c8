"""Formulas, rows, grids and sums on real hardware, against the CPU. They are in tests/kernels."""

import pytest
import torch
from torch import bfloat16, float64, int32, randint, randn

# Rows that share a warp, fill one, fill a block, are unaligned, do not fit into registers, and
# are spread over blocks.
LENGTHS = [0, 1, 40, 128, 1031, 4096, 50_000, 140_000]
ROWS = 37

WITH_GRADIENTS = {
    "formula.affine": lambda n: (randn(ROWS, n), randn(n), randn(ROWS, 1)),
    "formula.multiply": lambda n: (randn(n, ROWS).t(), randn(())),
    "formula.smooth": lambda n: (randn(ROWS, n) / 2,),
    "formula.angles": lambda n: (randn(ROWS, n), 3 + torch.rand(n)),
    "formula.stairs": lambda n: (3 * randn(ROWS, n), randn(ROWS, n)),
    "formula.fill": lambda n: (randn(ROWS, n), randn(n) > 0, -2.0),
    "formula.logsumexp": lambda n: (randn(n, ROWS).t(),),
    "formula.add_norm": lambda n: (*randn(2, ROWS, n + 1).to(bfloat16), randn(n + 1)),
    "formula.span": lambda n: (randint(3, (ROWS, n + 1)).float(), torch.ones(1), randn(ROWS, 1)),
    "formula.masked_mean": lambda n: (randn(n) > 0, randn(ROWS, n)),
    "formula.refine": lambda n: (randn(ROWS, n), 3),
}
WITHOUT = {
    "formula.extremes": lambda n: (randint(-99, 99, (ROWS, n), dtype=int32),),
    "formula.argmax": lambda n: (randn(ROWS, n),),
    "formula.scans": lambda n: (randn(ROWS, n, dtype=float64),),
    "formula.centre": lambda n: (randn(ROWS, n),),
    "formula.mirror": lambda n: (randn(ROWS, n), torch.zeros(ROWS, dtype=torch.int64)),
    "formula.weigh_rows": lambda n: (randn(ROWS, n), randn(n), randint(3, (n,)).tolist()),
    "formula.scatter_sum": lambda n: (randn(n, 5).to(bfloat16), randint(7, (n,)), 7),
    "formula.count_into": lambda n: (torch.zeros(9999), randint(9999, (ROWS, n), dtype=int32)),
    "grids.visit": lambda n: (torch.zeros(2, 3, 5, n, dtype=torch.int64),),
    "grids.transpose": lambda n: (randn(ROWS, n),),
    "grids.heat": lambda n: (randn(ROWS, n),),
    "grids.squared_norm": lambda n: (randn(ROWS * n),),
    "grids.column_sums": lambda n: (randn(n, ROWS),),
    "grids.column_spans": lambda n: (randn(ROWS, n),),
    "grids.moments": lambda n: (randn(ROWS, n, 3), randn(n)),
    "grids.arg_extremes": lambda n: (randint(9, (ROWS, n + 1), dtype=int32),),
    "grids.reverse": lambda n: (randn(ROWS, n % 600),),
}
CALLS = WITH_GRADIENTS | WITHOUT


@pytest.fixture(scope="module")
def op(single_source, examples, opwright, built_library):
    library = opwright.load(built_library("formula_ops"))
    return lambda name: library[name.replace(".", "::")]


def all_that_it_gives(op, name, length, device):
    """The results, what may have been mutated, and the gradients."""
    torch.manual_seed(0)
    arguments = [x.to(device) if torch.is_tensor(x) else x for x in CALLS[name](length)]
    tensors = [x for x in arguments if torch.is_tensor(x)]
    leaves = [x.requires_grad_() for x in tensors if x.is_floating_point() and name not in WITHOUT]
    results = op(name)(*arguments)
    results = [results] if torch.is_tensor(results) else list(results or ())
    flows = [randn(x.shape).to(x) for x in results]
    return [*results, *tensors, *(torch.autograd.grad(results, leaves, flows) if leaves else ())]


@pytest.mark.parametrize("length", LENGTHS)
@pytest.mark.parametrize("name", CALLS)
def test_matches_the_cpu(op, single_source, name, length):
    found, expected = (all_that_it_gives(op, name, length, each) for each in (single_source, "cpu"))
    for got, want in zip(found, expected, strict=True):
        tolerance = {bfloat16: 2e-2, float64: 1e-10}.get(
            want.dtype, 1e-4 * want.is_floating_point()
        )
        scale = want.detach().double().nan_to_num(0, 0, 0).abs().max().item() if want.numel() else 0
        # The terms of its gradients cancel, and leave their roundings.
        allowed = tolerance * scale + (1e-7 * length if name == "formula.span" else 0)
        torch.testing.assert_close(got.cpu(), want, rtol=tolerance, atol=allowed, equal_nan=True)


@pytest.mark.parametrize("length", LENGTHS[1:])
def test_a_row_has_the_same_bits_alone_and_in_a_batch(op, examples, single_source, length):
    x, weight = randn(300, length, device=single_source), randn(length, device=single_source)
    for function in (
        lambda x: examples.rms_norm(x, weight),
        lambda x: op("formula.weigh_rows")(x, weight, [1] * length),
    ):
        assert torch.equal(function(x)[299], function(x[299:].clone())[0])


def test_the_gradient_of_a_weight_repeats_exactly(examples, single_source):
    x, weight = randn(5000, 512, device=single_source), randn(512, device=single_source)
    weight.requires_grad_()
    first, second = (torch.autograd.grad(examples.rms_norm(x, weight), weight, x) for _ in "12")
    assert torch.equal(*first, *second)


def test_a_result_is_trimmed(op, single_source):
    x = randn(100_000, device=single_source)
    assert torch.equal(op("grids.compact")(x).sort().values, x[x > 0].sort().values)
