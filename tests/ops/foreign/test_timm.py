"""timm's `create_transform` against timm itself."""

import copy
import pickle
import random
import re

import numpy as np
import pytest
import timm
import torch
from timm.data import auto_augment, create_transform, random_erasing, transforms

import dataflow as df
from dataflow.core.geometry import Size
from dataflow.core.rng import Rng
from dataflow.ops.deferred import open_deferred
from dataflow.ops.foreign.drop_in import drop_in
from dataflow.ops.foreign.libraries import timm_ops
from dataflow.ops.foreign.translate import translate
from tests.support.foreign import (
    assert_close,
    assert_same_distribution,
    assert_translated,
    jpeg,
    mapped,
    opened,
    seed_all,
)
from tests.support.pipelines import STD, picture

TWO_LEVELS = 2 / 255 / min(STD) + 1e-5
IMAGE = picture(1, 24, 32)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"crop_mode": "squash", "interpolation": "bicubic"},
        {"crop_mode": "border", "crop_pct": 1.0},
        {"crop_mode": "border", "input_size": (3, 24, 37)},
        {"input_size": (3, 24, 37), "crop_pct": 0.9},
        {"crop_border_pixels": 3, "crop_pct": 1.15},
        {"use_prefetcher": True},
        {"normalize": False},
        {"is_training": True, "no_aug": True, "interpolation": "random"},
    ],
    ids=str,
)
def test_evaluation_gives_timms_pixels(options):
    in_levels = options.keys() & {"use_prefetcher", "normalize"}
    assert_translated(
        create_transform(**{"input_size": 32, **options}), 1 if in_levels else TWO_LEVELS
    )


@pytest.mark.parametrize("name", auto_augment.NAME_TO_OP)
def test_each_step_gives_timms_pixels(name, monkeypatch):
    monkeypatch.setattr(random, "uniform", lambda low, high: (low + high) / 2)
    monkeypatch.setattr(Rng, "uniform", lambda rng, low, high: (low + high) / 2)
    options = {"translate_const": 9, "img_mean": (9, 99, 199), "interpolation": 3}
    geometric = name.startswith(("Rotate", "Shear", "Translate"))
    for magnitude in (3, 7, 10, 23):
        step = auto_augment.AugmentOp(name, 1, magnitude, {**options, "magnitude_max": 20})
        (op,) = translate([step])
        seed_all(0)
        ours = {op(np.asarray(IMAGE), seed=seed).tobytes() for seed in range(9)}
        theirs = {step(IMAGE).tobytes() for _ in range(9)}
        assert len(ours) == len(theirs)  # One for each sign.
        for wanted in theirs:
            gaps = [
                np.frombuffer(one, "u1") - np.frombuffer(wanted, "u1").astype(int) for one in ours
            ]
            # A warp is within a level, except where a position is all but on the border.
            assert min((abs(gap) > geometric).mean() for gap in gaps) <= 0.01 * geometric


def summary(image):
    pixels = np.asarray(image, float)
    halves = [half for axis in range(3) for half in np.array_split(pixels, 2, axis)]
    found = [*(half.mean() for half in halves), pixels.std(), *np.quantile(pixels, (0.1, 0.9))]
    # Many samples have one and the same value, which rounding may move a little.
    return found + np.random.normal(0, TWO_LEVELS / 4, len(found))


@pytest.mark.parametrize(
    "options",
    [
        {"interpolation": "random", "vflip": 0.3, "color_jitter": 0.5},
        {"auto_augment": "rand-m9-mstd0.5-inc1", "re_prob": 0.25, "re_mode": "pixel"},
        {"auto_augment": "augmix-m5-w4-d2"},
        {"auto_augment": "3a", "color_jitter": 0.3},
        {"color_jitter_prob": 0.5, "grayscale_prob": 0.3, "use_prefetcher": True},
        {"train_crop_mode": "rkrc", "color_jitter": None},
        {"train_crop_mode": "rkrr", "color_jitter": None},
    ],
    ids=str,
)
def test_training_has_timms_distribution(options):
    transform = create_transform(16, is_training=True, **options)
    seed_all(0)
    theirs = [transform(IMAGE) for _ in range(250)]
    ours = mapped(np.asarray(IMAGE), transform, 250)
    assert_close(ours[0], theirs[0], np.inf)
    assert_same_distribution(list(map(summary, ours)), list(map(summary, theirs)))


@pytest.mark.parametrize(
    "policy",
    [
        "rand-m9-mstd0.5-inc1",
        "rand-m7-n3-mstd101-p0.8",
        "rand-m12-mmax15-mstd2-tweights",
        "v0-mstd0.5",
        "original",
    ],
)
def test_a_policy_draws_timms_steps_and_magnitudes(policy, monkeypatch):
    (theirs,) = create_transform(16, True, auto_augment=policy, separate=True)[1].transforms
    (op,) = translate([theirs])
    names, drawn = sorted(auto_augment.NAME_TO_OP), []

    def note(name, magnitude):
        drawn.append((names.index(name), round(magnitude, 6)))
        return timm_ops.Action("Identity")

    monkeypatch.setattr(timm_ops, "timm_action", lambda name, x, *_: note(name, 10 * x))
    ours = [len(op.draw(Rng(seed), Size(16, 16))) for seed in range(4000)]
    our_steps, drawn = drawn, []
    for step in getattr(theirs, "ops", None) or [s for pair in theirs.policy for s in pair]:
        step.level_fn = lambda magnitude, _, name=step.name: note(name, magnitude)
        step.aug_fn = lambda count, *_, **__: count + 1
    seed_all(0)
    assert_same_distribution(np.c_[ours], np.c_[[theirs(0) for _ in range(4000)]])
    assert_same_distribution(our_steps, drawn)


