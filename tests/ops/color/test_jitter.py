import itertools

import numpy as np
import pytest
import torch
from torchvision.transforms import v2

from dataflow import ops
from tests.support.colors import (
    assert_follows,
    assert_same_distribution,
    assert_shares,
    draw_of,
    noise_image,
    to_tensor,
)

NAMES = ("brightness", "contrast", "saturation", "hue")


def replay(steps):
    def transform(image):
        for name, factor in steps:
            image = getattr(v2.functional, f"adjust_{name}")(image, factor)
        return image

    return transform


@pytest.mark.parametrize("channels", [1, 3])
@pytest.mark.parametrize("name", NAMES[:3])
@pytest.mark.parametrize("factor", [0, 0.4, 1.7])
def test_one_factor_follows_torchvision(name, factor, channels):
    op = ops.ColorJitter(**{name: (factor, factor)})
    assert_follows(op, noise_image(channels=channels), replay([(name, factor)]))


@pytest.mark.parametrize("channels", [1, 3])
@pytest.mark.parametrize("turns", [-0.5, -0.1, 0.02, 0.5])
def test_hue_follows_torchvision(turns, channels):
    op = ops.ColorJitter(hue=(turns, turns))
    # torchvision's own two paths are this far apart, since Pillow's hue has only 8 bits.
    assert_follows(op, noise_image(channels=channels), replay([("hue", turns)]), tensor=20)


@pytest.mark.parametrize("amounts", [(0.8, 0.8, 0.8, 0.2), (0.8, 0.8)])
def test_a_whole_jitter_equals_pillow(amounts):
    op = ops.ColorJitter(*amounts)
    for seed in range(40):
        steps = replay(draw_of(op, seed))
        assert_follows(
            lambda image, seed=seed: op(image, seed=seed),
            noise_image(),
            steps,
            tensor=None,
            floats=1e-3,
        )


def test_jitter_draws_as_torchvision_does():
    torch.manual_seed(0)
    arguments = (1.4, (0.2, 0.7), 0.2, 0.1)
    op, reference = ops.ColorJitter(*arguments), v2.ColorJitter(*arguments)
    ours = [dict(draw_of(op, seed)) for seed in range(3000)]
    theirs = [reference.make_params([]) for _ in range(2000)]
    for name in NAMES:
        assert_same_distribution([d[name] for d in ours], [d[f"{name}_factor"] for d in theirs])
    assert_shares([tuple(d) for d in ours], dict.fromkeys(itertools.permutations(NAMES), 1 / 24))


def test_a_jitter_of_nothing_draws_no_step():
    assert draw_of(ops.ColorJitter(0, (1, 1), None, 0), 0) == []


def test_every_order_of_the_channels_is_as_likely():
    pixel, op = np.arange(3, dtype=np.uint8).reshape(1, 1, 3), ops.RandomChannelPermutation()
    orders = [tuple(op(pixel, seed=seed).ravel().tolist()) for seed in range(600)]
    assert_shares(orders, dict.fromkeys(itertools.permutations(range(3)), 1 / 6))


def test_photometric_distortion_equals_pillow_up_to_the_order_of_the_channels():
    op, image = ops.RandomPhotometricDistort(), noise_image()
    reordered = 0
    for seed in range(40):
        drawn = draw_of(op, seed)
        expected = np.asarray(replay(drawn.steps)(v2.functional.to_pil_image(image)))
        orders = [(0, 1, 2)] if drawn.shuffle_key is None else itertools.permutations(range(3))
        result = op(image, seed=seed)
        assert any(np.array_equal(result, expected[..., order]) for order in orders)
        reordered += not np.array_equal(result, expected)
    assert reordered > 8


def test_photometric_distortion_draws_as_torchvision_does():
    torch.manual_seed(0)
    op, reference = ops.RandomPhotometricDistort(p=0.7), v2.RandomPhotometricDistort(p=0.7)
    ours = [dict(draw_of(op, seed).steps) for seed in range(2000)]
    theirs = [reference.make_params([to_tensor(noise_image(1, 1))]) for _ in range(1500)]
    for name in NAMES:
        factors = [d[f"{name}_factor"] or -9 for d in theirs]
        assert_same_distribution([d.get(name, -9) for d in ours], factors)
    assert_shares([list(d).index("contrast") for d in ours if len(d) == 4], {1: 0.5, 3: 0.5})


@pytest.mark.parametrize(
    "arguments",
    [{"brightness": -0.1}, {"contrast": (2, 1)}, {"saturation": (-1, 1)}, {"hue": 0.6}],
)
def test_a_bad_range_is_refused(arguments):
    with pytest.raises(ValueError, match=f"ColorJitter's {next(iter(arguments))}"):
        ops.ColorJitter(**arguments)
