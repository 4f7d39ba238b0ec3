import cv2
import numpy as np
import pytest

from dataflow import ops
from tests.support.chains import assert_equal, distance, noise


def test_worked_values():
    image = 10 * np.arange(25, dtype=np.uint8).reshape(5, 5)
    centres = set()
    for seed in range(40):
        result = ops.ElasticDistortion(3)(image, seed=seed)
        assert_equal(result[[0, -1]], image[[0, -1]])
        assert_equal(result[:, [0, -1]], image[:, [0, -1]])
        centres.add(result[2, 2])
    assert centres == {60, 80, 160, 180}


@pytest.mark.parametrize("pin", [False, True])
def test_the_grids_are_blurred_as_by_opencv(pin):
    op = ops.ElasticDistortion(5, 7, scale=0.3, sigma=1.2, iterations=2, pin_edges=pin)
    inner = np.pad(np.ones((3, 5)), 1) if pin else 1
    drawn = ops.Rng(5).generator().uniform(-1, 1, (2, 5, 7))
    for grid, actual in zip(drawn, op.draw(ops.Rng(5), ops.Size(9, 9)), strict=True):
        for _ in range(2):
            grid = cv2.GaussianBlur(grid * inner, (9, 9), 1.2, borderType=cv2.BORDER_REPLICATE)
        grid = grid * inner
        assert distance(actual, 0.3 * grid / np.linalg.norm(grid)) < 1e-9


def test_a_shift_is_a_share_of_the_size_and_the_grid_is_bilinear():
    grids = np.zeros((2, 3, 3))
    grids[0, 1, 1], grids[1, 1, 1] = 0.2, -0.1
    remap = ops.ElasticDistortion(3).warp(ops.Size(5, 9), grids)
    ys, xs = remap.to_input(np.array([2, 1, 0]), np.array([4, 2, 4]))
    assert ys == pytest.approx([2 - 1, 1 - 0.25, 0])
    assert xs == pytest.approx([4 + 0.9, 2 + 0.225, 4])


def test_no_strength_changes_nothing():
    image = noise(6, 7, 3)
    assert_equal(ops.ElasticDistortion(4, scale=0)(image), image)
