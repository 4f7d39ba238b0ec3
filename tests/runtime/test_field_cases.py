"""Situations that trip other loaders, each under every way of running."""

import json
import random
import shutil

import numpy as np
import pytest
from PIL import Image

import dataflow as df
from dataflow import ops
from tests.support.images import encode, picture, pillow_decode
from tests.support.pipelines import EXECUTORS, assert_same, epochs, executor_id, flat, numbers, xs

pytestmark = pytest.mark.filterwarnings("ignore::dataflow.DataflowWarning")


@pytest.fixture(params=[*EXECUTORS, {"num_workers": 1}], ids=executor_id)
def options(request):
    return request.param


def ranks(dataset, world, count=1, **options):
    return [epochs(dataset, count, rank=r, world_size=world, **options) for r in range(world)]


def test_draws_differ_by_sample_rank_and_epoch_and_repeat_for_a_seed(options):
    threaded = "executor" in options  # Threads share the global generators.

    def draw(row, rng):
        return {"x": [rng.random(), *(() if threaded else (random.random(), np.random.rand()))]}

    dataset = numbers(8).map_samples(draw)
    drawn = [flat(rank) for rank in ranks(dataset, 2, 2, **options)]
    assert len({*drawn[0], *drawn[1]}) == (16 if threaded else 48)
    assert drawn == [flat(rank) for rank in ranks(dataset, 2, 2, num_workers=0)]


def test_ranks_that_never_call_set_epoch_get_new_orders_and_disjoint_samples(options):
    first, second = map(flat, ranks(numbers(20).shuffle().batch(4), 2, 3, **options))
    passes = [first[n : n + 10] + second[n : n + 10] for n in (0, 10, 20)]
    assert [sorted(one) for one in passes] == [list(range(20))] * 3
    assert len(set(map(tuple, passes))) == 3


def test_a_state_saved_under_prefetch_resumes_byte_for_byte(folder, options):
    dataset = df.ImageFolder(folder).shuffle().map(ops.RandomResizedCrop(16)).batch(1)
    with dataset.loader(**options) as loader:
        list(loader)
        loop = iter(loader)
        for _ in range(5):
            next(loop)
        midway = json.dumps(loader.state_dict())
        rest = list(loop)
        finished = json.dumps(loader.state_dict())
        third = list(loader)
    with dataset.loader(**options) as resumed:
        for state, expected in (midway, rest), (finished, third):
            resumed.load_state_dict(json.loads(state))
            assert_same(list(resumed), expected)


def test_neither_padding_nor_a_skipped_samples_stand_in_counts_as_valid(options):
    dataset = numbers(5).map_samples(lambda row: {**row, "y": 1 // (row["x"] - 2)}).batch(1)
    shards = ranks(dataset, 2, on_error="skip", **options)
    assert list(map(len, shards)) == [3, 3]
    valid = [x for shard in shards for batch in shard for x in batch["x"][batch["_valid"]]]
    assert sorted(valid) == [0, 1, 3, 4]


def test_a_truncated_file_is_named_or_skipped_with_the_ranks_in_step(folder, tmp_path, options):
    victim = shutil.copytree(folder, tmp_path / "images") / "b/005.jpg"
    victim.write_bytes(victim.read_bytes()[: victim.stat().st_size // 2])
    dataset = df.ImageFolder(tmp_path / "images").map(ops.RandomResizedCrop(16)).batch(2)
    with pytest.raises(df.SampleError, match=r"005\.jpg: \w*Decode\w* failed: .*truncated"):
        epochs(dataset, **options)
    shards = ranks(dataset, 2, on_error="skip", **options)
    assert [[len(batch["label"]) for batch in shard] for shard in shards] == [[2, 2, 2], [2, 1, 2]]


def test_unusual_files_share_a_batch_among_litter_and_numbered_classes(tmp_path, options):
    pixels = picture(32, 32)
    ramp = np.linspace(0, 65535, 1024).astype(np.uint16).reshape(32, 32)
    files = {
        "10/cmyk.JPG": encode(pixels, mode="CMYK"),
        "10/grey.jpg": encode(pixels, mode="L"),
        "2/turned.jpeg": encode(pixels, orientation=6),
    }
    for name, data in {**files, ".ipynb_checkpoints/a.jpg": b"", "2/.hidden/b.jpg": b""}.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_bytes(data)
    Image.fromarray(ramp).save(tmp_path / "2/wide.png")
    classes = {str(n): n for n in range(12)}
    (batch,) = epochs(df.ImageFolder(tmp_path, classes).map(ops.Decode()).batch(8), **options)
    expected = [*map(pillow_decode, files.values()), np.dstack([ramp >> 8] * 3)]
    assert np.array_equal(batch["image"], expected)
    assert batch["label"].tolist() == [10, 10, 2, 2]
    assert df.ImageFolder(tmp_path).classes == ["10", "2"]


def test_closures_and_local_classes_run(options):
    offset = 10

    class Double:
        def __call__(self, x):
            return 2 * x

    dataset = numbers(3).map([lambda x: x + offset, Double()], columns="x").batch(3)
    assert xs(epochs(dataset, **options)) == [[20, 22, 24]]
