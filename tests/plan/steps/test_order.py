"""take, skip, repeat, select, concat and mix, and what holds for every step."""

import pickle
import warnings
from collections import Counter

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import dataflow as df
from dataflow import ops
from dataflow.errors import PlanError
from dataflow.sources.parquet import source as parquet
from tests.support import stored
from tests.support.pipelines import assert_same, epochs, flat, numbers, write_folder


def span(start, stop):
    return df.FromArrays(x=np.arange(start, stop), label=np.arange(start, stop) % 3)


def order(dataset, epoch=0, **options):
    with dataset.batch(7).loader(num_workers=0, **options) as loader:
        loader.set_epoch(epoch)
        return flat(loader)


def names(dataset):
    return [dataset.classes[row["label"]] for row in dataset.loader(num_workers=0)]


STEPS = {
    "slice": lambda rows: rows.shuffle().skip(5).take(48),
    "repeat": lambda rows: rows.shuffle().repeat(2),
    "concat": lambda rows: rows.concat(span(100, 112)).shuffle(),
    "mix": lambda rows: rows.mix(span(100, 112), weights=[1, 2]),
    "split": lambda rows: rows.shuffle().split([0.8, 0.2], stratify="label")[0],
    "sample": lambda rows: rows.sample(balanced=True),
    "filter": lambda rows: rows.shuffle().filter(lambda x: x % 5, "x"),
}


@pytest.mark.parametrize("step", STEPS.values(), ids=STEPS)
def test_steps_shard_and_resume_exactly(step):
    dataset = step(span(0, 60))
    whole = order(dataset, epoch=1)
    assert len(whole) == len(dataset)
    assert [order(dataset, 1, rank=r, world_size=2) for r in (0, 1)] == [whole[::2], whole[1::2]]
    first = dataset.batch(7).loader(num_workers=0)
    first.set_epoch(1)
    next(iter(first))
    second = step(span(0, 60)).batch(5).loader(num_workers=0)
    second.load_state_dict(first.state_dict())
    assert flat(second) == whole[7:]
    with pytest.raises(df.DataflowError):
        step(span(1, 61)).batch(7).loader(num_workers=0).load_state_dict(first.state_dict())


def test_workers_and_passes_change_nothing(folder):
    images = df.ImageFolder(folder).shuffle().map(ops.RandomResizedCrop(8))
    one, other = images.filter(lambda label: label < 2, "label").split([0.5, 0.5])
    mixed = one.repeat(2).mix(other.sample(balanced=True)).concat(images.take(3))
    dataset = mixed.map(ops.RandomHorizontalFlip()).select("image").batch(4)
    expected = epochs(dataset, 2, num_workers=0, optimize=False)
    assert_same(epochs(dataset, 2, num_workers=2), expected)
    assert_same(
        epochs(pickle.loads(pickle.dumps(images.take(2))), num_workers=0),
        epochs(images, num_workers=0)[:2],
    )


@pytest.mark.parametrize(("skip", "take"), [(0, 0), (2, 3), (8, 9), (20, 1)])
def test_take_and_skip_are_slices(skip, take):
    stream = df.FromIterable(lambda: ({"x": x} for x in range(10)))
    for rows in (numbers(10), stream):
        assert order(rows.skip(skip).take(take)) == list(range(10))[skip:][:take]


def test_steps_after_batch_count_batches():
    batches = numbers(10).batch(4).skip(1).repeat(2).concat(numbers(1).batch(4))
    assert len(batches) == 5
    assert flat(batches.loader(num_workers=0)) == [*range(4, 10), *range(4, 10), 0]


def test_each_repetition_has_its_own_shuffle():
    assert order(numbers(3).repeat(2)) == [0, 1, 2, 0, 1, 2]
    laps = np.reshape(order(numbers(20).shuffle().repeat(2).repeat(2)), (4, 20))
    assert (np.sort(laps) == np.arange(20)).all() and len(set(map(tuple, laps))) == 4


def test_select_keeps_and_reads_only_its_columns(tmp_path, monkeypatch):
    assert list(span(0, 2).select(["label", "x"])[0]) == ["label", "x"]
    with pytest.raises(PlanError, match="no column 'y'"):
        span(0, 2).select("y").loader()
    with pytest.raises(df.SampleError, match="no column 'y'"):
        df.FromSequence(range(2)).select("y")[0]
    asked, load = set(), parquet._ParquetReader.load
    monkeypatch.setattr(parquet._ParquetReader, "load", lambda *a: asked.update(a[2]) or load(*a))
    source = df.Parquet(stored.write_parquet(tmp_path / "a.parquet", range(20)))
    assert order(source.filter(bool, "label").select("label").rename(label="x")) == [*range(1, 20)]
    assert asked == {"label"}


def test_concat_and_mix_merge_classes_by_name(tmp_path):
    one = df.ImageFolder(write_folder(tmp_path / "1", 2, "bc"))
    other = df.ImageFolder(write_folder(tmp_path / "2", 3, "abd"))
    both = one.concat(other)
    assert both.classes == list("bcad") and names(both) == list("bcabd")
    assert names(other.concat(both)) == list("abdbcabd")
    assert names(both.filter(lambda label: label == 0, "label")) == list("bb")
    assert sorted(names(one.mix(other, weights=[2, 3]))) == list("abbcd")
    renamed = one.rename(label="x").concat(other.rename(label="x").map(ops.Decode()))
    assert order(renamed.select("x")) == [0, 1, 2, 0, 3]
    with pytest.raises(PlanError, match="different classes"):
        len(one.concat(other.map(lambda label: label + 2, "label")))


