from dataclasses import dataclass

import numpy as np
import pytest

import dataflow as df
from dataflow import ops
from tests.support.chains import (
    assert_equal,
    assert_exact,
    images,
    known,
    names,
    noise,
    optimized,
    through,
)


@dataclass(frozen=True)
class Darken(ops.PixelOp):
    per_channel = True

    def infer(self, spec):
        return spec.require(dtype=np.uint8)

    def draw(self, rng, size):
        return 2 + rng.integers(5)

    def apply(self, image, params):
        return image // params


@dataclass(frozen=True)
class Shift(ops.GeometricOp):
    x: float

    def warp(self, size, params):
        return ops.Warp(ops.Affine.translation(-self.x, 0), size)


class Scribble(ops.ImageOp):
    def apply(self, image, params):
        image[0] = 0
        return image


def test_what_a_class_gives_decides_its_modes():
    assert Scribble().modes == {"eager"}
    assert Darken().modes == {"eager", "lazy"}
    assert Shift(1).modes == {"eager", "lazy", "affine", "affineview", "affinemap"}


def test_users_ops_fuse_and_keep_their_bytes():
    dataset = known(8, 9, 3).map([Shift(1.5), Darken(), ops.FlipX(), ops.Normalize(0, 1)])
    assert names(optimized(dataset)) == ["Shift+Darken+FlipX+Normalize"]
    assert dataset.spec["image"].shape == (8, 9, 3)
    assert_exact(dataset)


def test_users_warps_merge():
    image = noise(4, 9)
    assert_equal(through(image, [Shift(0.5), Shift(0.5)])[:, 1:], image[:, :-1])


def test_infer_checks_each_sample_whose_spec_was_unknown():
    with pytest.raises(
        df.SampleError, match="Darken failed: it needs a uint8 image, but got float32"
    ):
        through(noise(2, 2, dtype=np.float32), [ops.FlipX(), Darken()])


class Halve(ops.ImageOp):
    def apply(self, image, params):
        return image[::2, ::2]


class Share(ops.PixelOp):
    per_channel = True

    def apply(self, image, params):
        return image / 255


@pytest.mark.parametrize("optimize", [False, True])
def test_an_op_without_infer_may_change_the_size_or_the_dtype(optimize):
    source = known(8, 8, 3)
    (batch,) = images(source.map([Halve(), Share(), ops.FlipY()]).batch(3), optimize)
    assert_equal(batch, images(source.batch(3))[0][:, 6::-2, ::2] / 255)


@pytest.mark.parametrize(("base", "field"), [(Halve, "size"), (Share, "dtype")])
def test_an_infer_that_is_wrong_is_named(base, field):
    class Wrong(base):
        def infer(self, spec):
            return spec

    with pytest.raises(df.SampleError, match=f"Wrong failed: its infer gives .* as the {field}"):
        images(known(8, 8, 3).map([Wrong(), ops.FlipX()]).batch(3))


def test_apply_cannot_write_to_its_input():
    with pytest.raises(ValueError, match="read-only"):
        Scribble()(noise(2, 2))
