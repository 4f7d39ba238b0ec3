import numpy as np
import pytest

import dataflow as df
from dataflow import ops
from tests.support.annotated import after, annotated, painted
from tests.support.chains import rows

TWO = painted([[2, 2, 10, 10], [30, 30, 40, 40]])
CROP = ops.Crop(20, 20, 25, 25)


def test_a_column_that_may_belong_to_the_boxes_must_be_declared():
    sample = TWO | {"score": [0.5, 0.25], "label": 7, "path": "ab"}
    with pytest.raises(df.SampleError, match=r"(?s)entries of 'score'.*per_box of boxes"):
        after(sample, CROP)
    assert after(sample, CROP, score="per_box")["score"].tolist() == [0.25]
    row = after(sample, CROP, score="per_image")
    assert (row["score"], row["label"], row["path"]) == ([0.5, 0.25], 7, "ab")


def test_links_survive_rename_and_map_samples():
    dataset = (
        annotated(TWO | {"score": [5, 6]}, score="per_box")
        .rename(boxes="b", labels="y", score="s")
        .map_samples(lambda row: {**row, "area": [64, 100]})
    )
    (row,) = rows(dataset.map(CROP))
    assert [list(row[name]) for name in ("y", "s", "area")] == [[1], [6], [100]]
    assert row["b"].tolist() == [[10, 10, 20, 20]] and len(row["masks"]) == 1


def test_each_column_of_boxes_has_its_own_companions():
    sample = {"image": TWO["image"], "boxes": TWO["boxes"], "labels": [0, 1]}
    sample |= {"faces": TWO["boxes"][::-1], "age": [30, 40]}
    row = after(sample, CROP, faces="boxes", age="per_box of faces", labels="per_box of boxes")
    assert (row["labels"].tolist(), row["age"].tolist()) == ([1], [30])
    with pytest.raises(df.DataflowError, match="name one of several"):
        after(sample, CROP, faces="boxes", age="per_box")


def test_boxes_batch_as_lists_even_where_shapes_agree():
    arrays = {name: np.array([value] * 2) for name, value in TWO.items()}
    roles = {"boxes": "boxes", "masks": "instances", "points": "keypoints", "mask": "mask"}
    known = df.FromArrays(**arrays, label=np.arange(2)).roles(roles)
    for dataset in known, annotated(*[TWO | {"label": 1}] * 2):
        (batch,) = rows(dataset.map(ops.FlipX()).batch(2))
        listed = {name for name, value in batch.items() if isinstance(value, list)}
        assert listed == {"boxes", "labels", "masks", "points"}
    assert known.batch(2).spec["labels"].kind == "list"


def test_padding_a_batch_uses_the_masks_fill():
    (batch,) = rows(annotated(TWO, painted([], 20, 20), mask="mask:9").batch(2, pad=0))
    assert batch["mask"][1, 20:].min() == 9 == batch["mask"][1].max()


@pytest.mark.parametrize(
    "role", ["box", "boxes:yxyx", "mask:x", "keypoints:1-1", "size:2", "mask of boxes", 3]
)
def test_a_wrong_role_is_refused_at_once(role):
    with pytest.raises(df.DataflowError, match="the role of 'mask'"):
        df.FromSequence([TWO]).roles(mask=role)
