"""For one seed, a drop-in makes its original's choices and leaves the generators as that does."""

import random

import numpy as np
import open_clip
import pytest
import torch
from timm.data import auto_augment, create_transform, random_erasing
from timm.data import transforms as timm_transforms
from torchvision import transforms as v1
from torchvision.transforms import v2

from dataflow.ops.deferred import open_deferred
from dataflow.ops.foreign.drop_in import drop_in
from tests.support.foreign import jpeg, opened, seed_all

both_versions = pytest.mark.parametrize("t", [v1, v2], ids=["v1", "v2"])


def outcome(transform, image, seed):
    seed_all(seed)
    result = transform(image)
    after = random.random(), np.random.rand(), torch.rand(()).item()
    return np.asarray(result, float), getattr(result, "info", None), after


def assert_draws_alike(transform, seeds=20, levels=0, outliers=0.0, modes=("RGB",), fused=True):
    """A warp may differ by more than `levels` where a position is all but on a pixel's edge."""
    fast = drop_in(transform)
    assert ("as it is" not in fast.describe()) == fused
    for mode in modes:
        data = jpeg(0, 30, 41, mode, icc_profile=b"profile")
        for seed in range(seeds):
            ours, *our_rest = outcome(fast, (open_deferred, opened)[seed % 2](data), seed)
            theirs, *their_rest = outcome(transform, opened(data), seed)
            assert our_rest == their_rest and ours.shape == theirs.shape, (mode, seed)
            assert (abs(ours - theirs) > levels).mean() <= outliers, (mode, seed)


@both_versions
def test_colour_steps_and_padding(t):
    steps = [t.RandomGrayscale(0.5), t.RandomSolarize(99), t.RandomPosterize(6), t.RandomInvert()]
    steps += [t.RandomAutocontrast(), t.RandomEqualize(), t.RandomAdjustSharpness(2)]
    steps += [t.ColorJitter(**{name: 0.3}) for name in ("brightness", "contrast", "saturation")]
    steps += [t.ColorJitter(hue=0.1), t.ColorJitter(0.4, 0, 0.2, 0.1), t.GaussianBlur(5)]
    steps += [t.Grayscale(1), t.Grayscale(3), t.Pad(2), t.Pad(2, padding_mode="edge")]
    steps += [t.CenterCrop(9), t.CenterCrop(35), t.Resize(20), t.RandomResizedCrop(9)]
    for step in [*steps, timm_transforms.CenterCropOrPad(9), timm_transforms.CenterCropOrPad(35)]:
        # A blur and a resize round otherwise.
        assert_draws_alike(t.Compose([step, t.RandomInvert(0)]), 4, 1, modes=("RGB", "L"))


@both_versions
@pytest.mark.parametrize(
    "arguments",
    [((30, 41),), ((30, 20),), ((9, 41),), (9, 0), (30, (1, 2, 3, 4)), (35, None, True, 9)]
    + [(32, 4, False, 0, mode) for mode in ("edge", "reflect", "symmetric")],
)
def test_random_crops(t, arguments):
    assert_draws_alike(t.Compose([t.RandomCrop(*arguments), t.RandomInvert(0)]), 4)


@both_versions
def test_containers(t):
    steps = [t.RandomGrayscale(0.5), t.ColorJitter(0.4), t.RandomCrop(20), t.RandomVerticalFlip()]
    nested = t.RandomApply([t.Compose(steps), t.RandomChoice(steps)], 0.7)
    for step in t.RandomChoice(steps, [1, 2, 3, 4]), t.RandomOrder(steps), nested:
        assert_draws_alike(step)


@both_versions
@pytest.mark.parametrize("policy", ["RandAugment", "TrivialAugmentWide", "AutoAugment"])
def test_torchvisions_policies(t, policy):
    assert_draws_alike(getattr(t, policy)(), 60, outliers=0.04, modes=("RGB", "L"))


@both_versions
@pytest.mark.parametrize("value", [7, "random"])
def test_torchvisions_erasing(t, value):
    erasing = t.RandomErasing(0.8, scale=(0.1, 0.9), value=value)
    steps = [t.PILToTensor(), t.ConvertImageDtype(torch.float32), erasing]
    assert_draws_alike(t.Compose(steps), levels=1e-6)


def test_a_step_whose_draws_we_cannot_repeat_runs_as_it_is():
    steps = [v2.RandomPhotometricDistort(), v2.RandomChannelPermutation(), v2.RandomRotation(9)]
    choice = v2.RandomChoice([*steps, v2.ColorJitter(0.3)])
    assert_draws_alike(v2.Compose([*steps, choice, v2.RandomInvert()]), fused=False)


@pytest.mark.parametrize(
    "policy",
    [
        *("rand-m9-mstd0.5-inc1", "rand-m7-n3-mstd101-p0.8", "rand-m12-mmax15-mstd2-tweights"),
        *("v0-mstd0.5", "original", "3a", "augmix-m5-w4-d2", "augmix-m3-b1"),
    ],
)
def test_timms_policies(policy):
    options = {"auto_augment": policy, "interpolation": "random", "color_jitter": None}
    # A warp is within a level, which a later step may enlarge.
    assert_draws_alike(create_transform(16, True, separate=True, **options)[1], 20, 3, 0.04)


@pytest.mark.parametrize("name", auto_augment.NAME_TO_OP)
def test_each_of_timms_steps(name):
    options = {"translate_const": 9, "img_mean": (9, 99, 199), "magnitude_max": 20}
    warps = name.startswith(("Rotate", "Shear", "Translate"))
    for magnitude in (3, 10, 23):
        step = auto_augment.AugmentOp(name, 1, magnitude, options)
        assert_draws_alike(step, 3, warps, 0.01 * warps)


@pytest.mark.parametrize(("mode", "count"), [("const", 1), ("rand", 3), ("pixel", 2)])
def test_timms_erasing(mode, count):
    erasing = random_erasing.RandomErasing(0.8, mode=mode, max_count=count, device="cpu")
    assert_draws_alike(v1.Compose([v1.ToTensor(), erasing]), levels=1e-6)


def test_open_clips_colour_steps():
    steps = open_clip.transform.color_jitter(0.3, 0.3, p=0.5), open_clip.transform.gray_scale(0.5)
    assert_draws_alike(v1.Compose(steps))
