"""on_error, max_errors and what an error says."""

import shutil
import traceback

import pytest

import dataflow as df
from tests.support.pipelines import (
    EXECUTORS,
    assert_same,
    epochs,
    executor_id,
    numbers,
    training_ops,
    xs,
)

pytestmark = pytest.mark.filterwarnings("ignore::dataflow.DataflowWarning")


def failing(count, bad):
    def reject(row):
        if row["x"] in bad:
            raise KeyError("no good")
        return row

    return numbers(count).map_samples(reject)


@pytest.fixture
def damaged(folder, tmp_path):
    root = shutil.copytree(folder, tmp_path / "damaged")
    victim = root / "b" / "005.jpg"
    victim.write_bytes(victim.read_bytes()[: victim.stat().st_size * 3 // 4])
    return root


@pytest.mark.parametrize("options", EXECUTORS, ids=executor_id)
def test_an_error_names_the_file_the_op_and_the_cause_when_its_batch_is_due(folder, options):
    def fussy(image):
        if image.shape[0] == 65:
            raise ZeroDivisionError("the reason")
        return image[:8, :8]

    dataset = df.ImageFolder(folder).map([df.ops.Decode(), fussy]).batch(2)
    with dataset.loader(**options) as loader:
        loop = iter(loader)
        next(loop), next(loop)
        with pytest.raises(df.SampleError, match=r"005\.jpg: fussy failed: .*the reason") as caught:
            next(loop)
        error = caught.value
        assert (error.path, error.index, error.op) == (str(folder / "b/005.jpg"), 5, "fussy")
        assert isinstance(error.cause, ZeroDivisionError)
        assert "in fussy" in "".join(traceback.format_exception(error))
        assert loader.state_dict()["position"] == 4
        assert next(loop)["label"].tolist() == [1, 1]


def test_an_exception_that_cannot_be_unpickled_still_arrives():
    class Odd(Exception):
        def __init__(self, first, second):
            super().__init__(f"{first} {second}")

    def odd(row):
        raise Odd("very", "odd")

    with pytest.raises(df.SampleError, match="Odd: very odd"):
        epochs(numbers(2).map_samples(odd), num_workers=1)


def test_a_file_that_is_gone_or_no_image_is_named(damaged):
    dataset = df.ImageFolder(damaged).map(training_ops()).batch(12)
    with dataset.loader(num_workers=0, on_error="skip") as loader:
        (damaged / "a/001.jpg").unlink()
        (damaged / "c/011.jpg").write_text("<html>Not found</html>")
        assert len(next(iter(loader))["label"]) == 9
    assert [(e.index, e.op) for e in loader.errors] == [(1, "read"), (5, "Decode"), (11, "Decode")]
    assert "001.jpg: read failed: the file cannot be read: No such file" in str(loader.errors[0])


@pytest.mark.parametrize("options", EXECUTORS, ids=executor_id)
def test_skip_shortens_one_batch_and_moves_nothing_else(folder, damaged, options):
    expected = epochs(df.ImageFolder(folder).map(training_ops()).batch(4), 2, num_workers=0)
    for batch in expected[1::3]:
        batch.update({name: column[[0, 2, 3]] for name, column in batch.items()})
    dataset = df.ImageFolder(damaged).map(training_ops()).batch(4)
    with dataset.loader(on_error="skip", **options) as loader:
        with pytest.warns(df.DataflowWarning, match=r"005\.jpg"):
            assert_same([*loader, *loader], expected)
        assert [error.path for error in loader.errors] == [str(damaged / "b/005.jpg")]


def test_replace_keeps_batches_full_and_is_the_same_everywhere():
    dataset = failing(10, {3, 4}).batch(5)
    first, *others = (xs(epochs(dataset, on_error="replace", **o)) for o in EXECUTORS)
    assert others == [first, first]
    assert first[0][:3] == [0, 1, 2]
    assert first[1] == [5, 6, 7, 8, 9]
    assert len(first[0]) == 5
    assert not {3, 4} & set(first[0])


@pytest.mark.parametrize("shape", [lambda ds: ds, lambda ds: ds.batch(1), lambda ds: ds.batch(2)])
def test_an_empty_batch_is_left_out_alone_but_filled_when_ranks_wait(shape):
    dataset = shape(failing(8, {0, 1, 2}))
    alone = epochs(dataset, num_workers=0, on_error="skip")
    assert len(alone) == (3 if len(dataset) == 4 else 5)
    for rank in 0, 1:
        loader = dataset.loader(num_workers=0, on_error="skip", rank=rank, world_size=2)
        assert len(list(loader)) == len(loader)


@pytest.mark.parametrize("on_error", ["skip", "replace"])
def test_a_run_in_which_everything_fails_stops(on_error):
    with pytest.raises(df.DataflowError, match="no good"):
        epochs(failing(6, range(6)).batch(2), num_workers=0, on_error=on_error)


def test_max_errors_counts_samples_not_epochs():
    dataset = failing(10, {1, 5}).batch(2)
    assert len(epochs(dataset, 3, num_workers=0, on_error="skip", max_errors=2)) == 15
    with pytest.raises(df.DataflowError, match="more than max_errors=1"):
        epochs(dataset, num_workers=0, on_error="skip", max_errors=1)
