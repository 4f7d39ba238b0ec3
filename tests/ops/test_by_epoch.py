import pickle

import numpy as np
import pytest
import torchvision.transforms as T

import dataflow as df
from dataflow import ops
from dataflow.torch import Loader, TorchDataset
from tests.support.pipelines import EXECUTORS, executor_id

TAIL = [ops.RandomHorizontalFlip(), ops.Normalize(0.5, 0.25), ops.ToLayout("CHW")]
GROW = ops.ByEpoch({0: [ops.RandomResizedCrop(8)], 2: [ops.RandomResizedCrop(24)]})
X = df.FromArrays(x=np.arange(6))


def epoch_of(dataset, epoch, **options):
    with dataset.loader(**{"num_workers": 0, **options}) as loader:
        loader.set_epoch(epoch)
        return list(loader)


def assert_same(found, expected):
    assert len(found) == len(expected) > 0
    for one, other in zip(found, expected, strict=True):
        assert one.keys() == other.keys()
        for name in one:
            np.testing.assert_array_equal(one[name], other[name], strict=True)


@pytest.mark.parametrize("options", [*EXECUTORS, {"optimize": False}], ids=executor_id)
def test_each_epoch_has_the_bytes_of_its_own_list(folder, options):
    images = df.ImageFolder(folder).shuffle()
    with images.map([GROW, *TAIL]).batch(4).loader(**{"num_workers": 0, **options}) as loader:
        for epoch, size in enumerate([8, 8, 24, 24]):
            plain = images.map([ops.RandomResizedCrop(size), *TAIL]).batch(4)
            assert_same(list(loader), epoch_of(plain, epoch))
        assert loader.stats()["worker_restarts"] == 0


def test_each_list_fuses_with_the_maps_around_it(folder):
    dataset = df.ImageFolder(folder).map(ops.Decode()).map(GROW).map(TAIL)
    run = dataset.explain().partition("Tree as run")[2]
    assert run.count("Fused(RandomCropDecodeResize(") == run.count("ToLayout") == 2


@pytest.mark.parametrize("optimize", [True, False])
def test_lists_that_draw_unequally_move_no_later_draw(folder, optimize):
    flips = ops.ByEpoch({1: [ops.RandomVerticalFlip(0), ops.RandomVerticalFlip(0)], 2: []})
    resize = ops.ByEpoch({0: ops.Resize((20, 20)), 3: ops.Resize((30, 30))})
    dataset = df.ImageFolder(folder).map([resize, ops.Compose([flips]), ops.RandomCrop(8)])
    for epoch, size in enumerate([20, 20, 20, 30]):
        plain = [ops.Resize((size, size)), *flips.schedule[1], ops.RandomCrop(8)]
        expected = epoch_of(df.ImageFolder(folder).map(plain), epoch)
        assert_same(epoch_of(dataset, epoch, optimize=optimize), expected)


def test_mixup_ends(folder):
    batches = df.ImageFolder(folder).map(ops.Resize((8, 8))).batch(4)
    mixup = ops.MixUp(num_classes=3)
    dataset = batches.map(ops.ByEpoch({0: [mixup], 1: []}))
    assert_same(epoch_of(dataset, 0), epoch_of(batches.map(mixup), 0))
    assert_same(epoch_of(dataset, 1), epoch_of(batches, 1))


def test_it_runs_inside_other_ops(folder):
    views = ops.Views({"crops": [ops.RandomApply([GROW], 1)]})
    assert epoch_of(df.ImageFolder(folder).map(views), 2)[0]["crops"][0].shape == (24, 24, 3)


def test_lists_of_torchvisions_transforms_are_translated_whole(folder):
    def recipe(size):
        return [T.Resize((size, size)), T.ToTensor()]

    normalize = T.Normalize([0.1, 0.2, 0.3], [0.5] * 3)
    dataset = df.ImageFolder(folder).map([ops.ByEpoch({0: recipe(8), 1: recipe(16)}), normalize])
    assert_same(
        epoch_of(dataset, 1), epoch_of(df.ImageFolder(folder).map([*recipe(16), normalize]), 1)
    )


