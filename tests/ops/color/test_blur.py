import numpy as np
import pytest
from PIL import ImageFilter
from torchvision.transforms import v2

from dataflow import ops
from tests.support.colors import (
    assert_follows,
    assert_same_distribution,
    assert_shares,
    draw_of,
    from_pillow,
    noise_image,
    to_pillow,
)


@pytest.mark.parametrize("channels", [1, 3])
@pytest.mark.parametrize(("size", "sigma"), [(23, 1.3), ((3, 9), 2.0), (5, 0.1)])
def test_gaussian_blur_follows_torchvision(size, sigma, channels):
    ours, theirs = ops.GaussianBlur(size, sigma), v2.GaussianBlur(size, sigma)
    assert_follows(ours, noise_image(channels=channels), theirs, pillow=1, floats=1e-5)


@pytest.mark.parametrize("channels", [1, 3])
@pytest.mark.parametrize("factor", [0, 0.5, 1.99])
def test_sharpness_follows_torchvision(factor, channels):
    ours, theirs = ops.RandomAdjustSharpness(factor, 1), v2.RandomAdjustSharpness(factor, 1)
    assert_follows(ours, noise_image(channels=channels), theirs, floats=1e-5)


def test_pillows_blur_equals_pillow():
    op, image = ops.PillowGaussianBlur(), noise_image()
    for seed in range(20):
        expected = to_pillow(image).filter(ImageFilter.GaussianBlur(draw_of(op, seed)))
        np.testing.assert_array_equal(op(image, seed=seed), from_pillow(expected))


def test_the_width_of_a_blur_is_uniform():
    uniform = np.linspace(0.1, 2, 5000)
    op, rare = ops.GaussianBlur(23), ops.PillowGaussianBlur(p=0.3)
    assert_same_distribution([draw_of(op, seed) for seed in range(2000)], uniform)
    radii = [draw_of(rare, seed) for seed in range(4000)]
    assert_shares([bool(radius) for radius in radii], {True: 0.3, False: 0.7})
    assert_same_distribution([radius for radius in radii if radius], uniform)


@pytest.mark.parametrize(
    "build",
    [
        lambda: ops.GaussianBlur(4),
        lambda: ops.GaussianBlur(100001),
        lambda: ops.GaussianBlur(3, 0),
        lambda: ops.GaussianBlur(3, (2, 1)),
        lambda: ops.PillowGaussianBlur(-1),
        lambda: ops.PillowGaussianBlur(1e9),
        lambda: ops.RandomAdjustSharpness(-1),
    ],
)
def test_a_bad_argument_is_refused(build):
    with pytest.raises(ValueError, match="must be"):
        build()
