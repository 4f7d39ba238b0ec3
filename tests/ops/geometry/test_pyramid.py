import cv2
import numpy as np
import pytest

import dataflow as df
from dataflow import ops
from tests.support.chains import assert_equal, known, noise, rows


@pytest.mark.parametrize(
    ("image", "replicated", "constant"),
    [
        ([[0, 10, 20, 30, 40]], [[3, 20, 36]], [[1, 7, 8]]),
        ([[0, 10, 20, 30, 40, 50]], [[10, 30, 46]], [[3, 11, 11]]),
        ([[255] * 4] * 4, [[255] * 2] * 2, [[224, 164], [164, 120]]),
    ],
)
def test_worked_values(image, replicated, constant):
    image = np.array(image, np.uint8)
    assert_equal(ops.PyramidDown()(image), replicated)
    assert_equal(ops.PyramidDown("constant")(image), constant)


@pytest.mark.parametrize("shape", [(1, 1), (8, 9), (37, 50, 3)])
def test_opencv_rounds_where_this_truncates(shape):
    for image, most in (noise(*shape), 1), (noise(*shape, dtype=np.float32), 1e-6):
        theirs = cv2.pyrDown(image[::-1, ::-1], borderType=cv2.BORDER_REPLICATE)[::-1, ::-1]
        above = theirs.astype(float) - ops.PyramidDown()(image)
        assert -1e-6 <= above.min() <= above.max() <= most


def test_levels_become_columns_that_later_ops_leave_alone():
    source = known(37, 50, 3)
    dataset = source.map([ops.GaussianPyramid(4), ops.FlipX()]).batch(3)
    (batch,), (plain,) = rows(dataset), rows(source.batch(3))
    assert_equal(batch["image"], plain["image"][:, :, ::-1])
    level = plain["image"][1]
    for number, size in enumerate([(19, 25), (10, 13), (5, 7)], 1):
        level = ops.PyramidDown()(level)
        assert_equal(batch[f"image_{number}"][1], level)
        assert dataset.spec[f"image_{number}"].shape == (None, *size, 3)


def test_alone_it_gives_the_levels():
    assert [a.shape for a in ops.GaussianPyramid(3)(noise(4, 1))] == [(4, 1), (2, 1), (1, 1)]
    assert len(ops.GaussianPyramid(1)(noise(4, 1))) == 1


def test_a_name_that_exists_is_refused():
    with pytest.raises(df.DataflowError, match="'image_1', which exists"):
        known(4, 4).map([ops.GaussianPyramid(2), ops.GaussianPyramid(2)]).loader()
