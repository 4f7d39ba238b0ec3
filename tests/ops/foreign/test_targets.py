"""Masks and other targets under transforms that run as they are."""

from dataclasses import dataclass

import albumentations as A
import numpy as np
import pytest
import torch
from torchvision import transforms as v1
from torchvision import tv_tensors
from torchvision.transforms import v2

import dataflow as df
from dataflow import ops
from dataflow.core.spec import Spec
from dataflow.ops.foreign.wrapped import WrappedTransform


@dataclass(frozen=True)
class Labelled(ops.Op):
    """Adds a column that equals the image's first channel."""

    column: str
    role: str = "mask"

    def _infer_row(self, op_input):
        return op_input.spec.updated(
            {self.column: Spec.array("uint8", (None, None), role=self.role)}
        )

    def _bind(self, op_input):
        return lambda sample: sample.values.update({self.column: sample.values["image"][..., 0]})


def rows(*steps):
    image = np.random.default_rng(0).integers(0, 20, (24, 32, 3), np.uint8)
    return df.FromSequence([image] * 4).map(steps)


@pytest.mark.parametrize("batched", [False, True])
@pytest.mark.parametrize(
    "transform",
    [
        v2.Compose([v2.ToImage(), v2.RandomRotation((10, 80))]),
        v2.ElasticTransform(200, interpolation=v1.InterpolationMode.NEAREST),
        A.Compose([A.RandomCrop(8, 8), A.HorizontalFlip()]),
    ],
)
def test_masks_move_with_the_image(transform, batched):
    before = rows(Labelled("mask"), Labelled("other"))
    dataset = before.batch(4).map(transform) if batched else before.map(transform).batch(4)
    assert isinstance(transform, A.Compose) or "as it is" in dataset.explain()
    batch = dataset[0]
    red = batch["image"].take(0, axis=batch["image"].shape.index(3))
    assert np.array_equal(batch["mask"], red) and np.array_equal(batch["other"], red)
    assert len({mask.tobytes() for mask in red}) == 4


def test_a_colour_transform_leaves_targets_alone():
    before = rows(Labelled("mask"))
    after = before.map([v1.PILToTensor(), v1.RandomEqualize(1)])
    assert isinstance(after.node.ops[0], WrappedTransform)
    assert np.array_equal(after[0]["mask"], before[0]["mask"]) and after[0]["image"].max() > 20


@pytest.mark.parametrize(
    ("transform", "role"),
    [
        (v1.ElasticTransform(), "mask"),
        (v2.ElasticTransform(), "boxes"),
        (type("MyElasticTransform", (v2.ElasticTransform,), {})(), "boxes"),
        (A.Compose([A.CLAHE(), A.ElasticTransform()]), "keypoints"),
    ],
)
def test_a_transform_that_would_leave_a_target_behind_is_refused(transform, role):
    with pytest.raises(df.DataflowError, match=f"ElasticTransform would move .* {role} 'target'"):
        rows(Labelled("target", role)).map(transform).loader()


def test_a_detection_recipe_on_tensors_is_translated():
    row = {"image": np.zeros((24, 32, 3), np.uint8), "boxes": np.float32([[2, 3, 12, 9], [0] * 4])}
    boxed = df.FromSequence([row]).roles(boxes="boxes:xyxy")
    steps = [
        v2.ToImage(),
        v2.RandomZoomOut({tv_tensors.Image: (123, 117, 104), "others": 0}, (2, 2), p=1),
        v2.ClampBoundingBoxes(),
        v2.SanitizeBoundingBoxes(),
        v2.ConvertBoundingBoxFormat("XYWH"),
        v2.ToDtype(torch.float32, scale=True),
    ]
    done = boxed.map(v2.Compose(steps))[0]
    rows_of, columns_of = np.nonzero(done["image"][0] == 0)
    assert done["image"].shape == (3, 48, 64) and len(rows_of) == 24 * 32
    assert done["boxes"].tolist() == [[columns_of[0] + 2, rows_of[0] + 3, 10, 6]]
    with pytest.raises(df.DataflowError, match="ConvertBoundingBoxFormat would run as it is"):
        boxed.map(v2.Compose([lambda image: image, steps[-2]])).loader()
