"""The image, the mask, boxes and keypoints go to the same place, far closer than a pixel.

Each pixel of the mask holds its own number and has a keypoint at its centre, and each pixel of the
image holds its own position. So the results say where everything came from.
"""

import numpy as np
import pytest

from dataflow import ops
from tests.support.annotated import annotated, extent, painted
from tests.support.chains import assert_equal, rows

HEIGHT, WIDTH = 30, 41
CENTRES = np.stack(np.meshgrid(np.arange(WIDTH), np.arange(HEIGHT)), -1) + np.float32(0.5)
BOX = [12, 9, 28, 21]
CORNERS = [[x, y] for x in BOX[::2] for y in BOX[1::2]]
NUMBERED = {
    "image": np.dstack([CENTRES, np.ones((HEIGHT, WIDTH))]).astype(np.float32),
    "mask": np.arange(HEIGHT * WIDTH, dtype=np.int32).reshape(HEIGHT, WIDTH),
    "points": CENTRES.reshape(-1, 2),
    "corners": CORNERS,
    "boxes": [BOX],
}
# None shrinks by more than a little, since antialiasing would blur the positions.
MOVES = [
    ops.Resize((47, 59)),
    ops.RandomResizedCrop(53, (0.6, 1)),
    ops.Letterbox(57, 0),
    ops.RandomRotation(180, "bilinear"),
    ops.RandomRotation(180, "bilinear", expand=True),
    ops.RandomRotation(60, "bilinear", expand=True, center=(15, 12)),
    ops.RandomAffine(30, (0.1, 0.1), (1, 1.3), (-10, 10, -10, 10), "bilinear"),
    ops.RandomPerspective(0.2, 1),
    ops.ShearX((-20, 20)),
    ops.Either(ops.Rotate90(), ops.FlipY(), ops.Pad((1, 2, 3, 4))),
]
POLICIES = [
    ops.RandAugment(1, 20),
    ops.TrivialAugmentWide(),
    ops.AutoAugment("svhn"),
    ops.TimmRandAugment(1, p=1),
]


def numbered(op, count, batched):
    dataset = annotated(*[NUMBERED] * count, mask="mask:-1", corners="keypoints")
    if not batched:
        return rows(dataset.map(op))
    (batch,) = rows(dataset.batch(count, lists=["image", "mask"]).map(op))
    return [dict(zip(batch, row, strict=True)) for row in zip(*batch.values(), strict=True)]


def origins(row):
    """Where each pixel of the result was read, by the keypoints' account."""
    before = np.c_[NUMBERED["points"], np.ones(HEIGHT * WIDTH)]
    after = np.c_[row["points"][:, :2], np.ones(HEIGHT * WIDTH)]
    equations = [np.c_[after, 0 * after, -before[:, :1] * after[:, :2]]]
    equations.append(np.c_[0 * after, after, -before[:, 1:2] * after[:, :2]])
    fitted = np.linalg.lstsq(np.concatenate(equations), before[:, :2].T.ravel(), rcond=None)[0]
    ys, xs = np.indices(row["mask"].shape) + 0.5
    read = np.dstack([xs, ys, np.ones_like(xs)]) @ np.append(fitted, 1).reshape(3, 3).T
    return read[..., :2] / read[..., 2:]


def inner_pixels_after_checking_targets(row):
    read = origins(row)
    inner = ((read > 2) & (read < (WIDTH - 2, HEIGHT - 2))).all(-1)
    assert (row["mask"][inner] >= 0).all()
    offsets = NUMBERED["points"][row["mask"][inner]] - read[inner]
    assert np.abs(offsets).max(initial=0) <= 0.501
    assert (
        row["mask"][((read < -0.01) | (read > (WIDTH + 0.01, HEIGHT + 0.01))).any(-1)] == -1
    ).all()
    corners, limits = row["corners"][:, :2], row["mask"].shape[::-1]
    for box in row["boxes"]:
        hull = [*corners.min(0).clip(0, limits), *corners.max(0).clip(0, limits)]
        np.testing.assert_allclose(box, hull, atol=1e-3)
    return inner, read


@pytest.mark.parametrize("batched", [False, True])
@pytest.mark.parametrize("op", MOVES, ids=lambda op: op.name)
def test_one_move_takes_everything_to_one_place(op, batched):
    for row in numbered(op, 4, batched):
        inner, read = inner_pixels_after_checking_targets(row)
        inner[[0, -1]] = inner[:, [0, -1]] = False  # A resize repeats the edge of its crop.
        assert inner.sum() > 300 and len(row["boxes"]) == 1
        assert np.abs(row["image"][inner][:, :2] - read[inner]).max() < 0.05


@pytest.mark.parametrize("batched", [False, True])
@pytest.mark.parametrize("op", POLICIES, ids=lambda op: op.name)
def test_a_policy_takes_the_targets_to_one_place(op, batched):
    moved = 0
    for row in numbered(op, 24, batched):
        inner_pixels_after_checking_targets(row)
        moved += not np.array_equal(row["mask"], NUMBERED["mask"])
    assert moved > 3


@pytest.mark.parametrize("policy", [ops.TrivialAugmentWide(), ops.RandAugment(1, 30)], ids=str)
def test_a_policy_keeps_boxes_on_their_objects_and_drops_labels_with_them(policy):
    sample = painted([[2, 2, 14, 12], [24, 18, 44, 34]])
    dropped = 0
    for row in rows(annotated(*[sample] * 60).map(policy)):
        dropped += len(row["boxes"]) < 2
        assert_equal(row["masks"].any(axis=0), row["mask"] == 3)
        columns = (row[name] for name in ("boxes", "labels", "masks"))
        for box, label, mask in zip(*columns, strict=True):
            assert mask.sum() < 1.2 * sample["masks"][label].sum()
            assert not mask.any() or ((extent(mask) - box) * (1, 1, -1, -1)).min() >= -0.501
    assert dropped
