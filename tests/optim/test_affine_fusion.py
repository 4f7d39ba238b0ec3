from dataclasses import replace

import cv2
import numpy as np
import pytest

import dataflow as df
from dataflow import ops
from dataflow.ops.fused import Fused, MergedWarps
from dataflow.optim import AffineFusionPass
from tests.support.chains import assert_equal, distance, known, names, noise, rewrite, through
from tests.support.images import encode


def both(image, chain):
    return through(image, chain), through(image, chain, optimize=False)


@pytest.mark.parametrize(
    "chain",
    [
        [ops.Rotate(90), ops.Rotate(-90)],
        [ops.FlipX()] * 2,
        [ops.FlipX(), ops.FlipY(), ops.Rotate180()],
    ],
)
def test_turns_that_undo_each_other_disappear(chain):
    assert names(rewrite(AffineFusionPass(), known(4, 6).map(chain))) == ["NoOp"]
    image = noise(4, 6, 3)
    assert np.shares_memory(Fused(tuple(chain))(image), image)
    assert_equal(through(encode(image, "PNG"), chain), image)


def test_one_interpolating_step_is_exact_and_not_marked():
    chain = [ops.FlipY(), ops.Resize(25), ops.CropSize(22), ops.Rotate90()]
    dataset = known(40, 50, 3).map(chain)
    assert len(rewrite(AffineFusionPass(), dataset).ops) == 1
    assert "inexact" not in dataset.explain()
    assert_equal(*both(noise(40, 50, 3), chain))


def test_a_rotation_and_its_inverse_leave_the_input_unblurred():
    image, chain = noise(100, 200, 3), [ops.Rotate(30), ops.Rotate(-30)]
    merged, apart = both(image, chain)
    assert merged.shape == apart.shape == (276, 288, 3)
    assert_equal(merged[88:188, 44:244], image)
    assert "inexact" in known(4, 4).map(chain).explain()
    assert "inexact" not in known(4, 4).map(chain).explain(optimize=False)


def away_from_fill(shape, chain):
    inside = through(np.full(shape, 255, np.uint8), chain, optimize=False) == 255
    return cv2.erode(inside.astype(np.uint8), np.ones((7, 7)), borderValue=0).astype(bool)


def waves(y, x):
    return 128 + 100 * np.sin(y / 9) * np.cos(x / 11)


def test_a_merged_warp_is_within_a_level_on_a_smooth_image():
    chain = [ops.Rotate(20), ops.ShearX(10)]
    merged, apart = both(waves(*np.mgrid[:96, :128]).round().astype(np.uint8), chain)
    inside = away_from_fill((96, 128), chain)
    assert merged.shape == (134, 178)
    assert distance(merged[inside], apart[inside]) == 1


@pytest.mark.parametrize("seed", range(24))
def test_a_merged_warp_is_at_least_as_close_to_the_analytic_answer(seed):
    rng = np.random.default_rng(seed)
    steps = [
        ops.Rotate(rng.uniform(-180, 180), expand=bool(seed % 2)),
        ops.ShearX(rng.uniform(-25, 25)),
        ops.ShearY(rng.uniform(-25, 25)),
        ops.Zoom(rng.uniform(1, 1.5)),
        ops.Scale(rng.uniform(0.5, 1.5), rng.uniform(0.5, 1.5)),
    ]
    chain = [steps[index] for index in rng.permutation(5)[: rng.integers(2, 5)]]
    chain.insert(1, [ops.FlipX(), ops.Rotate90(), ops.CropRatio(1.1)][seed % 3])
    # Plain bilinear sampling reproduces ramps, so they tell where each output pixel was read.
    grid = np.dstack(np.mgrid[:96, :128]).astype(np.float32)
    plain = [replace(op, antialias=False) if op.name == "Scale" else op for op in chain]
    positions = through(grid, plain, optimize=False)
    truth, inside = waves(positions[..., 0], positions[..., 1]), away_from_fill((96, 128), chain)
    results = both(waves(grid[..., 0], grid[..., 1]).astype(np.float32), chain)
    merged, apart = (np.abs(result - truth)[inside].mean() for result in results)
    assert merged <= apart + 1e-5, chain


def test_a_merged_shrink_stays_antialiased():
    board = (np.indices((256, 256)).sum(axis=0) % 2 * 255).astype(np.uint8)
    shrink = ops.Resize((64, 64))
    for chain in [ops.Rotate(10), shrink], [shrink, ops.Rotate(10)], [ops.Resize(99), shrink]:
        centre = through(board, chain)[16:48, 16:48]
        assert 124 <= centre.min() <= centre.max() <= 131


@pytest.mark.parametrize("factors", [(0.8, 0.8), (0.49, 0.49), (0.25, 0.25), (0.3, 1), (1, 0.6)])
@pytest.mark.parametrize("warp", [ops.Rotate(30), ops.ShearX(20), ops.Zoom(0.9)])
@pytest.mark.parametrize("order", [1, -1])
def test_a_shrink_and_a_warp_merge_in_either_order(factors, warp, order):
    grid = np.dstack(np.mgrid[:160, :192]).astype(np.float32)
    chain = [ops.Scale(*factors), warp][::order]
    positions = through(grid, [ops.Scale(*factors, antialias=False), warp][::order], False)
    truth, inside = waves(positions[..., 0], positions[..., 1]), away_from_fill((160, 192), chain)
    results = both(waves(grid[..., 0], grid[..., 1]).astype(np.float32), chain)
    merged, apart = (np.abs(result - truth)[inside].mean() for result in results)
    assert merged < apart if order == 1 else merged <= apart + 1e-5
    assert "inexact" in known(160, 192).map(chain).explain()


