"""Runs the segmentation and detection recipes of configs/ on generated data."""

import json
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import dataflow as df
from tests.support.annotated import painted
from tests.support.pipelines import assert_same, epochs, picture

CONFIGS = Path(__file__).parents[2] / "configs"
BOXES = [[2, 2, 20, 12], [15, 15, 40, 30], [30, 35, 44, 46]]


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    root = tmp_path_factory.mktemp("data")
    for split in ("train", "val"):
        folders = [root / name for name in (f"images/{split}", f"masks/{split}", f"{split}2017")]
        for folder in [*folders, root / "annotations"]:
            folder.mkdir(parents=True, exist_ok=True)
        content = {"images": [], "annotations": [], "categories": [{"id": 1, "name": "thing"}]}
        for index in range(4):
            height, width = (48, 64) if index % 2 else (60, 50)
            for folder in folders[::2]:
                picture(index, height, width).save(folder / f"{index}.jpg")
            Image.fromarray(painted(BOXES, height, width)["mask"]).save(folders[1] / f"{index}.png")
            size = {"height": height, "width": width}
            content["images"].append({"id": index, "file_name": f"{index}.jpg", **size})
            for left, top, right, bottom in BOXES[:index]:
                shape = {
                    "bbox": [left, top, right - left, bottom - top],
                    "segmentation": [[left, top, right, top, right, bottom, left, bottom]],
                }
                number = len(content["annotations"])
                content["annotations"].append(
                    {"id": number, "image_id": index, "category_id": 1, **shape}
                )
        (root / f"annotations/instances_{split}2017.json").write_text(json.dumps(content))
    return root


def same_however_run(dataset, load, processes):
    """Starting processes takes most of the time, so one recipe of each kind does it."""
    executor = "process" if processes else "thread"
    batches = epochs(dataset, num_workers=0)
    assert_same(batches, epochs(load(dataset.to_yaml()), num_workers=0, optimize=False))
    assert_same(batches, epochs(dataset, num_workers=2, executor=executor))
    assert dataset.preview(2, 32).width > 64
    return batches


@pytest.mark.parametrize("name, side", [("train", (480, 480)), ("eval", (624, 693))])
def test_segmentation(name, side, data, load):
    dataset = df.from_yaml(CONFIGS / f"segmentation-{name}.yaml", data=data, batch=2)
    for batch in same_however_run(dataset, load, name == "train"):
        image, mask = batch["image"], batch["mask"]
        assert (image.dtype, image.shape) == (np.float32, (2, 3, *side))
        assert (mask.dtype, mask.shape) == (np.int64, (2, *side))
        assert {0, 3} <= set(np.unique(mask)) <= {0, 3, 255}


@pytest.mark.parametrize("name", ["rcnn", "multiscale", "lsj", "ssd", "eval"])
def test_detection(name, data, load):
    dataset = df.from_yaml(CONFIGS / f"detection-{name}.yaml", data=data, batch=2, masks=True)
    found = 0
    for batch in same_however_run(dataset, load, name == "multiscale"):
        columns = (batch[key] for key in ("image", "boxes", "labels", "masks"))
        for image, boxes, labels, masks in zip(*columns, strict=True):
            assert image.dtype == np.float32 and 0 <= image.min() < image.max() <= 1
            assert masks.shape == (len(boxes), *image.shape[1:]) and len(labels) == len(boxes)
            assert (boxes[:, 2:] - boxes[:, :2] >= 1).all()
            assert name != "lsj" or image.shape == (3, 1024, 1024)
            for (left, top, right, bottom), mask in zip(boxes.astype(int), masks, strict=True):
                assert mask[top : bottom + 1, left : right + 1].sum() == mask.sum() > 0
            found += len(boxes)
    assert found
