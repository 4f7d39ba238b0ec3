"""Ways to run a chain of ops: alone, as a pipeline, and as the passes leave it."""

import numpy as np

import dataflow as df
from dataflow.optim import passes
from tests.support.pipelines import assert_same, epochs


def noise(*shape, dtype=np.uint8, seed=0):
    values = np.random.default_rng(seed).random(shape)
    return (values * (1 if np.dtype(dtype).kind == "f" else 256)).astype(dtype)


def known(*shape, dtype="uint8", count=3):
    """Random images whose shape and dtype are known in advance."""
    return df.RandomData(count, {"image": (dtype, shape)})


def rows(dataset, optimize=True, **options):
    return epochs(dataset, num_workers=0, optimize=optimize, **options)


def images(dataset, optimize=True, **options):
    return [row["image"] for row in rows(dataset, optimize, **options)]


def through(image, chain, optimize=True):
    """One image through a pipeline that knows nothing of it in advance."""
    return images(df.FromSequence([image]).map(chain), optimize)[0]


def optimized(dataset):
    tree = dataset.node
    for each in passes(True):
        tree, _ = each.run(tree)
    return tree


def names(node):
    return [op.name for op in node.ops]


def assert_exact(dataset):
    assert_same(rows(dataset), rows(dataset, optimize=False))


def assert_equal(actual, expected):
    expected = np.asarray(expected, getattr(expected, "dtype", actual.dtype))
    assert (actual.shape, actual.dtype) == (expected.shape, expected.dtype)
    np.testing.assert_array_equal(actual, expected)


def distance(one, other):
    assert one.shape == np.shape(other)
    return np.abs(one.astype(float) - np.asarray(other, float)).max()


def rewrite(each, dataset):
    """The tree after a pass that must change it, keep the original, and then change no more."""
    before = repr(dataset.node)
    tree, modified = each.run(dataset.node)
    assert modified and repr(dataset.node) == before
    assert each.run(tree) == (tree, False)
    return tree