@pytest.mark.parametrize("factor", [0.5, 0.4, 0.25, 0.15])
@pytest.mark.parametrize("axis", [0, 1])
def test_stripes_do_not_alias_when_a_warp_follows_the_shrink(factor, axis):
    stripes = (np.indices((200, 200))[axis] % 2 * 255).astype(np.uint8)
    scale = ops.Scale(*[factor, 1][:: 1 - 2 * axis])
    centre = through(stripes, [scale, ops.Rotate(25), ops.Zoom(0.7), ops.CropSize(10)])
    assert 118 <= centre.min() <= centre.max() <= 137


@pytest.mark.parametrize("dtype", [np.uint8, np.uint16, np.float32])
@pytest.mark.parametrize("factors", [(0.7, 0.7), (0.2, 0.3), (0.9, 0.2)])
def test_a_window_on_a_merged_shrink_has_the_bytes_of_the_whole(dtype, factors):
    image = noise(70, 90, 3, dtype=dtype)[::-1, ::-1]
    for chain in (ops.Scale(*factors), ops.Rotate(20)), (ops.Rotate(20), ops.Scale(*factors)):
        whole = MergedWarps(chain)(image)
        part = MergedWarps((*chain, ops.Crop(5, 6, 7, 8), ops.FlipX()))(image)
        assert_equal(part, whole[5:12, 6:14][:, ::-1])
    dot = MergedWarps((ops.Scale(*factors), ops.Rotate(20, expand=False)))(image[:1])
    assert dot.shape[0] == 1 and dot.any()


@pytest.mark.parametrize(
    "chain",
    [
        [ops.Zoom(2, fill=9), ops.Zoom(0.5, fill=9)],
        [ops.Scale(0.18), ops.Rotate(20, fill=9)],
        [ops.Rotate(20, fill=9), ops.Scale(0.18)],
        [ops.Rotate(20, fill=9), ops.CropSize(20), ops.Rotate(-20, fill=9)],
        [
            ops.Resize(80),
            ops.Crop(3, 5, 30, 40),
            ops.Pad(6, 9),
            ops.Zoom(1.1, fill=9),
        ],
    ],
)
def test_what_a_step_cuts_off_stays_cut_off(chain):
    merged, apart = both(np.full((40, 40), 200, np.uint8), chain)
    assert set(np.unique(merged)) == {9, 200}
    assert (merged[apart == 9] == 9).all() and (merged[apart == 200] == 200).all()


@pytest.mark.parametrize(
    "chain",
    [
        [ops.Resize((8, 8)), ops.Resize((64, 64))],
        [ops.Zoom(0.5), ops.Rotate(90), ops.Scale(1, 2)],
        [ops.Rotate(30), ops.CacheImage(), ops.Rotate(-30)],
        [ops.Rotate(30, expand=False), ops.CacheImageInto(np.empty((64, 64), "u1")), ops.Zoom(2)],
        [ops.Rotate(30), ops.Rotate(-30, fill=1)],
        [ops.Rotate(30), ops.Rotate(-30, interpolation="nearest")],
        [ops.Rotate(30, border="replicate"), ops.Rotate(-30, border="replicate")],
        [ops.Rotate(30), ops.Resize(9, coordinates="tf_crop_and_resize", roi=(0, 0, 1, 1))],
        [ops.Rotate(30), ops.Resize(20, "bicubic")],
        [ops.Rotate(30), ops.RandomResizedCrop(20), ops.Rotate(30)],
        [ops.Rotate(30), ops.Either(ops.RandomResizedCrop(20))],
        [ops.Rotate(30), ops.ElasticDistortion(4), ops.Rotate(30)],
    ],
)
def test_these_are_never_merged(chain):
    assert_equal(*both(noise(64, 64), chain))


def test_steps_that_are_known_to_stay_apart_are_not_marked():
    shrink, enlarge = ops.Resize((8, 8)), ops.Resize((99, 99))
    assert "inexact" not in known(64, 64).map([ops.FlipX(), shrink, enlarge]).explain()
    assert "inexact" in known(64, 64).map([ops.FlipX(), enlarge, ops.FlipX(), shrink]).explain()
    for other in ops.Rotate((1, 9), fill=1), ops.Rotate((1, 9), interpolation="nearest"):
        assert "inexact" not in known(64, 64).map([ops.Rotate((1, 9)), other]).explain()


def test_an_enlargement_and_its_inverse_do_not_blur():
    image = noise(20, 20)
    assert_equal(through(image, [ops.Scale(2), ops.Scale(0.5)]), image)


def test_either_takes_part():
    image = noise(30, 30)
    chain = [ops.Either(ops.Rotate(30), ops.Rotate(30)), ops.Rotate(-30), ops.CropSize(30)]
    assert_equal(through(image, chain), image)


def test_merging_is_decided_for_each_sample():
    chain = [ops.Scale([0.5, 2]), ops.Resize((90, 90)), ops.Rotate(9)]
    dataset = df.FromSequence([noise(30, 30)] * 12).map(chain)
    results = {row["image"].tobytes() for row in dataset.loader(num_workers=0)}
    shrunk = through(ops.Scale(0.5)(noise(30, 30)), chain[1:])
    assert len(results) == 2 and shrunk.tobytes() in results
