"""Images and conversions for the tests of the colour kernels and ops."""

import numpy as np
import pytest
from PIL import Image

from dataflow.core.geometry import Size
from dataflow.core.rng import DRAW_STREAM, Rng, derive
from dataflow.core.rows import Context, Row
from dataflow.core.spec import RowSpec, Spec
from dataflow.kernels import native
from dataflow.ops.base import OpInput

SIZES = [(1, 1), (1, 7), (5, 1), (2, 2), (3, 3), (9, 11), (37, 53)]


@pytest.fixture(params=native.PATHS)
def on_every_path(request, use_kernels):
    use_kernels(request.param)
    assert (native.extension("color") is None) == (request.param == "python")


def noise_image(height=24, width=31, channels=3, seed=0):
    return np.random.default_rng(seed).integers(0, 256, (height, width, channels), np.uint8)


def strided_images(channels=(1, 3)):
    """Small images that are packed, mirrored, cropped and planar, all read-only."""
    for count in channels:
        for seed, (height, width) in enumerate(SIZES):
            image = noise_image(height, width, count, seed)
            cropped = noise_image(height + 2, width + 3, count, seed)[1:-1, 2:-1]
            planar = image.transpose(2, 0, 1).copy().transpose(1, 2, 0)
            for view in (image, image[::-1, ::-1], cropped, planar):
                view.flags.writeable = False
                yield view


def to_float(image):
    return image.astype(np.float32) / np.float32(255)


def to_pillow(image):
    return Image.fromarray(np.ascontiguousarray(image[..., 0] if image.shape[2] == 1 else image))


def from_pillow(image):
    return np.atleast_3d(np.asarray(image))


def to_tensor(image):
    import torch

    return torch.from_numpy(image.transpose(2, 0, 1).copy())


def from_tensor(tensor):
    return tensor.numpy().transpose(1, 2, 0)


def largest_gap(ours, theirs):
    assert ours.shape == theirs.shape
    assert ours.dtype == theirs.dtype
    return np.abs(ours.astype(np.float64) - theirs).max()


def draw_of(op, seed, size=(24, 31)):
    """What `op(image, seed=seed)` draws."""
    return op.draw(Rng(derive(seed, DRAW_STREAM)), Size(*size))


def assert_follows(ours, image, transform, pillow=0, tensor=1, floats=2e-4):
    """Compare `ours` with a torchvision transform, on Pillow's image and both kinds of tensor."""
    assert largest_gap(ours(image), from_pillow(transform(to_pillow(image)))) <= pillow
    for pixels, tolerance in ((image, tensor), (to_float(image), floats)):
        if tolerance is not None:
            expected = from_tensor(transform(to_tensor(pixels)))
            assert largest_gap(ours(pixels), expected) <= tolerance


def assert_same_distribution(ours, theirs):
    """A two-sample Kolmogorov-Smirnov test, which equal distributions fail once in 10,000 times."""
    ours, theirs = np.sort(ours), np.sort(theirs)
    points = np.concatenate([ours, theirs])
    shares = [np.searchsorted(values, points, "right") / len(values) for values in (ours, theirs)]
    assert np.abs(shares[0] - shares[1]).max() < 2.23 * np.sqrt(1 / len(ours) + 1 / len(theirs))


def assert_shares(draws, expected):
    """Each outcome is as frequent as `expected` says, within four standard deviations."""
    assert set(draws) == set(expected)
    for outcome, share in expected.items():
        spread = np.sqrt(share * (1 - share) / len(draws))
        assert abs(draws.count(outcome) / len(draws) - share) <= 4 * spread, outcome


def with_mask(op, image, mask, seed):
    """The image and its mask after `op`."""
    specs = {"image": Spec(role="image"), "mask": Spec(role="mask")}
    row = Row({"image": image.copy(), "mask": mask.copy()}, derive(seed, DRAW_STREAM), Context())
    op._bind(OpInput(RowSpec(specs), tuple(specs)))(row)
    assert row.error is None
    return row.values["image"], row.values["mask"]
