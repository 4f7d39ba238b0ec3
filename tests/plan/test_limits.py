"""What is past a limit is refused at once, and what is within it works."""

from functools import reduce

import numpy as np
import pytest

import dataflow as df
from dataflow import ops

HUGE = 10**30
ROWS = df.FromArrays(image=np.zeros((4, 8, 8, 3), np.uint8), label=np.arange(4))
TOO_LARGE = {
    "num_ops": lambda n: ops.RandAugment(num_ops=n),
    "TimmRandAugment": lambda n: ops.TimmRandAugment(num_ops=n),
    "num_magnitude_bins": lambda n: ops.TrivialAugmentWide(n),
    "iterations": lambda n: ops.ElasticDistortion(4, iterations=n),
    "sigma": lambda n: ops.ElasticDistortion(4, sigma=n),
    "grid_width": lambda n: ops.ElasticDistortion(4, n),
    "scale_range": lambda n: ops.ScaleJitter(8, (1, n)),
    "side_range": lambda n: ops.RandomZoomOut(side_range=(1, n)),
    "num_classes": lambda n: ops.OneHot(n),
    "count": lambda n: ops.Views({"a": [ops.FlipX()]}, counts=n),
    "repeat_samples": lambda n: ROWS.repeat_samples(n),
    "per_class": lambda n: ROWS.batch(n, per_class=2),
    "length": lambda n: df.RandomData(n, {"x": ("uint8", ())}),
    "values": lambda n: df.RandomData(1, {"x": ("uint8", (n,))}),
    "num_workers": lambda n: ROWS.loader(num_workers=n),
    "weights": lambda n: ROWS.sample([n * 10**300] * 4),
    "degrees": lambda n: ops.Rotate(n * 10**300),
}


@pytest.mark.parametrize("name", TOO_LARGE)
def test_a_huge_argument_is_refused_where_it_is_given(name):
    for huge in (HUGE, 10**5000):
        with pytest.raises(df.DataflowError, match=name):
            TOO_LARGE[name](huge)


def test_a_huge_count_that_only_bounds_something_works():
    for dataset in (ROWS.take(HUGE).batch(HUGE), ROWS.batch(HUGE, group_by="aspect_ratio")):
        assert [len(batch["label"]) for batch in dataset.loader(num_workers=0)] == [4]


def test_an_epoch_too_long_to_index_is_refused():
    long = ROWS.repeat(1 << 58)
    for dataset in (long.concat([long] * 7), long.repeat_samples(8)):
        with pytest.raises(df.DataflowError, match=r"2\*\*63 rows"):
            len(dataset)


def test_a_batch_too_large_for_memory_is_refused():
    with pytest.raises(df.DataflowError, match="do not fit in memory"):
        next(iter(ROWS.map(ops.Resize(1 << 24)).batch(2).loader(num_workers=0)))


def chained(count, step=lambda dataset: dataset.concat(ROWS)):
    return reduce(lambda dataset, _: step(dataset), range(count), ROWS)


@pytest.mark.parametrize("use", [len, df.Dataset.explain, df.Dataset.loader, lambda d: d.spec])
def test_a_tree_too_deep_to_walk_is_refused_with_advice_that_works(use):
    with pytest.raises(df.DataflowError, match=r"401 steps deep.*\n.*first.concat\(others\)"):
        use(chained(400))


def test_trees_within_the_limits_work_and_others_are_not_built():
    assert len(chained(99, lambda d: d.take(3))) == 3 and len(ROWS.concat([ROWS] * 400)) == 1604
    with pytest.raises(df.DataflowError, match="steps deep"):
        chained(10_000)
    with pytest.raises(df.DataflowError, match="more than 1,000,000 steps"):
        chained(60, lambda dataset: dataset.concat(dataset))


def test_endless_attempts_work_where_a_window_fits_and_fail_where_none_can():
    image = np.random.default_rng(0).integers(0, 256, (32, 32, 3), np.uint8)
    endless, usual = (ops.RandomResizedCrop(8, max_attempts=n) for n in (10**12, 100))
    assert np.array_equal(endless(image, seed=1), usual(image, seed=1))
    assert ops.RandomIoUCrop(trials=10**12).trials == 10**12
    with pytest.raises(df.DataflowError, match="none of 20,000 windows"):
        ops.RandomResizedCrop(8, (1, 1), (100, 200), max_attempts=10**12)(image)
