import math

import numpy as np
import pytest
import torch
from PIL import Image, ImageEnhance, ImageOps
from torchvision.transforms import v2

from dataflow import ops
from dataflow.ops.color.policy_steps import learned_pairs
from tests.support.colors import (
    assert_same_distribution,
    assert_shares,
    draw_of,
    from_pillow,
    from_tensor,
    largest_gap,
    noise_image,
    to_float,
    to_pillow,
    to_tensor,
    with_mask,
)

GEOMETRIC = ("ShearX", "ShearY", "TranslateX", "TranslateY", "Rotate")
FACTORS = ("Brightness", "Color", "Contrast", "Sharpness")
FILL = (124, 116, 104)


def magnitude_of(action):
    """The number by which torchvision knows the action's amount."""
    if action.name in FACTORS:
        return action.amount - 1
    return action.amount / 255 if action.name == "Solarize" else action.amount


def replay(reference, image, action):
    return reference._apply_image_or_video_transform(
        image, action.name, magnitude_of(action), reference.interpolation, reference._fill
    )


def recorded_draws(reference, count, size):
    torch.manual_seed(0)
    draws = []

    def record(image, name, magnitude, **options):
        draws.append((name, int(magnitude) if name.startswith("Translate") else magnitude))
        return image

    reference._apply_image_or_video_transform = record
    image = Image.new("L", size[::-1])
    for _ in range(count):
        reference(image)
    return draws


@pytest.mark.parametrize("channels", [1, 3])
@pytest.mark.parametrize("interpolation", ["nearest", "bilinear", "bicubic"])
def test_each_step_follows_torchvision_on_pillow(interpolation, channels):
    options = {"interpolation": interpolation, "fill": FILL[:channels]}
    op, reference = ops.TrivialAugmentWide(**options), v2.TrivialAugmentWide(**options)
    image, seen = noise_image(40, 47, channels), set()
    for seed in range(150):
        (action,) = draw_of(op, seed, (40, 47))
        expected = from_pillow(replay(reference, to_pillow(image), action))
        gaps = np.abs(op(image, seed=seed).astype(int) - expected).max(2)
        seen.add(action.name)
        if action.name in ("ShearX", "ShearY", "Rotate"):
            # A position exactly between two pixels, or on the image's edge, may fall either way.
            assert (gaps > (interpolation != "nearest")).mean() < 0.03, action
        else:
            assert not gaps.any(), action
    assert len(seen) == 14


def test_the_colour_steps_follow_torchvision_on_floats():
    op, reference, image = ops.TrivialAugmentWide(), v2.TrivialAugmentWide(), noise_image()
    image = to_float(image) * np.float32(0.999)  # Off the thresholds, where rounding decides.
    for seed in range(150):
        (action,) = draw_of(op, seed)
        if action.name not in GEOMETRIC:
            expected = from_tensor(replay(reference, to_tensor(image), action))
            assert largest_gap(op(image, seed=seed), expected) < 2e-4, action


@pytest.mark.parametrize(
    ("name", "arguments"),
    [
        ("TrivialAugmentWide", {"num_magnitude_bins": 7}),
        ("RandAugment", {}),
        ("RandAugment", {"num_ops": 3, "magnitude": 15}),
        *(("AutoAugment", {"policy": policy}) for policy in v2.AutoAugmentPolicy),
    ],
)
def test_a_policy_draws_as_torchvision_does(name, arguments):
    op, size = getattr(ops, name)(**arguments), (100, 224)
    theirs = recorded_draws(getattr(v2, name)(**arguments), 2500, size)
    actions = [action for seed in range(2500) for action in draw_of(op, seed, size)]
    ours = [(action.name, magnitude_of(action)) for action in actions]
    ours, theirs = ([(n, round(m, 5)) for n, m in draws] for draws in (ours, theirs))
    outcomes = sorted(set(ours))
    assert outcomes == sorted(set(theirs))
    assert len(ours) == pytest.approx(len(theirs), rel=0.06)
    assert_same_distribution(*([*map(outcomes.index, draws)] for draws in (ours, theirs)))


@pytest.mark.parametrize("policy", v2.AutoAugmentPolicy)
def test_the_learned_pairs_are_the_published_ones(policy):
    expected = [[(n, p, m or 0) for n, p, m in pair] for pair in v2.AutoAugment(policy)._policies]
    assert learned_pairs(policy.value) == expected


