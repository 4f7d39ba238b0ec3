"""open_clip's `image_transform` against open_clip itself."""

import numpy as np
import pytest
from open_clip.transform import image_transform

from dataflow.ops.deferred import open_deferred
from dataflow.ops.foreign.drop_in import drop_in
from tests.support.foreign import (
    assert_close,
    assert_same_distribution,
    assert_translated,
    jpeg,
    mapped,
    opened,
    seed_all,
)
from tests.support.pipelines import picture

TWO_LEVELS = 2 / 255 / 0.26 + 1e-5


@pytest.mark.parametrize("size", [32, (24, 37)])
@pytest.mark.parametrize("mode", ["shortest", "longest", "squash"])
def test_evaluation_gives_open_clips_pixels(mode, size):
    assert_translated(image_transform(size, False, resize_mode=mode, fill_color=7), TWO_LEVELS)


@pytest.mark.parametrize("mode", ["RGB", "L", "CMYK"])
def test_a_seed_gives_open_clips_own_crop_in_any_mode(mode):
    transform, data = image_transform(16, True), jpeg(mode=mode)
    fast = drop_in(transform)
    for seed in range(10):
        seed_all(seed)
        ours = fast(open_deferred(data))
        seed_all(seed)
        assert_close(ours, transform(opened(data)), TWO_LEVELS)


@pytest.mark.filterwarnings("ignore:Unused augmentation cfg")
def test_colour_jitter_and_grey_have_open_clips_distribution():
    options = {
        "color_jitter": (0.4, 0.4, 0.4, 0.1),
        "color_jitter_prob": 0.7,
        "gray_scale_prob": 0.3,
    }
    transform = image_transform(16, True, 0.5, 0.5, aug_cfg={"scale": (0.3, 1), **options})
    image, fast = picture(1, 24, 32), drop_in(transform)

    def summaries(images):
        return [
            (*one.mean((1, 2)), one.std(), np.ptp(one, 0).mean()) for one in map(np.asarray, images)
        ]

    seed_all(0)
    theirs = summaries(transform(image) for _ in range(300))
    assert "as it is" not in fast.describe()
    assert_same_distribution(summaries(fast(image) for _ in range(300)), theirs)
    assert_same_distribution(summaries(mapped(np.asarray(image), transform, 300)), theirs)
