import math
from dataclasses import dataclass
from typing import Any

import numpy as np
import pytest

import dataflow as df
from dataflow import ops
from dataflow.ops import Affine, Warp
from tests.support.chains import assert_equal, noise, through


@dataclass(frozen=True)
class Mine(ops.GeometricOp):
    move: Any

    def warp(self, size, params):
        return self.move


@pytest.mark.parametrize(
    ("move", "message"),
    [
        (None, "must give a Warp"),
        (Affine(), "must give a Warp"),
        (Warp(np.eye(2), (4, 4)), "3x3"),
        (Warp(Affine(xx=math.nan), (4, 4)), "finite"),
        (Warp(Affine(), (0, 4)), "height"),
        (Warp(Affine(), (4, 2.5)), "width"),
        (Warp(Affine(), (4, 4), "cubic"), "interpolation"),
        (Warp(Affine(), (4, 4), border="wrap"), "border"),
        (Warp(Affine(xx=2), (4, 4), fill="red"), "fill"),
    ],
)
def test_a_bad_warp_is_refused_with_the_name_of_its_op(move, message):
    with pytest.raises(df.DataflowError, match=f"(?s)Mine.*{message}"):
        Mine(move)(noise(8, 8))
    with pytest.raises(df.SampleError, match=f"Mine failed.*{message}"):
        through(noise(8, 8), [Mine(move), ops.Rotate(5)])


def test_arrays_and_lists_serve_as_matrix_and_fill():
    image, matrix = noise(8, 8, 3), Affine(0.9, 0.2, 1)
    plain = Mine(Warp(matrix, (8, 8), fill=(1, 2, 3)))
    loose = Mine(Warp(np.reshape(matrix, (3, 3)), [8, 8], fill=[1, 2, 3]))
    assert_equal(through(image, [loose, loose]), through(image, [plain, plain]))


def test_a_warp_that_only_crops_is_an_exact_view():
    image, crop = noise(30, 30, 3), Mine(Warp(Affine.translation(2, 1), (4, 5)))
    assert_equal(crop(image), image[1:5, 2:7])
    assert np.shares_memory(crop(image), image)
    assert_equal(through(image, [ops.Resize(11), crop]), ops.Resize(11)(image)[1:5, 2:7])
