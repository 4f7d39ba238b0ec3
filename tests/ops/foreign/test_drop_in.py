"""Drop-ins against the transforms that they stand for, and what `.map` hands to foreign code."""

import contextlib
import copy
import io
import pickle
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from PIL import Image, ImageFilter, ImageOps
from torchvision import transforms as v1
from torchvision import tv_tensors
from torchvision.transforms import v2

import dataflow as df
from dataflow import ops
from dataflow.ops.deferred import is_deferred, open_deferred
from dataflow.ops.foreign.drop_in import DropIn, drop_in, swaps_in
from dataflow.ops.foreign.translate import translate_whole
from tests.support.foreign import assert_close, jpeg, opened, seed_all
from tests.support.pipelines import MEAN, STD, assert_same, epochs

pytestmark = pytest.mark.filterwarnings("ignore:The transform `ToTensor")
LEVEL = 1 / 255 / min(STD) + 1e-5


def usual(t=v1):
    crop = [t.RandomResizedCrop(16), t.RandomHorizontalFlip()]
    return t.Compose([*crop, t.ToTensor(), t.Normalize(MEAN, STD)])


def inputs():
    image = opened(jpeg())
    planes = v2.functional.pil_to_tensor(image)
    yield from (open_deferred(jpeg()), open_deferred(jpeg(mode="L")), image, np.array(image))
    yield from (image.convert(mode) for mode in ("L", "P", "RGBA", "I"))
    yield from (
        planes,
        tv_tensors.Image(planes),
        planes / 255,
        planes[None],
        tv_tensors.Mask(planes),
    )


def outcome(transform, value, seed):
    seed_all(seed)
    try:
        return transform(value)
    except Exception as error:
        return error


@pytest.mark.parametrize(
    "transform",
    [
        usual(v1),
        usual(v2),
        v1.Compose(
            [v1.Resize(20), v1.RandomCrop(16, 2), v1.RandomVerticalFlip(), v1.PILToTensor()]
        ),
        v1.Compose([v1.ToPILImage(), v1.Resize(20), v1.CenterCrop(16), v1.ToTensor()]),
        v1.Compose([v1.RandomResizedCrop(16, (0.9, 1)), v1.Grayscale()]),
        v1.Compose([v1.PILToTensor(), v1.Normalize(MEAN, STD)]),
        v1.Compose([v1.Resize(20), v1.RandomCrop(99), v1.ToTensor()]),
        v2.Compose([v2.ToImage(), v2.RandomResizedCrop(16), v2.ToDtype(torch.float32, True)]),
        v2.Compose([v2.Resize(16), v2.ToDtype(torch.float32, True), v2.Normalize(MEAN, STD)]),
        v2.Compose([v2.ToImage(), v1.Resize(16), v2.ToDtype(torch.uint8), v2.ToPureTensor()]),
        v2.Compose([v2.ToImage(), v2.ToDtype(torch.float16, True)]),
        torch.nn.Sequential(v1.Resize(16), v1.CenterCrop(9)),
        v1.ToTensor(),
        v2.Resize(16),
    ],
)
def test_a_drop_in_gives_what_the_original_gives_for_one_seed(transform):
    fast = drop_in(transform)
    for seed, (one, other) in enumerate(zip(inputs(), inputs(), strict=True)):
        ours, theirs = outcome(fast, one, seed), outcome(transform, other, seed)
        if isinstance(theirs, Image.Image):
            assert isinstance(ours, Image.Image) and ours.mode == theirs.mode
        else:
            assert type(ours) is type(theirs), seed
        if not isinstance(theirs, Exception):
            levels = 1 + ("Grayscale" in repr(transform))  # On a tensor it rounds otherwise.
            assert_close(ours, theirs, LEVEL if np.asarray(theirs).dtype.kind == "f" else levels)


