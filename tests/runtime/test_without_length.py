"""Iterables, and filters that must see each row."""

import numpy as np
import pytest

import dataflow as df
from dataflow import ops
from tests.support.pipelines import (
    EXECUTORS,
    assert_same,
    epochs,
    executor_id,
    flat,
    numbers,
    training_ops,
    xs,
)


def counting(count):
    return df.FromIterable(lambda: ({"x": x} for x in range(count)))


def not_thirds(dataset):
    return dataset.filter(lambda row: row["x"] % 3)


@pytest.mark.parametrize("options", EXECUTORS, ids=executor_id)
def test_an_iterable_gives_the_pixels_of_the_folder_that_it_reads(folder, options):
    def rows():
        return ((path.read_bytes(), n // 4) for n, path in enumerate(sorted(folder.rglob("*.jpg"))))

    dataset = df.FromIterable(rows).map(training_ops()).batch(5)
    expected = epochs(df.ImageFolder(folder).map(training_ops()).batch(5), 2, num_workers=0)
    assert_same(epochs(dataset, 2, **options), expected)
    assert "RandomCropDecodeResize" in dataset.explain()


def test_large_rows_and_results_do_not_block_each_other():
    dataset = df.FromIterable(lambda: (np.full(500_000, n, np.uint8) for n in range(40)))
    assert [row["image"][-1] for row in epochs(dataset, num_workers=1)] == list(range(40))


def test_there_is_no_len():
    for dataset in counting(3).batch(2), not_thirds(numbers(3)):
        for thing in dataset, dataset.loader(num_workers=0):
            with pytest.raises(TypeError, match="no len"):
                len(thing)


@pytest.mark.filterwarnings("ignore::dataflow.DataflowWarning")
@pytest.mark.parametrize("drop_last", [False, True])
def test_an_iterable_is_dealt_as_a_list_would_be(drop_last):
    for count in range(30):
        for size, world in (1, 3), (2, 1), (3, 2), (2, 4):
            for rank in range(world):
                streamed, listed = (
                    epochs(
                        source.batch(size, drop_last), num_workers=0, rank=rank, world_size=world
                    )
                    for source in (counting(count), numbers(count))
                )
                valid = [[all(b.get("_valid", [1])) for b in run] for run in (streamed, listed)]
                assert valid[0] == valid[1]
                assert xs(np.compress(valid[0], streamed)) == xs(np.compress(valid[1], listed))


def test_an_iterable_resumes_without_running_ops_on_used_rows():
    seen = []
    dataset = counting(50).shuffle().map_samples(lambda row: seen.append(row["x"]) or row).batch(4)
    first, second = (flat(epochs(dataset, 2, num_workers=0))[n : n + 50] for n in (0, 50))
    assert sorted(first) == sorted(second) != first != second
    loader = dataset.loader(num_workers=0)
    next(iter(loader))
    resumed = dataset.loader(num_workers=0)
    resumed.load_state_dict(loader.state_dict())
    seen.clear()
    assert flat(resumed) == first[4:] == seen


def test_the_factory_gets_the_epoch_and_its_failure_is_reported():
    def rows(epoch):
        yield {"x": 1 // (2 - epoch)}

    loader = df.FromIterable(rows).batch(1).loader(num_workers=0)
    assert flat(loader) + flat(loader) == [0, 1]
    with pytest.raises(df.DataflowError, match="row 0 of epoch 2: ZeroDivisionError"):
        list(loader)
    with pytest.raises(TypeError, match="function"):
        df.FromIterable(iter([]))


@pytest.mark.parametrize("options", EXECUTORS, ids=executor_id)
@pytest.mark.parametrize("source", [numbers, counting])
def test_a_filter_leaves_batches_full_and_resumes(source, options):
    dataset = not_thirds(source(16)).batch(4).map_samples(lambda batch: {"x": -batch["x"]})
    expected = [[-1, -2, -4, -5], [-7, -8, -10, -11], [-13, -14]]
    with dataset.loader(**options) as loader:
        assert xs(loader) == expected
        next(iter(loader))
        loader.load_state_dict(loader.state_dict())
        assert xs(loader) == expected[1:]
    assert len(epochs(not_thirds(source(16)).batch(4, drop_last=True), num_workers=0)) == 2


def test_a_filter_sees_pixels_and_changes_no_other_samples_bytes(folder):
    source = df.ImageFolder(folder).shuffle().map(ops.Decode())
    tall = source.filter(lambda image: image.shape[0] > 62, columns="image")
    rows = epochs(tall.map(training_ops()[1:]), num_workers=0)
    (batch,) = epochs(tall.map(training_ops()[1:]).batch(6), num_workers=0)
    assert np.array_equal(batch["image"], np.stack([row["image"] for row in rows]))


def test_with_several_ranks_a_filter_shortens_batches_to_keep_them_in_step():
    dataset = not_thirds(numbers(16)).batch(4)
    ranks = [xs(epochs(dataset, num_workers=0, rank=rank, world_size=2)) for rank in (0, 1)]
    assert ranks == [[[2, 4], [8, 10, 14]], [[1, 5, 7], [11, 13]]]


def test_a_step_that_needs_a_length_is_refused():
    with pytest.raises(df.DataflowError, match="Zip needs to know its input's length"):
        counting(3).zip(numbers(3).rename(x="y")).loader()
