"""The ops of canvas.py, random_warp.py and detection.py, with torchvision as the oracle."""

import numpy as np
import pytest
import torch
from PIL import Image
from torchvision import tv_tensors
from torchvision.transforms import v2
from torchvision.transforms.functional import _get_perspective_coeffs

import dataflow as df
from dataflow import ops
from dataflow.core.rng import Rng
from tests.support.annotated import after, annotated, painted
from tests.support.chains import assert_equal, distance, rows
from tests.support.pipelines import picture

BOXES = [[10, 8, 30, 28], [25, 20, 50, 40]]
BILINEAR = v2.InterpolationMode.BILINEAR
SIZE = ops.Size(48, 64)


def their_boxes(boxes=BOXES):
    return tv_tensors.BoundingBoxes(np.float32(boxes), format="XYXY", canvas_size=SIZE)


@pytest.mark.parametrize(
    "name, arguments",
    [
        ("RandomRotation", ((25, 25), BILINEAR, False, None, (1, 2, 3))),
        ("RandomRotation", ((25, 25), BILINEAR, False, (30, 20))),
        ("RandomAffine", ((-15, -15), None, (0.9, 0.9), (8, 8, -5, -5), BILINEAR)),
        ("RandomResize", (31, 32)),
        ("RandomShortestSize", ([80], 100)),
        ("ScaleJitter", ((90, 40), (1.31, 1.31))),
    ],
)
def test_pixels_and_boxes_are_torchvisions(name, arguments):
    image = picture(0, *SIZE)
    row = after({"image": np.asarray(image), "boxes": BOXES}, getattr(ops, name)(*arguments))
    pixels, boxes = getattr(v2, name)(*arguments)(image, their_boxes())
    assert distance(row["image"], pixels) <= 1
    assert distance(row["boxes"], boxes) < 0.01


@pytest.mark.parametrize("interpolation", ["bilinear", "bicubic"])
def test_drawn_warps_are_torchvisions(interpolation):
    image, mode = picture(1, *SIZE), v2.InterpolationMode(interpolation)
    sample = {"image": np.asarray(image), "boxes": BOXES}
    corners = [(3, 5), (55, 2), (60, 44), (9, 38)]
    coefficients = _get_perspective_coeffs([[0, 0], [63, 0], [63, 47], [0, 47]], corners)

    class Fixed(ops.RandomPerspective):
        def draw(self, rng, size, whole=False):
            return corners

    class Shifted(ops.RandomAffine):
        def draw(self, rng, size):
            return 12, (4, -3), 1.1, (0, 0)

    for op, warp, arguments in [
        (Fixed(), v2.functional.perspective, (None, None, mode, 0, coefficients)),
        (Shifted(0), v2.functional.affine, (12, [4, -3], 1.1, [0, 0], mode)),
    ]:
        row = after(sample, type(op)(**{**vars(op), "interpolation": interpolation}))
        assert distance(row["image"], warp(image, *arguments)) <= 1
        assert distance(row["boxes"], warp(their_boxes(), *arguments)) < 0.01
    turned = ops.RandomRotation((33, 33), mode, True, (9, 20))(np.asarray(image))
    assert distance(turned, v2.functional.rotate(image, 33, mode, True, [9, 20])) <= 1


def assert_alike(ours, theirs):
    """Two-sample Kolmogorov-Smirnov on each column, at a level of about 1 in 10,000."""
    for one, other in zip(np.sort(ours, axis=0).T, np.sort(theirs, axis=0).T, strict=True):
        both = np.concatenate([one, other])
        gaps = np.searchsorted(one, both, "right") - np.searchsorted(other, both, "right")
        assert np.abs(gaps).max() / len(one) < 2.2 * np.sqrt(2 / len(one))


