"""RandomData, FromSequence and FromArrays."""

import pickle
import random

import numpy as np
import pytest

import dataflow as df
from dataflow import ops
from tests.support.pipelines import assert_same, epochs, picture


def test_random_data_follows_its_schema_and_its_seed():
    schema = {"label": ("uint32", ()), "x": ("float16", (50, 3)), "on": ("bool", (2,))}
    first, second = epochs(df.RandomData(44, schema).batch(44), 2, num_workers=0)
    assert [(v.dtype.name, v.shape[1:]) for v in first.values()] == list(schema.values())
    assert len(set(first["label"])) == 44
    assert 0 <= first["x"].min() < 0.01 < 0.99 < first["x"].max() < 1
    assert_same([first], [second])
    assert df.RandomData(44, schema, seed=1)[0]["label"] != first["label"][0]
    with pytest.raises(ValueError, match="'x'"):
        df.RandomData(1, {"x": "uint8"})


def test_rows_may_be_tuples_dicts_or_images_in_any_form(folder):
    image = picture(0)
    for item in image, np.asarray(image), (image, 3), {"image": image}:
        row = df.FromSequence([item]).map(ops.CenterCrop((60, 40)))[0]
        assert np.array_equal(row["image"], np.asarray(image)[:, 20:60])
    data = (folder / "a/000.jpg").read_bytes()
    assert df.FromSequence([(data, 3)]).map(ops.Resize((4, 5)))[0]["image"].shape == (4, 5, 3)


def test_a_torch_dataset_works(folder):
    from torchvision.datasets import ImageFolder

    recipe = [ops.Resize((16, 16)), ops.RandomHorizontalFlip()]
    wrapped = df.FromSequence(ImageFolder(folder)).map(recipe).batch(5)
    ours = df.ImageFolder(folder).map(recipe).batch(5)
    assert_same(epochs(wrapped, num_workers=0), epochs(ours, num_workers=0))
    assert wrapped.classes == ["a", "b", "c"]


def test_a_sequence_that_draws_from_global_generators_is_seeded_for_each_sample():
    class Noisy:
        def __len__(self):
            return 6

        def __getitem__(self, index):
            return {"a": random.random(), "b": np.random.rand()}

    rows = epochs(df.FromSequence(Noisy()), 2, num_workers=0)
    assert len({value for row in rows for value in row.values()}) == 24
    assert epochs(df.FromSequence(Noisy()), 2, num_workers=2) == rows


def test_arrays_give_their_rows_and_stay_as_they_are():
    images = np.random.default_rng(0).integers(0, 256, (40, 32, 32, 3), np.uint8)
    dataset = df.FromArrays(image=images.copy(), label=range(40), name=[*map(str, range(40))])

    def erase(image):
        image[:4] = 0
        return image

    for options in {"num_workers": 0}, {"num_workers": 2}:
        epochs(dataset.map(erase), **options)
        (batch,) = epochs(dataset.shuffle().map(ops.FlipX()).batch(40), **options)
        assert np.array_equal(batch["image"], images[batch["label"], :, ::-1])
        assert batch["name"] == [str(label) for label in batch["label"]]


def test_arrays_of_unequal_length_or_shape_are_refused():
    with pytest.raises(ValueError, match="'image': 2, 'label': 3"):
        df.FromArrays(image=np.zeros((2, 4, 4)), label=[0, 1, 2])
    with pytest.raises(TypeError, match="FromSequence"):
        df.FromArrays(image=[np.zeros((2, 2)), np.zeros((3, 3))])


def test_columns_name_the_values_of_tuples_and_lists(tmp_path):
    rows = [(1, 2, 3), [4, 5, 6]]
    named = df.FromSequence(rows, columns=list("xyz"))
    for each in named, pickle.loads(pickle.dumps(named)):
        assert each[1] == {"x": 4, "y": 5, "z": 6}
    assert next(iter(df.FromIterable(lambda: rows, columns=list("xyz")))) == named[0]
    assert df.FromSequence(rows[1:], columns="x")[0] == {"x": [4, 5, 6]}
    for names in "xyz", "zyx":  # Two pipelines, which must not share a cache.
        cached = df.FromSequence(rows, columns=list(names)).cache(tmp_path, max_bytes=1 << 16)
        assert next(iter(cached.loader(num_workers=0)))[names[0]] == 1
    for columns, row, advice in [
        (None, rows[0], "columns="),
        ("x", rows[0], "3"),
        ("x", {}, "dict"),
    ]:
        with pytest.raises(df.SampleError, match=advice):
            df.FromSequence([row], columns=columns)[0]
