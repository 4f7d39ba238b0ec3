"""Every library's translation: at sharp edges, and with all that a pipeline can do."""

import pickle

import albumentations as A
import numpy as np
import pytest
import transformers
from open_clip.transform import image_transform
from PIL import Image, ImageOps
from timm.data import create_transform
from torchvision import transforms as v1
from torchvision.transforms import v2

import dataflow as df
from dataflow import ops
from dataflow.ops.foreign.drop_in import drop_in
from tests.support.foreign import assert_close, mapped
from tests.support.pipelines import assert_same, epochs

BICUBIC, LANCZOS = v1.InterpolationMode.BICUBIC, v1.InterpolationMode.LANCZOS
IN_LEVELS = {"mean": (0, 0, 0), "std": (1 / 255,) * 3}


def edges(height, width):
    """Black and white squares, on which bicubic overshoots and is clipped."""
    squares = np.random.default_rng(0).integers(0, 2, (height // 3, width // 3, 3), np.uint8)
    return 255 * squares.repeat(3, 0).repeat(3, 1)


def processor(name):
    options = {f"image_{key}": value for key, value in IN_LEVELS.items()}
    return getattr(transformers, name)(size={"height": 40, "width": 40}, **options)


@pytest.mark.parametrize(
    "transform",
    [
        v1.Resize((40, 40), BICUBIC),
        v2.Resize(36, LANCZOS),
        v2.RandomResize(36, 37, BICUBIC),
        v2.RandomShortestSize(36, None, BICUBIC),
        v2.ScaleJitter((99, 99), (0.71, 0.71), BICUBIC),
        v1.RandomResizedCrop(40, (9, 9), (0.1, 9), BICUBIC),
        v2.Compose([v2.ToImage(), v2.Resize((40, 40), BICUBIC)]),
        create_transform(36, interpolation="bicubic", **IN_LEVELS),
        create_transform(80, interpolation="bicubic", crop_mode="border", **IN_LEVELS),
        create_transform(
            40,
            True,
            False,
            None,
            (9, 9),
            (0.1, 9),
            0,
            0,
            None,
            interpolation="bicubic",
            **IN_LEVELS,
        ),
        image_transform(36, False, **IN_LEVELS),
        image_transform(80, False, resize_mode="longest", **IN_LEVELS),
        processor("SiglipImageProcessor"),
        processor("SiglipImageProcessorPil"),
    ],
)
def test_resizing_is_within_two_levels_whichever_side_shrinks_more(transform):
    def pixels(result):
        return result["pixel_values"][0] if hasattr(result, "pixel_values") else result

    for array in edges(120, 45), edges(45, 120):
        image = Image.fromarray(array)
        wanted = pixels(transform(image))
        assert_close(mapped(array, transform)[0], wanted, 2.001)
        assert_close(pixels((drop_in(transform) or transform)(image)), wanted, 2.001)


def test_our_own_resize_follows_pillows_order_only_when_asked():
    array = edges(120, 45)
    wide_first = Image.fromarray(array).resize((40, 120), 3).resize((40, 40), 3)
    tall_first = Image.fromarray(array).resize((45, 40), 3).resize((40, 40), 3)
    assert_close(ops.Resize((40, 40), "bicubic")(array), wide_first, 2)
    assert_close(ops.Resize((40, 40), "bicubic", pillow_order=True)(array), tall_first, 2)


def test_a_drop_in_picks_the_nearest_pixels_that_pillow_picks():
    transform = v1.Compose([v1.Resize((21, 21), v1.InterpolationMode.NEAREST), v1.PILToTensor()])
    fast, noise = drop_in(transform), np.random.default_rng(0).integers(0, 256, (99, 99), np.uint8)
    for side in range(2, 99):
        mask = Image.fromarray(noise[:side, :side])
        assert_close(fast(mask), transform(mask), 0)


def pipelines():
    yield create_transform(16, True, auto_augment="rand-m9", re_prob=1, interpolation="random")
    yield create_transform(16, True, auto_augment="augmix-m3", train_crop_mode="rkrr")
    yield create_transform(16, True, auto_augment="v0", gaussian_blur_prob=0.5, use_prefetcher=True)
    yield create_transform((3, 16, 20), crop_mode="border", interpolation="bicubic")
    yield image_transform(16, True)
    yield image_transform(16, False, resize_mode="longest")
    yield processor("ViTImageProcessor")
    yield transformers.CLIPImageProcessorPil(size={"shortest_edge": 16}, crop_size=16)
    yield v1.Compose([v1.RandomCrop(30), ImageOps.mirror, *image_transform(16, True).transforms])


def test_workers_pickles_and_passes_change_no_byte(folder):
    steps = [A.RandomResizedCrop((8, 8)), A.ColorJitter(), A.GaussNoise(), A.Normalize()]
    noisy = A.Compose(steps), v2.Compose([v2.CenterCrop(8), v2.ToImage(), v2.GaussianNoise()])
    views = [
        df.ImageFolder(folder).map(transform).select("image").rename(image=f"view{number}")
        for number, transform in enumerate([*pipelines(), *noisy])
    ]
    dataset = df.Zip(views).shuffle().batch(4)
    wanted = epochs(dataset, num_workers=0)
    assert_same(epochs(dataset, num_workers=0, optimize=False), wanted)
    assert_same(epochs(pickle.loads(pickle.dumps(dataset)), num_workers=1), wanted)
    assert (
        dataset.explain().count("as it is") == 6
    )  # The mirror and the noises, as written and as run.


def test_yaml_keeps_the_bytes_or_says_why_not(folder, tmp_path):
    files, path = df.ImageFolder(folder), tmp_path / "pipeline.yaml"
    dataset = files.map(create_transform(16, True, interpolation="random")).batch(4)
    path.write_text(dataset.to_yaml())
    assert_same(epochs(df.from_yaml(path), num_workers=0), epochs(dataset, num_workers=0))
    dataset = files.map(create_transform(16, True, auto_augment="rand-m9")).batch(4)
    with pytest.raises(df.DataflowError, match="another library's transform"):
        dataset.to_yaml()
    arguments = "{input_size: 16, is_training: true, auto_augment: rand-m9}"
    steps = f"[map: [{{import: timm.data.create_transform, args: {arguments}}}], batch: 4]"
    path.write_text(f"source: {{ImageFolder: '{folder}'}}\nsteps: {steps}")
    named = df.from_yaml(path, allow_import=True)
    assert_same(epochs(named, num_workers=0), epochs(dataset, num_workers=0))