@pytest.mark.parametrize("t", [v1, v2])
def test_seeding_twice_gives_an_image_and_its_palette_mask_one_crop(t):
    crop = t.Compose([t.RandomResizedCrop((31, 33)), t.RandomHorizontalFlip()])
    fast = drop_in(crop)
    image = Image.fromarray(np.add.outer(np.arange(60), 2 * np.arange(81)).astype("u1"))
    mask = image.convert("P")
    for seed in range(100):
        # Pillow resizes a palette image to the nearest pixel.
        assert_close(outcome(fast, image, seed), outcome(fast, mask, seed), 3)


def test_several_inputs_go_to_the_original():
    image, boxes = (
        opened(jpeg()),
        tv_tensors.BoundingBoxes([[0, 0, 81, 30]], format="XYXY", canvas_size=(60, 81)),
    )
    _, moved = drop_in(v2.Compose([v2.Resize((6, 9))]))(image, boxes)
    assert moved.tolist() == [[0, 0, 9, 3]]


def test_nothing_known_gives_none():
    mine = type("Mine", (v1.Resize,), {})(8)
    for thing in (
        mine,
        v1.Compose([mine, np.array]),
        v1.Normalize(MEAN, STD),
        len,
        None,
        torch.nn.ReLU(),
    ):
        assert drop_in(thing) is None


def test_an_unknown_step_costs_only_itself(folder):
    transform = v1.Compose([v1.Resize(20), ImageOps.mirror, v1.Resize(9), v1.RandomInvert(1)])
    fast = drop_in(transform)
    assert fast.describe() == "Compose: fused Resize, mirror as it is, fused Resize+RandomInvert"
    assert_close(fast(opened(jpeg())), transform(opened(jpeg())), 2)
    assert "Resize+RandomInvert translated once" in df.ImageFolder(folder).map(transform).explain()


def test_a_drop_in_follows_changes_and_is_copied_with_its_original():
    transform, image = usual(), opened(jpeg())
    fast = drop_in(transform)
    fast.transforms[0].size = (8, 9)
    assert fast(image).shape == (3, 8, 9)
    transform.transforms.insert(2, v1.CenterCrop(4))
    for each in fast, copy.deepcopy(fast), pickle.loads(pickle.dumps(fast)):
        assert type(each) is DropIn and each(image).shape == (3, 4, 4)
    fast.transforms = transform.transforms[:1]
    assert fast(image).size == (9, 8) and isinstance(fast, v1.Compose)


def test_swaps_are_made_in_place_until_their_last_user_leaves():
    transform, module = usual(), torch.nn.Module()
    module.resize = v2.Resize(8)
    inner = SimpleNamespace(views=[transform, {"small": (pair := (transform, 1))}], module=module)
    inner.loop = inner
    holder = SimpleNamespace(transform=transform, inner=inner, rows=[transform] * 1000)
    first = swaps_in(holder)
    assert [path for path, _ in first.found] == ["transform", "inner.module._modules['resize']"]
    with contextlib.ExitStack() as other_thread:
        with first:
            other_thread.enter_context(swaps_in(holder))
        assert inner.views[0] is inner.views[1]["small"][0] is holder.transform
        assert type(holder.transform) is type(module.resize) is DropIn
        assert holder.inner is inner and holder.rows[0] is transform
    assert holder.transform is inner.views[0] is transform and inner.views[1]["small"] is pair
    assert type(module.resize) is v2.Resize


def test_a_drop_in_equals_its_original():
    transform = usual()
    assert drop_in(transform) == transform == drop_in(transform) != usual()
    assert {transform: 1}[drop_in(transform)] == 1


class Counting:
    def __init__(self):
        self.resize, self.fused_calls = v1.Resize(8), 0

    def __call__(self, image):
        self.fused_calls += type(self.resize) is DropIn
        return self.resize(image)


def test_a_users_step_keeps_what_it_stores():
    transform = v1.Compose([step := Counting(), v1.ToTensor()])
    drop_in(transform)(opened(jpeg()))
    df.FromSequence([{"image": jpeg()}]).map(transform)[0]
    assert step.fused_calls == 2 and type(step.resize) is v1.Resize


