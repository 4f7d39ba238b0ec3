import pytest

import dataflow as df
from dataflow import ops
from dataflow.optim import TensorOpFusionPass
from dataflow.plan import Map
from tests.support.chains import images, names, rewrite, rows
from tests.support.pipelines import assert_same, write_folder

DECODE, CROP = ops.Decode(), ops.RandomResizedCrop(100)
FUSED = "RandomCropDecodeResize"


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return df.ImageFolder(write_folder(tmp_path_factory.mktemp("images"), 4))


def fused(dataset):
    tree = rewrite(TensorOpFusionPass(), dataset)
    assert_same(rows(df.Dataset(tree), False, seed=3), rows(dataset, False, seed=3))
    return tree


def test_the_pair_becomes_one_op(folder):
    tree = fused(folder.map([DECODE, CROP], columns="image"))
    assert names(tree) == [FUSED]
    assert images(df.Dataset(tree))[0].shape == (100, 100, 3)


def test_the_fused_op_keeps_every_argument(folder):
    crop = ops.RandomResizedCrop((100, 100), (0.5, 1.0), (0.1, 0.2), "nearest", 5)
    (op,) = fused(df.Dataset(Map(folder.node, (DECODE, crop)))).ops
    kept = op.name, op.size, op.scale, op.ratio, op.interpolation, op.max_attempts
    assert kept == (FUSED, (100, 100), (0.5, 1.0), (0.1, 0.2), "nearest", 5)


def test_ops_around_the_pair_stay_in_place(folder):
    dataset = folder.map([ops.NoOp(), ops.Compose([DECODE, CROP]), ops.FlipX(0.5)])
    assert names(fused(dataset)) == ["NoOp", FUSED, "FlipX"]


def test_the_pair_fuses_across_maps(folder):
    tree = fused(folder.map(DECODE, workers=3).map(CROP, columns="image", workers=2))
    assert (names(tree), tree.child, tree.workers) == ([FUSED], folder.node, 2)


@pytest.mark.parametrize("between", [ops.CacheImage(), ops.NoOp(), ops.FlipX(), abs])
def test_nothing_fuses_across_another_op(folder, between):
    tree = folder.map([DECODE, between, CROP]).node
    assert TensorOpFusionPass().run(tree) == (tree, False)


def test_nothing_fuses_across_columns_or_nodes(folder):
    pairs = folder.zip(df.RandomData(4, {"other": ("uint8", (9, 9))}))
    for dataset in pairs.map(DECODE).map(CROP, "other"), folder.map(DECODE).shuffle().map(CROP):
        assert TensorOpFusionPass().run(dataset.node) == (dataset.node, False)
