"""Zip, rename and map_samples."""

import numpy as np
import pytest

import dataflow as df
from dataflow import ops
from tests.support.pipelines import assert_same, epochs, flat, numbers, training_ops


def test_zip_goes_to_the_shortest_unless_strict():
    short = numbers(3).rename(x="y")
    assert epochs(numbers(5).zip(short), num_workers=0) == [{"x": n, "y": n} for n in range(3)]
    with pytest.raises(df.DataflowError, match=r"\[5, 3\]"):
        df.Zip([numbers(5), short], strict=True).loader()


def test_the_inputs_of_a_zip_shuffle_and_draw_apart():
    side = numbers(30).shuffle().map_samples(lambda row, rng: {**row, "u": rng.random()})
    (batch,) = epochs(side.zip(side.rename(x="y", u="v")).batch(30), num_workers=0)
    assert sorted(batch["y"]) == list(range(30))
    assert (batch["x"] != batch["y"]).any()
    assert (batch["u"] != batch["v"]).all()


def test_a_shuffle_above_a_zip_keeps_rows_together():
    (batch,) = epochs(numbers(30).zip(numbers(30).rename(x="y")).shuffle().batch(30), num_workers=0)
    assert batch["x"].tolist() == batch["y"].tolist() != list(range(30))


def test_a_column_that_user_code_adds_twice_is_an_error():
    made = numbers(2).map_samples(dict)
    with pytest.raises(df.SampleError, match=r"two inputs of Zip have a column 'x'"):
        epochs(made.zip(made), num_workers=0)


def test_a_renamed_image_is_still_the_image(folder):
    source = df.ImageFolder(folder)
    names = {"image": "pixel_values", "label": "labels"}
    before = epochs(source.rename(names).map(training_ops()).batch(5), num_workers=0)
    after = epochs(source.map(training_ops()).rename(**names).batch(5), num_workers=0)
    assert list(before[0]) == ["pixel_values", "labels"]
    assert_same(before, after)


def test_map_samples_may_change_the_columns(folder):
    dataset = (
        df.ImageFolder(folder)
        .map_samples(lambda row: {"image": row["image"], "name": f"class {row['label']}"})
        .map(ops.Resize((8, 9)))
        .batch(12)
    )
    (batch,) = epochs(dataset, num_workers=0)
    assert batch["image"].shape == (12, 8, 9, 3)
    assert batch["name"] == [f"class {n // 4}" for n in range(12)]


def test_map_samples_that_returns_nothing_is_an_error():
    with pytest.raises(df.SampleError, match="returned NoneType"):
        epochs(numbers(2).map_samples(lambda row: None), num_workers=0)


def test_user_code_cannot_change_the_sources_arrays():
    rows = [{"x": np.zeros(2, int)}]

    def add_in_place(row):
        row["x"] += 1
        return row

    assert (
        flat(epochs(df.FromSequence(rows).map_samples(add_in_place), 2, num_workers=0)) == [1] * 4
    )
    assert not rows[0]["x"].any()