@pytest.mark.parametrize(
    "name, arguments",
    [
        ("RandomRotation", (40,)),
        ("RandomAffine", (20, (0.1, 0.3), (0.5, 1.2), (-5, 20, 0, 10))),
        ("RandomPerspective", ()),
        ("RandomResize", (20, 24)),
        ("RandomShortestSize", ([20, 40, 90], 100)),
        ("ScaleJitter", ((50, 70),)),
        ("RandomZoomOut", ()),
        ("RandomIoUCrop", ()),
    ],
)
def test_draws_are_distributed_as_torchvisions(name, arguments):
    count, box, image = 400, [[20, 14, 44, 34]], np.zeros((*SIZE, 1), np.uint8)
    dataset = annotated(*[{"image": image, "boxes": box}] * count)
    ours = rows(dataset.map(getattr(ops, name)(*arguments)))
    transform, blank = getattr(v2, name)(*arguments), Image.new("L", SIZE[::-1])
    torch.manual_seed(0)
    theirs = [transform(blank, their_boxes(box)) for _ in range(count)]
    assert_alike(
        np.round([[*row["image"].shape[:2], *row["boxes"][0].tolist()] for row in ours], 2),
        np.round([[out.height, out.width, *boxes[0].tolist()] for out, boxes in theirs], 2),
    )


def test_a_perspective_with_targets_never_folds():
    op = ops.RandomPerspective(1, 1)
    for row in rows(annotated(*[painted([[0, 0, 64, 48]])] * 60).map(op)):
        ys, xs = np.nonzero(row["mask"] == 3)
        left, top, right, bottom = row["boxes"][0]
        assert ((xs + 1 >= left) & (xs <= right) & (ys + 1 >= top) & (ys <= bottom)).all()
    assert op.draw(Rng(0), ops.Size(1, 1)) is None


def test_letterbox_and_pad_to_size():
    image = picture(2, *SIZE)
    row = after({"image": np.asarray(image), "boxes": BOXES}, ops.Letterbox(32))
    assert distance(row["image"][4:28], image.resize((32, 24), Image.Resampling.BILINEAR)) <= 1
    assert (row["image"][:4] == 114).all() and (row["image"][28:] == 114).all()
    assert row["boxes"][0].tolist() == [5, 8, 15, 18]
    wanted = np.pad(image, ((0, 22), (0, 6), (0, 0)))
    assert_equal(ops.Letterbox(70, 0, center=False, scale_up=False)(np.asarray(image)), wanted)
    assert_equal(ops.PadToSize((70, 9))(np.asarray(image)), wanted[:, :64])


def test_an_iou_crop_keeps_the_boxes_whose_centres_it_holds():
    sample = painted([[0, 0, 30, 30], [20, 10, 60, 44], [40, 30, 64, 48]])
    found = rows(annotated(*[sample] * 40, painted([])).map(ops.RandomIoUCrop()))
    assert {len(row["labels"]) for row in found} == {0, 1, 2, 3}
    assert all(row["points"][..., 2].all() for row in found)
    assert after(sample, ops.RandomIoUCrop(0.3, 0.3, sampler_options=[0.99]))["mask"].shape == SIZE


def test_sanitizing_clamping_and_converting_are_torchvisions():
    boxes = [[1, 1, 9, 9], [5, 5, 5.5, 20], [9, 9, 3, 3], [-2, 1, 5, 5], [50, 40, 70, 44]]
    sample = {"image": np.zeros((*SIZE, 3), np.uint8), "boxes": boxes, "labels": list(range(5))}
    _, valid = v2.functional.sanitize_bounding_boxes(their_boxes(boxes))
    kept = after(sample, ops.SanitizeBoundingBoxes())["labels"]
    assert kept.tolist() == np.flatnonzero(valid).tolist() == [0]
    chain = [ops.ConvertBoundingBoxFormat("CXCYWH"), ops.ClampBoundingBoxes()]
    row = after({"image": sample["image"], "boxes": boxes[3:]}, chain)
    wanted = v2.ConvertBoundingBoxFormat("CXCYWH")(v2.ClampBoundingBoxes()(their_boxes(boxes[3:])))
    assert distance(row["boxes"], wanted) == 0
    with pytest.raises(df.DataflowError, match="role 'boxes'"):
        ops.SanitizeBoundingBoxes()(sample["image"])


def test_convert_mask_keeps_the_numbers_or_refuses():
    sample = painted(BOXES)
    assert_equal(after(sample, ops.ConvertMask())["mask"], sample["mask"].astype(np.int64))
    with pytest.raises(df.SampleError, match="cannot hold the mask's value 300"):
        after(sample | {"mask": sample["mask"] * np.int32(100)}, ops.ConvertMask("uint8"))
