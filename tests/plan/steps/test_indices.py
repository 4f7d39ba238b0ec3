"""Indexing, column, with_index, and sample without weights."""

import pickle

import numpy as np
import pytest
import torch

import dataflow as df
from dataflow import ops
from tests.support.pipelines import EXECUTORS, epochs, executor_id, flat
from tests.support.stored import write_parquet

X = np.arange(20) * 10
ROWS = df.FromArrays(x=X)


@pytest.mark.parametrize(
    "chosen",
    [
        *(slice(3, 9), slice(None), slice(15, 99), slice(-4, None), slice(None, -3, 5)),
        *(slice(None, None, -1), slice(9, 3), [5, 5, -1, 0], X % 30 == 0, np.array([3], np.uint8)),
    ],
    ids=str,
)
def test_indexing_is_numpys(chosen):
    rows = ROWS[chosen]
    assert [row["x"] for row in rows.loader(num_workers=0)] == X[chosen].tolist()
    assert pickle.loads(pickle.dumps(rows)).column("x").tolist() == X[chosen].tolist()


def test_tensors_and_ranges_index_too_and_a_single_number_gives_a_row():
    assert ROWS[torch.tensor([2, 1])].column("x").tolist() == [20, 10]
    assert len(ROWS[range(4)]) == 4 and len(ROWS[[]]) == 0
    assert ROWS[torch.tensor(2)] == ROWS[np.array(2)] == {"x": 20}


def test_a_dataset_keeps_the_indices_that_it_was_given():
    rows = ROWS[indices := np.array([1, 2])]
    indices[:] = 0
    assert rows.column("x").tolist() == [10, 20]


def test_bad_indices_are_refused():
    for chosen, words in [([20], "index 20 is outside"), ([-21], "-21"), ([True], "mask of 1")]:
        with pytest.raises(IndexError, match=words):
            len(ROWS[chosen])
    for chosen in ["x", [0.5], [[1]], slice(0.5)]:
        with pytest.raises(TypeError) as caught:
            ROWS[chosen]
        assert isinstance(caught.value, df.DataflowError)


def test_an_iterable_can_be_sliced_and_numbered():
    rows = df.FromIterable(lambda: ({"x": x} for x in X)).with_index()[2:5]
    found = [(row["index"], row["x"]) for row in rows.loader(num_workers=0)]
    assert found == [(2, 20), (3, 30), (4, 40)]