def timm_step(image, action):
    """What timm asks of Pillow."""
    name, amount, _ = action
    options = {"resample": Image.Resampling.BICUBIC, "fillcolor": FILL}
    matrices = {
        "ShearX": (1, amount, 0, 0, 1, 0),
        "ShearY": (1, 0, 0, amount, 1, 0),
        "TranslateX": (1, 0, -amount, 0, 1, 0),
        "TranslateY": (1, 0, 0, 0, 1, -amount),
    }
    if name in matrices:
        return image.transform(image.size, Image.Transform.AFFINE, matrices[name], **options)
    if name in FACTORS:
        return getattr(ImageEnhance, name)(image).enhance(amount)
    if name == "Rotate":
        return image.rotate(amount, **options)
    if name == "SolarizeAdd":
        return image.point(lambda level: level + amount * (level < 128))
    if name == "Posterize":
        return image.point(lambda level: level >> 8 - amount << 8 - amount)
    return getattr(ImageOps, name.lower())(image, *([amount] if name == "Solarize" else []))


def test_each_of_timms_steps_follows_pillow():
    op, image = ops.TimmRandAugment(1, magnitude_std=5, p=1, fill=FILL), noise_image()
    for seed in range(200):
        (action,) = draw_of(op, seed)
        expected = from_pillow(timm_step(to_pillow(image), action))
        gaps = np.abs(op(image, seed=seed).astype(int) - expected).max(2)
        assert (gaps > (action.name in GEOMETRIC)).mean() <= 0.01 * (action.name in GEOMETRIC)


def test_timms_steps_at_full_strength():
    op = ops.TimmRandAugment(1, magnitude=10, magnitude_std=0, p=1)
    drawn = [draw_of(op, seed, (100, 200))[0] for seed in range(3000)]
    unsigned = {"AutoContrast": 0, "Equalize": 0, "Invert": 0, "Posterize": 0, "Solarize": 0}
    signed = {"Rotate": 30, "ShearX": 0.3, "ShearY": 0.3, "TranslateX": 90, "TranslateY": 45}
    expected = dict.fromkeys([*unsigned.items(), ("SolarizeAdd", 110)], 1 / 15)
    expected |= {(name, sign * most): 1 / 30 for name, most in signed.items() for sign in (1, -1)}
    expected |= {(name, factor): 1 / 30 for name in FACTORS for factor in (0.1, 1.9)}
    assert_shares([(name, round(amount, 9)) for name, amount, _ in drawn], expected)


def test_timms_defaults_apply_half_of_two_steps_at_a_clipped_normal_magnitude():
    op = ops.TimmRandAugment()
    drawn = [draw_of(op, seed) for seed in range(12000)]
    assert_shares([len(actions) for actions in drawn], {0: 0.25, 1: 0.5, 2: 0.25})
    shears = [a.amount for actions in drawn for a in actions if a.name.startswith("Shear")]
    expected = np.random.default_rng(0).normal(9, 0.5, 20000).clip(0, 10)
    assert_same_distribution(np.round(np.abs(shears) / 0.03, 9), expected)


def test_timms_default_fill_is_mid_grey_in_the_images_units():
    op = ops.TimmRandAugment(1, p=1)
    seed = next(seed for seed in range(99) if draw_of(op, seed)[0].name == "TranslateX")
    assert op(np.zeros((24, 31), np.uint8), seed=seed).max() == 128
    assert math.isclose(op(np.zeros((24, 31), np.float32), seed=seed).max(), 0.502, abs_tol=1e-3)


@pytest.mark.parametrize(
    "build",
    [
        lambda: ops.RandAugment(magnitude=31),
        lambda: ops.RandAugment(num_ops=-1),
        lambda: ops.TrivialAugmentWide(1),
        lambda: ops.TrivialAugmentWide(interpolation="lanczos"),
        lambda: ops.AutoAugment("mnist"),
        lambda: ops.TimmRandAugment(magnitude=11),
    ],
)
def test_a_bad_argument_is_refused(build):
    with pytest.raises(ValueError, match="must be"):
        build()


def test_a_mask_follows_the_geometric_steps_only():
    op, mask = ops.TrivialAugmentWide(fill=255), noise_image()[..., 0]
    for seed in range(60):
        image, result = with_mask(op, mask, mask, seed)
        moved = draw_of(op, seed)[0].name in GEOMETRIC
        np.testing.assert_array_equal(result, image if moved else mask)
