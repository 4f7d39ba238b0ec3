"""Comparing translations with the libraries that they stand for."""

import io
import random

import numpy as np
import torch
from PIL import Image
from scipy import stats

import dataflow as df
from dataflow.ops.deferred import open_deferred
from dataflow.ops.foreign.drop_in import drop_in
from dataflow.ops.foreign.wrapped import WrappedTransform
from tests.support.images import encode
from tests.support.pipelines import picture

SIZES = ((60, 81), (77, 50), (21, 26), (32, 32))


def seed_all(seed):
    random.seed(seed)
    np.random.seed(seed)
    torch.manual_seed(seed)


def jpeg(seed=0, height=60, width=81, mode="RGB", **options):
    return encode(picture(seed, height, width), mode=mode, **options)


def opened(data):
    return Image.open(io.BytesIO(data))


def mapped(value, transform, count=1):
    """What `.map` makes of a file or an array, with nothing left to run as it is."""
    dataset = df.FromSequence([{"image": value}] * count).map(transform)
    assert not any(isinstance(op, WrappedTransform) for op in dataset.node.ops)
    return [dataset[index]["image"] for index in range(count)]


def assert_close(ours, theirs, tolerance):
    ours, theirs = np.asarray(ours), np.asarray(theirs)
    assert (ours.dtype, ours.shape) == (theirs.dtype, theirs.shape)
    assert np.abs(ours.astype(float) - theirs).max() <= tolerance


def assert_translated(transform, tolerance):
    """`.map` and the drop-in give the pixels of a transform that draws nothing."""
    fast = drop_in(transform)
    assert "as it is" not in fast.describe()
    for size in SIZES:
        data = jpeg(0, *size)
        wanted = transform(opened(data))
        for ours in fast(opened(data)), fast(open_deferred(data)):
            assert type(ours) is type(wanted)
            assert_close(ours, wanted, tolerance)
        assert_close(mapped(data, transform)[0], wanted, tolerance)


def assert_same_distribution(ours, theirs):
    """Of each column. The callers are seeded, so a pass does not depend on luck."""
    for number, pair in enumerate(zip(np.transpose(ours), np.transpose(theirs), strict=True)):
        assert stats.ks_2samp(*pair, method="asymp").pvalue > 1e-4, f"statistic {number}"
