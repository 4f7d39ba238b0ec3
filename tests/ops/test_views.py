import numpy as np
import pytest

import dataflow as df
from dataflow import ops
from dataflow.errors import PlanError
from dataflow.ops import decode
from tests.support.colors import noise_image

IMAGES = df.RandomData(5, {"image": ("uint8", (20, 30, 3)), "label": ("int64", ())})


def run(ds):
    return list(ds.loader(num_workers=0))


def test_each_name_is_a_list_of_batches():
    chains = {
        "big": [ops.RandomResizedCrop(12)],
        "small": [ops.Resize((4, 6)), ops.ToLayout("CHW")],
    }
    ds = IMAGES.map(ops.Views(chains, counts={"big": 2, "small": 3})).batch(4)
    first, last = run(ds)
    assert list(first) == list(ds.spec) == ["label", "big", "small"]
    assert [view.shape for view in first["big"]] == [(4, 12, 12, 3)] * 2
    assert [view.shape for view in last["small"]] == [(1, 3, 4, 6)] * 3
    assert (ds.spec["small"].shape, ds.spec["small"].item.shape) == ((3,), (None, 3, 4, 6))


def test_views_take_their_lists_in_turn_and_equal_the_ops_run_one_by_one():
    lists = [
        [ops.Resize((8, 8)), ops.RandomInvert(p=1), ops.FlipX(), ops.Normalize(0.5, 0.2)],
        [ops.CenterCrop(5), ops.RandomAutocontrast(p=1), ops.ConvertEltype("float32")],
    ]
    (plain,), (batch,) = run(IMAGES.batch(5)), run(IMAGES.map(ops.Views({"v": lists}, 4)).batch(5))
    for view, chain in zip(batch["v"], lists * 2, strict=True):
        for result, expected in zip(view, plain["image"], strict=True):
            for op in chain:
                expected = op(expected)
            np.testing.assert_array_equal(result, expected, strict=True)


def test_every_view_has_a_draw_of_its_own():
    chain = [ops.RandomResizedCrop(8)]
    rows = df.FromSequence([{"image": noise_image(60, 60)}] * 3)
    made = run(rows.map(ops.Views({"a": chain, "b": chain}, counts=3)))
    assert len({view.tobytes() for row in made for name in "ab" for view in row[name]}) == 18


def test_a_view_that_works_in_place_leaves_the_others_alone():
    views = ops.Views({"erased": [ops.RandomErasing(p=1)], "kept": [ops.NoOp()]})
    for plain, row in zip(run(IMAGES), run(IMAGES.map(views)), strict=True):
        np.testing.assert_array_equal(row["kept"][0], plain["image"])
        assert not np.array_equal(row["erased"][0], plain["image"])


def test_the_file_is_decoded_once(folder, monkeypatch):
    opened, original = [], decode.Decode.open

    def counting(self, value, *arguments):
        opened.append(value)
        return original(self, value, *arguments)

    monkeypatch.setattr(decode.Decode, "open", counting)
    ds = df.ImageFolder(folder).map(ops.Views({"v": [ops.RandomResizedCrop(8)]}, counts=5))
    assert len(run(ds)) == len(opened) == len(ds)


def test_later_ops_work_on_every_view():
    views, invert = ops.Views({"v": [ops.RandomCrop(4)]}, 2), ops.RandomInvert(p=1)
    (plain,) = run(IMAGES.map(views).batch(5))
    for ds in (
        IMAGES.map([views, invert]).batch(5),
        IMAGES.map(views).map(invert).batch(5),
        IMAGES.map(views).batch(5).map(invert),
    ):
        np.testing.assert_array_equal(run(ds)[0]["v"], 255 - np.array(plain["v"]))


def test_the_op_that_fails_in_a_view_is_named_with_the_file(folder):
    ds = df.ImageFolder(folder).map(ops.Views({"v": [ops.FlipX(), ops.RandomCrop(5000)]}))
    with pytest.raises(df.SampleError, match="RandomCrop failed") as caught:
        run(ds)
    assert caught.value.path


def test_a_name_that_is_taken_is_refused():
    with pytest.raises(PlanError, match="already a column 'label'"):
        IMAGES.map(ops.Views({"label": [ops.NoOp()]})).loader(num_workers=0)


@pytest.mark.parametrize(
    ("views", "counts"),
    [
        ({}, None),
        ([ops.NoOp()], None),
        ({"v": []}, None),
        ({"v": [ops.NoOp(), [ops.NoOp()]]}, None),
        ({"v": [ops.NoOp()]}, 0),
        ({"v": [ops.NoOp()]}, {"w": 1}),
        ({"v": [ops.NoOp()]}, [1, 2]),
        ({"v": [[ops.NoOp()], [ops.NoOp()]]}, 3),
    ],
)
def test_a_bad_argument_is_refused(views, counts):
    with pytest.raises(df.DataflowError):
        ops.Views(views, counts)


@pytest.mark.parametrize("counts", [(2, 8), (8, 2)])
@pytest.mark.parametrize("batched", [False, True])
def test_a_later_op_keeps_every_view_and_draws_for_each(counts, batched):
    views = ops.Views({"a": [ops.NoOp()], "b": [ops.NoOp()]}, counts)
    dataset = df.RandomData(1, {"image": ("uint8", (40, 40, 3))}).map(views)
    row = (dataset.batch(1) if batched else dataset).map(ops.RandomCrop(4))[0]
    assert (len(row["a"]), len(row["b"])) == counts
    assert len({view.tobytes() for view in row["a"] + row["b"]}) == 10


def test_later_ops_leave_the_targets_of_the_whole_image_alone():
    row = {"image": np.zeros((8, 8, 3), np.uint8), "points": [[[1, 2, 1]], [[3, 4, 1]]]}
    views = ops.Views({"v": [ops.RandomCrop(4)]}, 2)
    dataset = df.FromSequence([row]).roles(points="keypoints").map(views, columns="image")
    assert dataset.map(ops.FlipX())[0]["points"].tolist() == row["points"]
    with pytest.raises(df.SampleError, match="lies on none of the views"):
        dataset.map(ops.FlipX(), columns=["v", "points"])[0]


def test_called_alone_it_gives_the_views():
    image = np.arange(6, dtype=np.uint8).reshape(2, 3, 1)
    views = ops.Views({"a": [ops.FlipX()], "b": [ops.FlipY()]}, (1, 2))(image)
    assert {name: np.array(made).tolist() for name, made in views.items()} == {
        "a": [image[:, ::-1].tolist()],
        "b": [image[::-1].tolist()] * 2,
    }
    assert np.array_equal(ops.Views({"a": [ops.FlipX()]})(image), [image[:, ::-1]])
