"""split, sample, and filters on columns."""

import random
import tracemalloc
from collections import Counter

import numpy as np
import pytest

import dataflow as df
from dataflow import ops
from dataflow.errors import PlanError
from tests.plan.steps.test_order import order, span
from tests.support.pipelines import write_folder

BEFORE = {
    "shuffle": lambda rows: rows.shuffle(),
    "map": lambda rows: rows.shuffle().map(lambda label: label, "label").shuffle(),
    "repeat": lambda rows: rows.shuffle().repeat(2).repeat_samples(2),
    "concat": lambda rows: rows.take(20).shuffle().concat(rows.skip(20).shuffle()),
    "filter": lambda rows: rows.shuffle().filter(lambda x: True, "x"),
}


@pytest.mark.parametrize("stratify", [None, "label"])
@pytest.mark.parametrize("before", BEFORE.values(), ids=BEFORE)
def test_splits_are_the_same_whatever_orders_the_rows(before, stratify):
    def parts(rows, seed=0):
        return rows.split([0.5, 0.3, 0.2], seed, stratify)

    expected = [order(part) for part in parts(span(0, 50))]
    assert list(map(len, expected)) == [25, 15, 10]
    assert sorted(x for part in expected for x in part) == list(range(50))
    assert expected != [order(part) for part in parts(span(0, 50), seed=1)]
    for part, rows in zip(parts(before(span(0, 50))), expected, strict=True):
        orders = [order(part), order(part, epoch=1), order(part, seed=1)]
        assert all(set(one) == set(rows) for one in orders)
        assert len(set(map(tuple, orders))) == 3


def test_a_split_of_a_split_stays_inside_it():
    train = span(0, 50).shuffle().split({"train": 0.8, "val": 0.2})["train"]
    one, other = train.split([0.5, 0.5])
    assert sorted(order(one, epoch=1) + order(other, seed=2)) == sorted(order(train))


def test_stratified_parts_have_each_class_in_proportion():
    labels = np.random.default_rng(0).permutation(np.repeat(range(5), [503, 100, 37, 10, 1]))
    parts = df.FromArrays(x=labels).split([0.7, 0.2, 0.1], stratify="x")
    assert list(map(len, parts)) == [456, 130, 65]
    for part, share in zip(parts, [0.7, 0.2, 0.1], strict=True):
        counts = np.bincount(order(part), minlength=5)
        assert np.abs(counts - np.bincount(labels) * share).max() < 1.5


def test_rows_that_change_with_the_epoch_cannot_be_split_but_can_be_filtered():
    for rows in (span(0, 30).shuffle().take(20), span(0, 30).sample(balanced=True)):
        with pytest.raises(PlanError, match="same rows in every epoch"):
            len(rows.split([0.5, 0.5])[0])
        odd = rows.filter(lambda x: x % 2, "x")
        assert order(odd, epoch=1) == [x for x in order(rows, epoch=1) if x % 2]


def test_a_column_filter_is_asked_once_and_reads_no_image(tmp_path):
    source, asked = df.ImageFolder(write_folder(tmp_path)), []
    assert len(source) == 12
    for file in (tmp_path / "b").iterdir():
        file.unlink()
    mapped = source.shuffle().map(ops.RandomResizedCrop(8)).rename(image="pixels", label="x")
    dataset = mapped.filter(lambda x: asked.append(x) or x != 1, columns=["x"])
    assert len(dataset) == 8
    assert sorted(order(dataset)) == sorted(order(dataset, 1, seed=3)) == [0] * 4 + [2] * 4
    assert len(asked) == 12


@pytest.mark.parametrize(
    "changed",
    [
        lambda rows: rows.map(lambda x: 9 - x, "x"),
        lambda rows: rows.map(lambda x, label: (9 - x, label), ["x", "label"]),
        lambda rows: rows.map_samples(lambda row: {"x": 9 - row["x"]}),
        lambda rows: rows.zip(df.FromArrays(y=9 - np.arange(10))).rename(x="y", y="x"),
    ],
)
def test_a_column_filter_sees_what_steps_have_made_of_the_column(changed):
    dataset = changed(span(0, 10)).filter(lambda x: x < 3, "x")
    assert len(dataset) == 3 and order(dataset) == [2, 1, 0]


def test_a_column_made_from_augmented_pixels_is_filtered_as_it_passes(folder):
    images = df.ImageFolder(folder).map(ops.RandomResizedCrop(4))
    rows = images.map_samples(lambda row: {"x": int(row["image"][0, 0, 0])})
    dark = rows.filter(lambda x: x < 128, "x")
    assert not dark.node.sized and not images.filter(np.any, "image").node.sized
    assert order(dark, epoch=2) == [x for x in order(rows, epoch=2) if x < 128]


@pytest.mark.parametrize("fn", [lambda x: random.random() < 0.5, lambda x, rng: rng.random() < 0.5])
def test_a_random_filter_keeps_the_same_rows_on_every_rank(fn):
    kept = order(span(0, 60).filter(fn, "x"))
    assert 15 < len(kept) < 45 and order(span(0, 60).filter(fn, "x")) == kept


def test_a_failing_filter_names_the_row():
    with pytest.raises(df.DataflowError, match=r"Filter x: <lambda> failed on row 4: ZeroDiv"):
        len(span(0, 9).filter(lambda x: 1 / (int(x) - 4), "x"))


def test_balanced_sampling_evens_the_classes_on_each_rank():
    rare = np.arange(2200) % 11 == 0
    rows = df.FromArrays(x=np.arange(2200), label=rare, weight=np.where(rare, 10.0, 1.0))
    for dataset in (rows.shuffle().sample(balanced=True), rows.sample("weight")):
        first, second = (order(dataset, rank=rank, world_size=2) for rank in (0, 1))
        assert len(first) == len(second) == 1100 and first != second
        assert 0.45 < rare[first].mean() < 0.55 and 0.45 < rare[second].mean() < 0.55
        assert set(order(dataset)) != set(order(dataset, epoch=1))


@pytest.mark.filterwarnings("ignore::dataflow.DataflowWarning")
def test_weights_belong_to_the_rows_and_not_to_their_places(tmp_path):
    np.save(tmp_path / "w.npy", [0, 0, 1])
    assert order(span(0, 3).sample(str(tmp_path / "w.npy"))) == [2, 2, 2]
    counts = Counter(order(span(0, 5).shuffle().sample([0, 1, 0, 3, 0], length=400), epoch=2))
    assert counts == {1: 100, 3: 300}


def test_an_epoch_of_ten_million_rows_allocates_nothing_of_that_size():
    rows = df.FromArrays(x=np.zeros(10_000_000, np.int8))
    small = rows.shuffle().split([0.01, 0.99])[0]
    dataset = rows.sample(np.ones(len(rows))).mix(small, rows.skip(1).repeat(3)).batch(64)
    loader = dataset.loader(num_workers=0)
    next(iter(loader))
    tracemalloc.start()
    try:
        for epoch in (1, 2):
            loader.set_epoch(epoch, len(loader) - 3)
            assert sum(1 for _ in loader) == 3
        assert tracemalloc.get_traced_memory()[1] < 1_000_000
    finally:
        tracemalloc.stop()