def test_a_whole_translation_says_what_type_it_gives():
    to_image = v2.Compose([v2.ToImage(), v2.Resize(8)])
    assert [translate_whole(t).form for t in (usual(), v1.Resize(8), to_image)] == [
        "Tensor",
        "PIL",
        "Image",
    ]
    for partly in (
        v1.Compose([ImageOps.mirror, v1.ToTensor()]),
        v2.Normalize(MEAN, STD),
        ImageOps.mirror,
    ):
        assert translate_whole(partly) is None


class Views:
    def __init__(self):
        self.crop = v1.Compose([v1.CenterCrop(30), v1.ToTensor()])

    def __call__(self, image):
        fast = is_deferred(image) and type(self.crop) is DropIn
        return [
            self.crop(image),
            self.crop(image.filter(ImageFilter.GaussianBlur(1))),
            np.array(fast),
        ]


@pytest.mark.parametrize(("mode", "orientation"), [("RGB", 1), ("L", 1), ("RGB", 6), ("CMYK", 1)])
def test_a_map_hands_foreign_code_a_deferred_upright_rgb_image(mode, orientation):
    (exif := Image.Exif())[0x0112] = orientation
    data, views = jpeg(mode=mode, exif=exif), Views()
    *ours, fast = df.FromSequence([{"image": data}]).map(views)[0]["image"]
    assert fast and type(views.crop) is v1.Compose
    theirs = views(ImageOps.exif_transpose(opened(data)).convert("RGB"))
    for one, other in zip(ours, theirs[:2], strict=True):
        assert_close(one, other, 0)


@pytest.mark.parametrize("kind", ["JPEG", "PNG"])
@pytest.mark.parametrize("orientation", [1, 6])
def test_a_map_hands_over_the_files_info_and_turns_the_image_once(kind, orientation):
    (exif := Image.Exif()).update({0x0112: orientation, 0x010F: "maker"})
    opened(jpeg()).save(file := io.BytesIO(), kind, exif=exif, icc_profile=b"profile")

    def look(image):
        return (
            image.info["icc_profile"],
            image.getexif()[0x010F],
            ImageOps.exif_transpose(image).size,
        )

    rows = df.FromSequence([{"image": file.getvalue()}])
    assert tuple(rows.map(v1.Lambda(look))[0]["image"]) == look(opened(file.getvalue()))


def test_a_step_that_runs_as_it_is_names_its_library_only_if_it_has_one(folder):
    assert "mirror [as it is" in df.ImageFolder(folder).map(v1.Compose([ImageOps.mirror])).explain()


def test_a_damaged_file_is_still_blamed_on_decoding():
    with pytest.raises(df.DataflowError, match="Decode"):
        df.FromSequence([{"image": jpeg()[:900]}]).map(Views())[0]


def test_a_map_of_only_identity_gives_pixels(folder):
    files = df.ImageFolder(folder)
    assert_close(files.map(v2.Identity())[0]["image"], opened(files[0]["image"]), 0)
    assert files.map(v2.Identity(), columns="label")[11]["label"] == 2


@pytest.mark.parametrize(
    "build",
    [
        lambda a, b: ops.Compose([a, b]),
        lambda a, b: [ops.Compose([a, ops.Compose([b])]), ops.Resize(9)],
        lambda a, b: [ops.Resize(50), ops.Compose([a, b])],
        lambda a, b: ops.RandomApply([a, b], p=1),
        lambda a, b: ops.RandomOrder([a, b]),
        lambda a, b: ops.Either([a, b], [b, a]),
        lambda a, b: [ops.Either(a, a), ops.Resize(9)],
    ],
)
def test_translated_warps_do_not_merge_inside_our_containers(folder, build):
    dataset = df.ImageFolder(folder).map(build(v1.Resize(45), v1.Resize(21)))
    assert "inexact" not in dataset.explain()
    assert_same(epochs(dataset, num_workers=0), epochs(dataset, num_workers=0, optimize=False))