def test_rows_that_were_picked_out_of_order_are_still_shuffled_by_blocks(tmp_path):
    picked = np.random.default_rng(0).permutation(400)[:320]
    rows = df.Parquet(write_parquet(tmp_path / "a.parquet", range(400), group=5, size=8))
    rows = rows[picked].with_index().shuffle().batch(8)
    shares = [epochs(rows, num_workers=0, rank=rank, world_size=4) for rank in range(4)]
    labels = [np.concatenate([batch["label"] for batch in share]) for share in shares]
    assert sorted(np.concatenate(labels)) == sorted(picked)
    assert all(np.array_equal(picked[batch["index"]], batch["label"]) for batch in shares[0])
    assert sum(len(set(own // 5)) for own in labels) < 80 * 1.2


def test_column_reads_no_image(folder, monkeypatch):
    rows = df.ImageFolder(folder, with_path=True).shuffle().map(ops.RandomResizedCrop(8))
    expected = [rows[n] for n in range(len(rows))]
    monkeypatch.setattr("dataflow.storage.files.Storage.read", None)
    assert rows.column("label").tolist() == [row["label"] for row in expected]
    assert rows.column("path").tolist() == [row["path"] for row in expected]
    assert (rows.column("label").dtype, rows.column("path").dtype.kind) == (np.int64, "U")


def test_column_gives_what_each_row_has():
    values = {
        "ragged": [[1], [2, 3]],
        "mixed": [1, "a"],
        "bytes": [b"a\0", b""],
        "pair": [[1, 2]] * 2,
    }
    rows = df.FromSequence([{name: column[n] for name, column in values.items()} for n in (0, 1)])
    for name, expected in values.items():
        assert [np.asarray(v, object).tolist() for v in rows.column(name)] == expected
    drawn = df.FromArrays(x=X, y=X).map(lambda y: y, "y").map(lambda x, rng: rng.random(), "x")
    assert drawn.column("x").tolist() == [drawn[n]["x"] for n in range(20)]
    with pytest.raises(df.DataflowError, match="no column 'z'"):
        ROWS.column("z")
    with pytest.raises(df.DataflowError, match=r"before \.batch"):
        ROWS.batch(2).column("x")


def is_round(x):
    return x % 30 == 0


@pytest.mark.parametrize(
    "build, numbered",
    [
        (lambda: ROWS.with_index().shuffle().filter(is_round, "x"), X),
        (lambda: ROWS.shuffle().repeat(2).with_index().filter(is_round, "x"), X),
        (lambda: ROWS.shuffle().with_index().split([0.5, 0.5])[1], X),
        (lambda: ROWS.shuffle().filter(is_round, "x").with_index(), X[::3]),
        (lambda: ROWS.sample(np.arange(20), length=30).with_index(), X),
        (lambda: ROWS.shuffle().take(7).with_index(), X),
        (lambda: ROWS.concat(ROWS, ROWS.shuffle()).with_index(), np.tile(X, 3)),
        (lambda: ROWS.mix(ROWS[5:]).with_index(), np.concatenate([X, X[5:]])),
        (lambda: ROWS[[4, 4, 1]].with_index().cache().shuffle(), X[[4, 4, 1]]),
    ],
)
def test_an_index_stays_with_its_row_in_every_epoch(build, numbered):
    found = epochs(build(), 3, num_workers=0)
    assert all(numbered[row["index"]] == row["x"] for row in found) and len(found) > 8
    if len(build()) == len(numbered):
        assert {row["index"] for row in found} == set(range(len(numbered))) or "Mix" in repr(
            build()
        )


def test_a_filter_can_look_at_the_index():
    rows = ROWS.shuffle().with_index().filter(lambda index: index < 3, "index")
    assert sorted(rows.column("x")) == [0, 10, 20]


@pytest.mark.parametrize("options", EXECUTORS, ids=executor_id)
def test_a_zips_other_input_does_not_write_into_the_first_ones_image(options):
    def images(value):
        return df.FromArrays(image=np.full((4, 9, 9, 3), value, "u1"), x=X[:4]).map(ops.Resize(8))

    first = images(1).select("image")
    for second in images(2).select("x"), images(2).select("image").rename(image="other"):
        for batch in epochs(first.zip(second).batch(2), **options):
            assert (batch["image"] == 1).all() and np.all(batch.get("other", 2) == 2)


@pytest.mark.parametrize("stored", [False, True])
def test_sample_with_a_length_alone_is_uniform(stored, tmp_path):
    rows = df.FromArrays(x=np.arange(20))
    if stored:
        file = write_parquet(tmp_path / "a.parquet", range(20), group=3, size=8)
        rows = df.Parquet(file).select("label").rename(label="x")
    drawn = np.reshape(flat(epochs(rows.sample(length=7).batch(7), 200, num_workers=0)), (200, 7))
    assert all(len(set(epoch)) == 7 for epoch in drawn.tolist())
    assert np.abs(np.bincount(drawn.ravel()) - 70).max() < 25  # Nearly four standard deviations.
    assert set(np.bincount(rows.sample(length=50).column("x"))) == {2, 3}


def test_indices_and_weights_after_a_shuffle_draw_a_warning():
    chosen = (shuffled := ROWS.shuffle()).column("x") < 30
    with pytest.warns(df.DataflowWarning, match="other rows in each epoch"):
        shuffled[chosen].loader(num_workers=0)
    with pytest.warns(df.DataflowWarning, match="order before the shuffle"):
        shuffled.sample(chosen).loader(num_workers=0)