@pytest.mark.parametrize("blended", [False, True])
def test_augmix_blends_as_timm_does(blended):
    theirs = auto_augment.AugMixAugment([auto_augment.AugmentOp("Invert", 1)], 1, 3, 1, blended)
    (op,) = translate([theirs])
    weights, share = np.float32([0.2, 0.5, 0.3]), np.float32(0.7)
    object.__setattr__(op, "draw", lambda *_: ([[timm_ops.Action("Invert")]] * 3, weights, share))
    wanted = (theirs._apply_blended if blended else theirs._apply_basic)(IMAGE, weights, share)
    assert_close(op(np.asarray(IMAGE)), wanted, 1)


@pytest.mark.parametrize(("mode", "count"), [("const", 1), ("rand", 3), ("pixel", 2)])
def test_erasing_covers_what_timms_does(mode, count):
    theirs = random_erasing.RandomErasing(0.8, mode=mode, max_count=count, device="cpu")
    (op, _) = translate([theirs])

    def covered(image):
        mask = image != 9
        return mask.mean(), mask.any((0, 1)).sum(), len(np.unique(image)), image.min().round(2)

    seed_all(0)
    wanted = [covered(theirs(torch.full((3, 12, 20), 9.0)).numpy()) for _ in range(600)]
    blank = np.full((12, 20, 3), 9, np.float32)
    assert_same_distribution(
        [covered(op(blank, seed=s).transpose(2, 0, 1)) for s in range(600)], wanted
    )


@pytest.mark.parametrize("interpolation", ["bilinear", "random"])
def test_a_seed_gives_timms_own_crop(interpolation):
    transform = create_transform(16, True, color_jitter=None, interpolation=interpolation)
    fast, data = drop_in(transform), jpeg()
    for seed in range(30):
        seed_all(seed)
        ours = fast(open_deferred(data))
        seed_all(seed)
        assert_close(ours, transform(opened(data)), TWO_LEVELS)


def test_separate_parts_hand_each_other_what_timms_do():
    parts = create_transform(16, True, auto_augment="augmix-m3", re_prob=1, separate=True)
    crop, augment, finish = map(drop_in, parts)
    cropped = crop(open_deferred(jpeg()))
    assert (cropped.mode, cropped.size) == ("RGB", (16, 16))
    assert finish(augment(cropped)).shape == mapped(jpeg(), parts)[0].shape == (3, 16, 16)


def test_a_pipeline_is_fused_and_survives_pickling(folder):
    transform = create_transform(
        16, True, auto_augment="rand-m9", re_prob=1, interpolation="random"
    )
    dataset = df.ImageFolder(folder).map(transform)
    assert re.search(r"Fused\(Decode.*TimmRandomSteps.*TimmErasing.*ToLayout", dataset.explain())
    assert_close(pickle.loads(pickle.dumps(dataset))[3]["image"], dataset[3]["image"], 0)


def runs_as_it_is(step):
    return drop_in(step) is None and "as it is" in translate([step])[0].describe()


def test_what_we_do_not_know_runs_as_it_is(monkeypatch):
    policy = auto_augment.rand_augment_transform("rand-m9")
    assert not runs_as_it_is(policy) and not runs_as_it_is(copy.deepcopy(policy))
    assert runs_as_it_is(type("Mine", (auto_augment.RandAugment,), {})(policy.ops))
    assert runs_as_it_is(transforms.RandomResizedCropAndInterpolation(8, interpolation="hamming"))
    newer = transforms.TrimBorder(2)
    newer.sides = "top"
    assert runs_as_it_is(newer)
    with monkeypatch.context() as patch:
        patch.setattr(timm, "__version__", "2.0.0")
        assert runs_as_it_is(policy)
    policy.ops[0].aug_fn = lambda image, *_, **__: image
    assert "as it is" in translate([policy])[0].describe()
    assert "RandAugment as it is" in drop_in(policy).describe()  # Its other steps are still fused.


def test_a_mask_moves_with_the_image_or_is_refused():
    image = np.random.default_rng(0).integers(0, 20, (24, 32, 3), np.uint8)
    rows = df.FromSequence([{"image": image, "mask": image[..., 0]}]).roles(mask="mask")
    done = rows.map(transforms.RandomCropOrPad(16))[0]
    assert done["mask"].shape == (16, 16) and np.array_equal(done["mask"], done["image"][..., 0])
    with pytest.raises(df.DataflowError, match="no mask fits"):
        rows.map(auto_augment.augment_and_mix_transform("augmix-m3")).loader()
