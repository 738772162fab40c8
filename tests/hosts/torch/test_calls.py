import numpy as np
import pytest
import torch
from torch.testing import assert_close

LAYOUTS = {
    "transposed": lambda: torch.randn(4, 3).t(),
    "sliced": lambda: torch.randn(3, 8)[:, ::2],
    "offset": lambda: torch.randn(5, 4)[2:],
    "expanded": lambda: torch.randn(4).expand(3, 4),
    "negated": lambda: torch.randn(3, 4)._neg_view(),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_any_layout_reaches_a_flat_loop_as_its_contiguous_copy(ops, examples, layout):
    x, y = LAYOUTS[layout](), torch.randn(3, 4)
    assert_close(ops.legacy.scale_add(x, y, 2.0), x + 2 * y)
    assert_close(examples.add(y, x), x + y)


def test_unaligned_memory_is_copied(ops):
    array = np.zeros(17, np.uint8)[1:].view(np.float32)
    array[:] = [1, 2, 3, 4]
    address, copy = ops.portable.address_seen(torch.from_numpy(array))
    assert address % 4 == 0
    assert copy.tolist() == [1, 2, 3, 4]


def test_an_aten_kernel_can_opt_into_strides(ops):
    x = torch.zeros(4, 3).t()
    assert ops.aten_ops.strides_seen(x, x) == [4, 1]


def test_a_strided_view_is_copied_only_if_its_batch_cannot_be_folded(ops):
    base = torch.randn(2, 3, 8)
    for x, copied in [(base[..., ::2], False), (base[0].t(), False), (base.transpose(0, 1), True)]:
        address, values = ops.portable.address_seen(x)
        assert (address.item() != x.data_ptr()) == copied
        assert torch.equal(values, x)


@pytest.mark.parametrize("shape", [(), (0,), (2, 0, 3), (1,) * 20])
def test_rank_zero_no_elements_and_high_rank(examples, shape):
    assert torch.equal(examples.add_constant(torch.ones(shape)), torch.full(shape, 11.0))


def test_a_shape_error_shows_expected_and_found(examples):
    with pytest.raises(RuntimeError) as error:
        examples.matmul(torch.zeros(3, 4), torch.zeros(5, 6))
    assert str(error.value) == (
        "examples::matmul: b has 5 rows, but k = 4 (from a)\n"
        "  expected  a: [..., m, k]  b: [..., k, n]\n"
        "  got       a: [3, 4]  b: [5, 6]"
    )


def test_none_for_a_required_tensor(examples):
    with pytest.raises(RuntimeError, match="examples::add: y is None, but it is not optional"):
        examples.add(torch.zeros(1), None)


def test_a_kernels_own_error_names_the_op(ops):
    with pytest.raises(RuntimeError, match=r"must have one shape.*in legacy::scale_add"):
        ops.legacy.scale_add(torch.zeros(1), torch.zeros(2))


def test_mixed_devices_name_both_arguments(ops, examples):
    cpu, meta = torch.zeros(2), torch.zeros(2, device="meta")
    with pytest.raises(RuntimeError, match=r"^examples::add: x is on cpu, but y is on meta$"):
        examples.add(cpu, meta)
    with pytest.raises(RuntimeError, match=r"^legacy::scale_add: x is on meta, but y is on cpu$"):
        ops.legacy.scale_add(meta, cpu)
    with pytest.raises(RuntimeError, match="xs is on cpu, but a later item of xs is on meta"):
        ops.aten_ops.bump_all([cpu, meta])


def test_a_missing_kernel_is_one_line(ops, examples):
    with pytest.raises(RuntimeError) as error:
        ops.portable.accumulate(torch.zeros(1), torch.zeros(1, dtype=torch.complex64))
    assert str(error.value) == (
        "portable::accumulate: no CPU kernel for (total: float32, x: complex64); "
        "there are kernels for (float32, float32), (float64, float64)"
    )
    sparse = torch.eye(2).to_sparse()
    with pytest.raises(
        RuntimeError, match=r"^legacy::scale_add: no kernel for SparseCPU; [^\n]*CPU$"
    ):
        ops.legacy.scale_add(sparse, sparse)
    with pytest.raises(RuntimeError, match="examples::add: no kernel for SparseCPU"):
        examples.add(sparse, sparse)


def test_a_kernel_for_another_dispatch_key(ops):
    assert torch.equal(ops.aten_ops.no_fake(torch.eye(2).to_sparse()), -torch.eye(2))


@pytest.mark.parametrize(
    ("how", "message"),
    [
        ("size", r"expected  float32 \[2, 3\] on cpu\n  got       float32 \[\] on cpu"),
        ("dtype", r"expected  float32 \[2, 3\] on cpu\n  got       float64 \[2, 3\] on cpu"),
    ],
)
@pytest.mark.parametrize("transposed", [False, True])
def test_results_are_held_to_schema_and_rule(ops, how, message, transposed):
    x = torch.zeros(3, 2).t() if transposed else torch.zeros(2, 3)
    with pytest.raises(RuntimeError, match=message):
        ops.aten_ops.misbehave(x, how)


@pytest.mark.parametrize("how", ["input", "view", "twice"])
def test_results_share_no_memory(ops, how):
    x = torch.zeros(2, 3)
    tensors = (x, *ops.aten_ops.misbehave(x, how))
    assert len({each.untyped_storage().data_ptr() for each in tensors}) == 3


def test_a_result_gets_the_strides_of_its_rule(ops):
    x = torch.randn(2, 3)
    _, second = ops.aten_ops.misbehave(x, "transposed")
    assert second.is_contiguous()
    assert torch.equal(second, x)


def test_shape_functions(ops):
    assert ops.portable.window_sums(torch.arange(7.0), 3, 2).tolist() == [3, 9, 15]


@pytest.mark.parametrize("device", ["cpu", "meta"])
def test_negative_numbers_in_a_shape_function(ops, device):
    x = torch.zeros(7, device=device)
    assert ops.portable.window_sums(x, 8, 2).shape == (0,)
    assert ops.portable.window_sums(x, -2, 4).shape == (3,)
    assert ops.portable.window_sums(x, 0, -7).shape == (0,)
    with pytest.raises(RuntimeError, match="out would have a negative size: windows = -2"):
        ops.portable.window_sums(x, 10)
    with pytest.raises(RuntimeError, match="divides 4 by zero"):
        ops.portable.window_sums(x, 3, 0)


def test_ops_without_tensor_arguments(ops):
    assert ops.portable.iota(3, start=5).tolist() == [5, 6, 7]
    assert ops.schemas.filled(2, 1.5).tolist() == [1.5, 1.5]
    assert ops.schemas.filled(2, 1.5, torch.device("meta")).is_meta


def test_threads_scratch_and_exceptions_in_workers(ops):
    x = torch.zeros(200_000)
    before = torch.get_num_threads()
    try:
        for threads in (1, 2):
            torch.set_num_threads(threads)
            assert ops.portable.ranges(x).unique().numel() == threads
        x[150_000] = -1
        with pytest.raises(RuntimeError, match=r"^portable::ranges: negative at 150000$"):
            ops.portable.ranges(x)
    finally:
        torch.set_num_threads(before)


def test_trimmed_results(ops):
    assert ops.aten_ops.positives(torch.tensor([1.0, -1, 2])).tolist() == [1, 2]
    with pytest.raises(RuntimeError, match="overcount: the kernel set count to 4, but out has 2 "):
        ops.portable.overcount(torch.zeros(2))


def test_ops_inside_a_torch_library_block_live_beside_its_own(ops):
    x = torch.ones(1)
    assert ops.legacy.by_hand(x) == ops.legacy.negate(x) == -1


def test_inference_mode(ops, examples):
    with torch.inference_mode():
        x = torch.zeros(2, 2)
        assert ops.aten_ops.bump(x) is x
        assert torch.equal(examples.attention(x, x, x), torch.ones(2, 2))
