"""The examples against plain PyTorch. The plain kernels serve float64; ../tuned has the rest."""

import itertools
import runpy

import pytest
import torch
import torch.nn.functional as F
from torch.autograd import gradcheck
from torch.testing import assert_close


def leaves(*shapes):
    random = torch.Generator().manual_seed(0)
    return [torch.randn(s, dtype=torch.float64, generator=random).requires_grad_() for s in shapes]


@pytest.mark.parametrize("dtype", [torch.float64, torch.bfloat16, torch.int32, torch.int64])
def test_addition(examples, dtype):
    x = torch.arange(-3, 4).to(dtype)
    assert_close(examples.add(x, x.flip(0) * 2), x + x.flip(0) * 2)
    assert_close(examples.add_constant(x), x + 10)
    assert_close(examples.add_constant(x, value=-2), x - 2)


@pytest.mark.parametrize("value", [0.5, 2.0**31, float("nan")])
def test_an_integer_tensor_refuses_what_it_cannot_add(examples, value):
    with pytest.raises(RuntimeError, match="needs a whole value"):
        examples.add_constant(torch.zeros(1, dtype=torch.int32), value)


def test_gradients(examples):
    assert gradcheck(examples.add, leaves((2, 3), (2, 3)))
    assert gradcheck(examples.add_constant, leaves((3,)))
    assert gradcheck(examples.matmul, leaves((2, 3, 4), (2, 4, 5)))
    assert gradcheck(examples.matmul_aten, leaves((3, 4), (4, 5)))


def test_both_grayscales_agree_on_every_colour(examples):
    colours = torch.arange(2**24, dtype=torch.int32).view(torch.uint8).view(4096, 4096, 4)[..., :3]
    assert torch.equal(examples.grayscale_aten(colours), examples.grayscale(colours))
    with pytest.raises(RuntimeError, match="image must be uint8"):
        examples.grayscale_aten(torch.zeros(2, 2, 3))


@pytest.mark.parametrize(("queries", "keys"), [(1, 1), (5, 9), (9, 5), (70, 70), (0, 3)])
@pytest.mark.parametrize(("causal", "scale"), [(False, None), (True, None), (True, -40.0)])
def test_attention_means_what_pytorchs_does(examples, queries, keys, causal, scale):
    inputs = leaves((2, queries, 6), (2, keys, 6), (2, keys, 3))
    ours = examples.attention(*inputs, causal, scale)
    scores = inputs[0] @ inputs[1].mT * (6**-0.5 if scale is None else scale)
    hidden = torch.ones(queries, keys, dtype=torch.bool).triu(1) & causal
    unfused = scores.masked_fill(hidden, -torch.inf).softmax(-1) @ inputs[2]
    assert_close(ours, unfused)
    assert_close(*(torch.autograd.grad(out.square().sum(), inputs) for out in (ours, unfused)))
    if scale is None:
        assert_close(ours, F.scaled_dot_product_attention(*inputs, is_causal=causal))


def sampled_roi_align(features, rois, height, width, scale, ratio):
    """ROIAlign through grid_sample, which shares no code with the kernel."""
    rows, columns = features.shape[2:]

    def axis(low, high, bins, size):
        extent = max(high - low, 1) / bins
        count = ratio if ratio > 0 else int(-(-extent // 1))
        at = low + (torch.arange(bins * count, dtype=features.dtype) + 0.5) * extent / count
        return (2 * at + 1) / size - 1, (at >= -1) & (at <= size), count

    pooled = []
    for image, *box in rois.tolist():
        left, top, right, bottom = (scale * value for value in box)
        ys, y_inside, y_count = axis(top, bottom, height, rows)
        xs, x_inside, x_count = axis(left, right, width, columns)
        grid = torch.stack(torch.meshgrid(xs, ys, indexing="xy"), -1)[None]
        samples = F.grid_sample(
            features[None, int(image)], grid, padding_mode="border", align_corners=False
        )
        pooled.append(F.avg_pool2d(samples * (y_inside[:, None] & x_inside), (y_count, x_count)))
    return torch.cat(pooled)


ROIS = torch.tensor(
    [
        [0, 1.3, 0.7, 9.1, 8.2],
        [1, -7.1, -6.3, 30.2, 25.9],  # Reaches beyond the image.
        [1, 4.2, 4.4, 4.3, 4.5],  # Smaller than a pixel.
        [0, 8.1, 7.3, 2.2, 1.9],  # Inside out.
        [0, 50.0, 50.0, 60.0, 60.0],  # Outside.
    ],
    dtype=torch.float64,
)


@pytest.mark.parametrize(("scale", "ratio"), list(itertools.product([1.0, 0.5], [-1, 0, 1, 3])))
def test_roi_align(examples, scale, ratio):
    (features,) = leaves((2, 3, 9, 11))
    ours, expected = (
        f(features, ROIS, 2, 3, scale, ratio) for f in (examples.roi_align, sampled_roi_align)
    )
    assert_close(ours, expected)
    assert_close(*(torch.autograd.grad(out.square().sum(), features) for out in (ours, expected)))


def test_roi_align_adds_atomically_across_threads(examples):
    (features,) = leaves((1, 1, 2, 2))
    rois = torch.tensor([[0, 0, 0, 1, 1.0]], dtype=torch.float64).expand(5000, 5)
    examples.roi_align(features, rois, 4, 4, 1.0, 2).sum().backward()
    assert_close(features.grad, torch.full_like(features, 5000 * 16 / 4))


def test_roi_align_passes_opcheck(examples):
    arguments = (*leaves((2, 3, 9, 11)), ROIS, 2, 3, 1.0, 2)
    assert set(torch.library.opcheck(examples.roi_align.default, arguments).values()) == {"SUCCESS"}


@pytest.mark.parametrize(
    ("box", "message"),
    [([i, 0, 0, 1, 1], "batch index") for i in (-1, 2, 0.5, float("nan"))]
    + [([0, 0, 0, x, 1], "not finite, or needs more") for x in (float("inf"), float("nan"), 1e30)],
)
def test_roi_align_reports_a_bad_box(examples, box, message):
    with pytest.raises(RuntimeError, match=f"examples::roi_align: a box .*{message}"):
        examples.roi_align(torch.zeros(2, 1, 4, 4), torch.tensor([box]).float(), 2, 2, 1.0, 0)


@pytest.mark.parametrize("count", [0, 1, 200])
def test_nms(examples, count):
    corners, scores = (leaf.detach() for leaf in leaves((count, 2), (count,)))
    boxes = torch.cat([corners, corners + 1], 1)
    shared = (1 - (corners[:, None] - corners).abs()).clamp_min(0).prod(-1)
    overlaps = shared / (2 - shared) > 0.3
    kept = []
    for box in scores.argsort(descending=True).tolist():
        if not overlaps[box, kept].any():
            kept.append(box)
    assert examples.nms(boxes, scores, 0.3).tolist() == kept


def test_a_wave_step(examples, source_dir, monkeypatch):
    monkeypatch.syspath_prepend(source_dir / "examples")
    plain_step = runpy.run_path(source_dir / "examples/wave/main.py")["plain_step"]
    sizes = [(2, 3, 41), (2, 3, 41), (3, 41)]
    inputs = [torch.randn(each, dtype=torch.float64, requires_grad=True) for each in sizes]
    torch.testing.assert_close(examples.wave_step(*inputs), plain_step(*inputs))
    assert torch.autograd.gradcheck(examples.wave_step, inputs, fast_mode=True)