def test_a_translated_warp_is_not_merged_with_its_new_neighbour(folder):
    dataset = df.ImageFolder(folder).map([ops.ByEpoch({0: [T.Resize(20)]}), ops.Resize(9)])
    assert "inexact" not in dataset.explain()


def test_a_resume_on_other_ranks_and_a_device_get_the_states_epoch(folder):
    dataset = df.ImageFolder(folder).shuffle().map([GROW, *TAIL]).batch(2)
    first = dataset.loader(num_workers=0)
    first.set_epoch(2, start_batch=2)
    second = Loader(pickle.loads(pickle.dumps(dataset)), "image", "cpu", rank=1, world_size=2)
    second.load_state_dict(first.state_dict())
    rest = np.concatenate([batch["image"] for batch in first])
    with second:
        np.testing.assert_array_equal(np.concatenate(list(second)), rest[1::2])


def test_an_error_names_the_op_in_the_list(folder):
    with pytest.raises(df.SampleError, match="RandomCrop"):
        epoch_of(df.ImageFolder(folder).map(ops.ByEpoch({1: ops.RandomCrop(999)})), 1)


def test_functions_get_the_epoch():
    def collate(rows, *, epoch):
        return {"x": np.array([row["x"] for row in rows]), "epoch": epoch}

    rows = X.map(lambda x, epoch: x + 10 * epoch, "x").map_samples(
        lambda r, epoch: {"x": r["x"] + epoch}
    )
    dataset = rows.filter(lambda x, epoch: x % 2 == epoch % 2, "x").batch(6, collate=collate)
    found = [(b["x"].tolist(), b["epoch"]) for epoch in (0, 1) for b in epoch_of(dataset, epoch)]
    assert found == [([0, 2, 4], 0), ([11, 13, 15], 1)]


def test_a_filter_on_a_column_that_changes_is_asked_in_each_epoch():
    rows = X.map(lambda x, epoch: x + epoch, "x").filter(lambda x: x < 4, "x")
    assert [len(epoch_of(rows, epoch)) for epoch in (0, 3)] == [4, 1]


def test_a_default_or_a_column_keeps_the_parameter():
    assert epoch_of(X.map(lambda x, epoch=7: epoch, "x").cache(), 1)[0]["x"] == 7
    rows = df.FromArrays(x=np.arange(2), epoch=np.array([8, 9]))
    both = rows.map(lambda x, epoch: (epoch, x), ("x", "epoch")).cache()
    assert [row["x"] for row in epoch_of(both, 1)] == [8, 9]
    assert len(rows.filter(lambda epoch: epoch == 8, "epoch")) == 1


@pytest.mark.parametrize(
    "use, message",
    [
        (lambda rows: rows.cache().loader(), "put .cache.. before"),
        (lambda rows: rows.sample("x").loader(), "may change it with the epoch"),
        (lambda rows: len(rows.split([0.5, 0.5], stratify="x")[0]), "may change it"),
        (TorchDataset, "has no epochs"),
    ],
)
@pytest.mark.parametrize("op", [lambda x, epoch: x, ops.ByEpoch({1: lambda x: x})])
def test_what_would_stay_at_the_first_epoch_is_refused(use, message, op):
    with pytest.raises(df.DataflowError, match=message):
        use(X.map(op, "x"))


def test_alone_it_says_that_it_has_no_epoch():
    with pytest.raises(ops.OpError, match="needs the epoch"):
        GROW(np.zeros((9, 9, 3), np.uint8))


@pytest.mark.parametrize("schedule", [{}, [ops.FlipX()], {-1: []}, {1.5: []}, {0: [3]}])
def test_a_wrong_schedule_is_refused(schedule):
    with pytest.raises(df.DataflowError):
        ops.ByEpoch(schedule)


def test_a_list_is_translated_for_what_stands_before_it(folder):
    shrink, images = T.RandomAffine(0, scale=(0.5, 0.5), fill=1), df.ImageFolder(folder)
    scheduled = images.map([T.ToTensor(), ops.ByEpoch({0: [shrink]})])
    assert_same(epoch_of(scheduled, 0), epoch_of(images.map([T.ToTensor(), shrink]), 0))