def test_concat_refuses_unlike_columns(folder):
    with pytest.raises(PlanError, match="only some inputs of Concat have the column 'label'"):
        len(span(0, 2).concat(numbers(2)))
    images = df.ImageFolder(folder).map(ops.Decode())
    with pytest.raises(PlanError, match="HWC in one input"):
        len(images.concat(images.map(ops.ToLayout("CHW"))))
    sizes = images.map(ops.Resize((4, 5))).concat(images.map(ops.Resize((4, 6))))
    assert sizes.spec["image"].shape == (4, None, 3)


def test_grouping_sees_through_concat_and_repeat():
    wide, tall = (df.FromArrays(image=np.zeros((4, *size, 3), "u1")) for size in [(2, 6), (6, 2)])
    batches = wide.concat(tall).repeat(2).shuffle().batch(4, group_by="aspect_ratio")
    shapes = Counter(batch["image"].shape for batch in batches.loader(num_workers=0))
    assert shapes == {(4, 2, 6, 3): 2, (4, 6, 2, 3): 2}


@settings(max_examples=30, deadline=None, derandomize=True)
@given(st.lists(st.tuples(st.integers(1, 90), st.integers(0, 5)), max_size=3), st.integers(1, 300))
def test_mix_gives_each_input_its_share_and_its_rows_in_turn(inputs, length):
    sizes, weights = zip((40, 1), *inputs, strict=True)
    first, *others = (span(100 * n, 100 * n + size) for n, size in enumerate(sizes))
    rows = np.array(order(first.mix(*others, weights=weights, length=length)))
    assert len(rows) == length
    for number, (size, weight) in enumerate(zip(sizes, weights, strict=True)):
        mine = rows[rows // 100 == number]
        assert abs(len(mine) - length * weight / sum(weights)) < 1
        assert np.ptp(np.bincount(mine % 100, minlength=size)) <= 1


def test_mix_gives_every_rank_the_proportions_and_every_epoch_other_rows():
    mixed = span(0, 1000).mix(span(1000, 2000), length=800)
    for rank in (0, 1):
        assert 0.4 < np.mean(np.less(order(mixed, rank=rank, world_size=2), 1000)) < 0.6
    assert set(order(mixed)) != set(order(mixed, epoch=1))


@pytest.mark.parametrize(
    "step",
    [
        lambda rows: rows.skip(5).repeat(2).concat(rows).shuffle(lanes=2, window=60_000),
        lambda rows: rows.shuffle(lanes=2, window=60_000).split([0.9, 0.1])[0],
        lambda rows: rows.sample(np.arange(200) % 3),
        lambda rows: rows.take(100).mix(rows.skip(100)),
        lambda rows: rows.take(100).mix(rows.skip(100)).shuffle(),
        lambda rows: rows.sample(balanced=True).select("image", "label").shuffle(),
    ],
)
def test_stored_blocks_are_not_read_again_and_again(step, tmp_path, monkeypatch):
    loads, load = [], parquet._ParquetReader.load
    monkeypatch.setattr(parquet._ParquetReader, "load", lambda *a: loads.append(a[1]) or load(*a))
    monkeypatch.setattr("dataflow.sources.blocks.reader.SPARE_UNORDERED", 0)
    dataset = step(df.Parquet(stored.write_parquet(tmp_path / "a.parquet", range(200))))
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        assert len(stored.labels(epochs(dataset.batch(16), num_workers=0))) == len(dataset)
    assert max(Counter(loads).values()) <= 3


@pytest.mark.parametrize(
    "wrong",
    [
        lambda rows: rows.take(-1),
        lambda rows: rows.skip(1.5),
        lambda rows: rows.repeat(0),
        lambda rows: rows.select([]),
        lambda rows: rows.concat(3),
        lambda rows: rows.mix(rows, weights=[1]),
        lambda rows: rows.mix(rows, weights=[0, 0]),
        lambda rows: rows.mix(rows, weights=[1, -1]),
        lambda rows: rows.split(0.8),
        lambda rows: rows.split([0.8, 0.3]),
        lambda rows: rows.split({}),
        lambda rows: rows.sample(),
        lambda rows: rows.sample([1, 2], balanced=True),
        lambda rows: rows.sample([1, np.nan]),
        lambda rows: rows.sample([0, 0]),
        lambda rows: len(rows.sample([1, 2, 3])),
        lambda rows: len(rows.mix(rows.take(0))),
    ],
)
def test_wrong_arguments_are_refused(wrong):
    with pytest.raises(df.DataflowError):
        wrong(numbers(2))


def test_mix_draws_from_the_whole_of_an_input_that_is_shuffled_only_in_parts():
    halves = span(0, 50).shuffle().concat(span(50, 100).shuffle())
    rows = order(halves.mix(span(100, 200), length=80))
    assert 10 < sum(50 <= row < 100 for row in rows) < 30
