"""Loops over several dimensions, whole reductions, a row's own memory and atomics."""

import random

import numpy as np
import pytest
import torch
from hosts.all.callers import HOSTS
from torch.nn import functional

EDGES = [0, 1, 2, 7, 8, 9, 31, 32, 33, 65, 129, 257, 600]


def drawn_shapes(rank, count, most):
    draw = random.Random(rank)
    shapes = ([draw.choice(EDGES) for _ in range(rank)] for _ in range(100 * count))
    return [shape for shape in shapes if np.prod(np.maximum(shape, 1)) <= most][:count]


@pytest.mark.parametrize("grain", [0, 1, 37, 5000])
def test_each_index_is_visited_once(lib, on_threads, grain):
    for shape in drawn_shapes(4, 60, 300_000):
        seen = torch.zeros(shape, dtype=torch.int64)
        on_threads(3, lambda: lib.visit(seen, grain))  # noqa: B023
        digits = np.tensordot([10**9, 10**6, 10**3, 1], np.indices(shape), 1)
        np.testing.assert_array_equal(seen, digits + 1)


def plain_heat(u):
    p = functional.pad(u.float(), [1] * 4)
    around = p[:-2, 1:-1] + p[2:, 1:-1] + p[1:-1, :-2] + p[1:-1, 2:]
    return (u.float() + 0.125 * (around - 4 * u.float())).to(u.dtype)


def test_a_transpose_and_a_stencil(lib):
    for shape in drawn_shapes(2, 60, 400_000):
        x = torch.randint(-99, 99, shape).float()
        assert torch.equal(lib.transpose(x), x.T)
        assert torch.equal(lib.heat(x), plain_heat(x))
        assert torch.equal(lib.heat(x.bfloat16()), plain_heat(x.bfloat16()))


def test_at_or_takes_any_index(lib):
    table = torch.tensor([[1.0, 2, 3], [4, 5, 6]]).T
    at = [[2, 1], [1, 0], [3, 0], [0, 2], [-1, 1], [1, -1], [2**32, 0], [0, -(2**63)]]
    assert lib.look_up(table, torch.tensor(at)).tolist() == [6, 2, *[-1] * 6]
    assert lib.look_up(table[:0], torch.tensor([[0, 0]])).tolist() == [-1]


@pytest.mark.parametrize("rows", [*EDGES, 4097, 33_000, 70_001])
@pytest.mark.parametrize("columns", [0, 1, 3, 8, 41, 257])
def test_columns_are_reduced_with_the_same_bits_on_any_threads(lib, on_threads, rows, columns):
    x = torch.rand(rows, columns) - 0.1
    sums = [on_threads(count, lambda: lib.column_sums(x)) for count in (1, 3)]
    assert torch.equal(*sums)
    torch.testing.assert_close(sums[0], x.double().sum(0).float(), rtol=1e-6, atol=1e-6)
    with_start = torch.cat([x, torch.zeros(1, columns)])
    spans = [*with_start.aminmax(dim=0), torch.full((columns,), rows + 1)]
    assert torch.equal(lib.column_spans(x), torch.stack(spans, 1))


@pytest.mark.parametrize("n", [0, 1, 31, 4097, 1_000_003])
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_a_whole_sum(lib, on_threads, n, dtype):
    x = torch.randn(n).to(dtype)
    sums = [on_threads(count, lambda: lib.squared_norm(x)) for count in (1, 3)]
    assert torch.equal(*sums)
    torch.testing.assert_close(sums[0], x.double().square().sum().to(dtype))


def test_long_sums_lose_no_terms(lib):
    x = torch.full((2**25 + 64,), 0.1)
    assert lib.squared_norm(x).item() == pytest.approx(len(x) * x[0].item() ** 2, rel=2e-6)
    assert lib.column_sums(x.view(-1, 8))[0].item() == pytest.approx(len(x) / 80, rel=2e-6)


@pytest.mark.parametrize("n", [*EDGES, 40_000])
def test_a_row_sums_a_struct(lib, n):
    at, mass = torch.randint(-9, 9, (3, n, 3)).float(), torch.randint(9, (n,)).float()
    assert torch.equal(lib.moments(at, mass), (at * mass[:, None]).sum(1))


@pytest.mark.parametrize("n", [*EDGES[1:], 70_000])
def test_argmax_and_argmin_give_the_first(lib, n):
    x = torch.randint(-3, 4, (6, n)).float()
    x[1], x[2], x[3, n // 2 :], x[4, -1] = -torch.inf, torch.inf, torch.nan, 9
    for each in (x, x[:1], x.nan_to_num(0, 5, -5).int()):
        expected = [torch.stack(pair, 1) for pair in zip(each.max(1), each.min(1), strict=True)]
        torch.testing.assert_close([*lib.arg_extremes(each)], expected, equal_nan=True)


def test_argmax_of_nothing(lib):
    values, at = lib.arg_extremes(torch.ones(0))
    assert (values.tolist(), at.tolist()) == ([-torch.inf, torch.inf], [0, 0])


@pytest.mark.parametrize(("rows", "length"), [(1, 10**6), (500, 0)], ids=["split", "whole"])
def test_a_rows_own_memory(lib, on_threads, rows, length):
    for n in (0, 1, 33, 682):
        x = torch.randn(rows, n)
        got = on_threads(3, lambda: lib.reverse(x, length))  # noqa: B023
        assert torch.equal(got, (x + torch.arange(n)).flip(1))
    with pytest.raises(RuntimeError, match=r"4096 bytes in all.*ctx\.scratch"):
        lib.reverse(torch.ones(rows, 683), length)


def test_old_values_are_free_slots_and_repeat_on_request(lib, on_threads):
    x = torch.randn(300_000)
    assert torch.equal(on_threads(3, lambda: lib.compact(x)).sort()[0], x[x > 0].sort()[0])
    torch.use_deterministic_algorithms(True)
    try:
        assert torch.equal(on_threads(3, lambda: lib.compact(x)), x[x > 0])
    finally:
        torch.use_deterministic_algorithms(False)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64, torch.bfloat16, torch.int64])
def test_atomic_max_and_min(lib, on_threads, dtype):
    x, bounds = (100 * torch.randn(50_000, 4)).to(dtype), torch.zeros(4, 2, dtype=dtype)
    on_threads(3, lambda: lib.widen(bounds, x.flatten()))
    assert torch.equal(bounds, torch.stack(x.aminmax(dim=0), 1))
    bounds = torch.zeros(1, 2, dtype=dtype)
    assert lib.widen(bounds, torch.tensor([3, -1, 5, 4], dtype=dtype)).tolist() == [0, 3, 3, 5]
    if dtype.is_floating_point:
        lib.widen(bounds, torch.tensor([torch.nan, 9], dtype=dtype))
        assert bounds.isnan().all()


@pytest.mark.parametrize("host", HOSTS)
def test_every_host(lib, host):
    x = np.random.default_rng(0).integers(-99, 99, (700, 130)).astype("float32")
    np.testing.assert_array_equal(host(lib, "heat", {"u": x})[0], plain_heat(torch.tensor(x)))
    np.testing.assert_array_equal(host(lib, "column_sums", {"x": x})[0], x.sum(0))
    np.testing.assert_array_equal(host(lib, "reverse", {"x": x})[0], (x + range(130))[:, ::-1])
