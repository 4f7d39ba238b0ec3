"""Image processors against transformers itself."""

import pickle

import cloudpickle
import numpy as np
import pytest
import torch
import transformers
from torchvision.transforms import v2

import dataflow as df
from dataflow import ops
from dataflow.ops.deferred import open_deferred
from dataflow.ops.foreign.drop_in import drop_in
from tests.support.foreign import SIZES, assert_close, jpeg, mapped, opened

BACKENDS = pytest.mark.parametrize("backend", ["", "Pil"])
SQUARE = {"height": 32, "width": 32}
TWO_LEVELS = 2 / 255 / 0.26 + 1e-5


def make(model, backend="", **options):
    return getattr(transformers, f"{model}ImageProcessor{backend}")(**options)


@BACKENDS
@pytest.mark.parametrize(
    ("model", "options", "tolerance"),
    [
        ("ViT", {}, TWO_LEVELS),
        ("Siglip", {"size": {"height": 24, "width": 37}}, TWO_LEVELS),
        ("CLIP", {"size": {"shortest_edge": 32}, "crop_size": 32}, TWO_LEVELS),
        ("Bit", {"size": {"shortest_edge": 36}, "crop_size": 31}, TWO_LEVELS),
        ("DeiT", {"size": SQUARE, "crop_size": {"height": 29, "width": 35}}, TWO_LEVELS),
        ("ConvNext", {"size": {"shortest_edge": 32}, "crop_pct": 0.9}, TWO_LEVELS),
        ("ConvNext", {}, TWO_LEVELS),
        ("ViT", {"size": {"shortest_edge": 32, "longest_edge": 41}}, TWO_LEVELS),
        (
            "ViT",
            {"size": {"max_height": 30, "max_width": 32}, "do_pad": True, "pad_size": SQUARE},
            TWO_LEVELS,
        ),
        ("CLIP", {"do_resize": False, "crop_size": 29, "do_normalize": False}, 1e-6),
        ("CLIP", {"do_resize": False, "crop_size": 29, "rescale_factor": 1 / 127.5}, 1e-5),
        ("ViT", {"do_resize": False, "do_rescale": False}, 1e-3),
        ("ViT", {"size": SQUARE, "do_rescale": False, "do_normalize": False}, 1),
    ],
)
def test_a_processor_gives_its_own_pixels(model, options, tolerance, backend):
    processor = make(model, backend, **options)
    fast = drop_in(processor)
    for size in SIZES:
        data = jpeg(0, *size)
        wanted = processor(opened(data), return_tensors="pt")["pixel_values"]
        assert_close(mapped(data, processor)[0], wanted[0], tolerance)
        ours = fast._replacement(open_deferred(data), return_tensors="pt")
        assert_close(ours["pixel_values"], wanted, tolerance)


@BACKENDS
@pytest.mark.parametrize("return_tensors", [None, "pt", "np"])
def test_a_drop_in_is_called_as_the_processor_is(backend, return_tensors):
    processor = make("CLIP", backend, size={"shortest_edge": 32}, crop_size=32)
    fast, image = drop_in(processor), opened(jpeg())
    pixels, alpha = np.array(image), image.convert("RGBA")
    alpha.putalpha(99)
    planes = torch.from_numpy(pixels).permute(2, 0, 1)
    for images in image, [image, image.convert("L")], pixels, planes, planes.numpy(), alpha:
        ours, theirs = (
            call(images=images, return_tensors=return_tensors) for call in (fast, processor)
        )
        assert type(ours) is type(theirs) and list(ours) == list(theirs)
        assert type(ours.pixel_values) is type(theirs.pixel_values)
        for one, other in zip(ours.pixel_values, theirs.pixel_values, strict=True):
            assert type(one) is type(other)
            assert_close(one, other, TWO_LEVELS)


def test_a_drop_in_follows_keywords_and_changes():
    processor, image = make("ViT", size=SQUARE), opened(jpeg())
    fast = drop_in(processor)
    assert fast(image, do_resize=False).pixel_values[0].shape == (3, 60, 81)
    processor.size = {"height": 8, "width": 9}
    assert fast(image).pixel_values[0].shape == (3, 8, 9)
    assert fast.image_mean == processor.image_mean and isinstance(fast, type(processor))


def test_what_we_do_not_know_runs_as_it_is(folder, monkeypatch):
    def check(processor):
        dataset = df.ImageFolder(folder).map(processor)
        assert drop_in(processor) is None and "as it is" in dataset.explain()
        wanted = processor(opened(df.ImageFolder(folder)[0]["image"])).pixel_values[0]
        assert_close(dataset[0]["image"], wanted, 0)

    check(type("Mine", (transformers.ViTImageProcessor,), {})(size=SQUARE))
    check(make("ViT", size=SQUARE, resample=0))
    check(make("MobileViT"))
    monkeypatch.setattr("transformers.__version__", "6.0.0")
    check(make("ViT", size=SQUARE))


PROCESSOR, GAIN = make("ViT", size=SQUARE), 1


def preprocess(image):
    return GAIN * PROCESSOR(image, return_tensors="pt").pixel_values[0]


def test_a_processor_is_fused_inside_a_function(monkeypatch):
    processor, data = PROCESSOR, jpeg()
    wanted = preprocess(opened(data))
    files = df.FromSequence([data])
    datasets = [
        files.map(spelling)
        for function in (preprocess, lambda image: processor(image).pixel_values[0])
        for spelling in ([ops.Decode(), function], v2.Lambda(function), v2.Compose([function]))
    ]
    assert "preprocess [its image processor is fused]" in datasets[0].explain()
    assert f"{__name__}.preprocess" in df.ImageFolder("x").map([ops.Decode(), preprocess]).to_yaml()
    with monkeypatch.context() as patch:
        patch.setattr(type(processor), "__call__", None)
        for dataset in *datasets, pickle.loads(cloudpickle.dumps(datasets[3])):
            assert_close(dataset[0]["image"], wanted, TWO_LEVELS)
        patch.setitem(globals(), "GAIN", 2)
        assert_close(datasets[0][0]["image"], 2 * wanted, 2 * TWO_LEVELS)
    processor = make("ViT", size={"height": 8, "width": 9})
    monkeypatch.setitem(globals(), "PROCESSOR", processor)
    assert {dataset[0]["image"].shape for dataset in datasets} == {(3, 8, 9)}


def test_a_function_that_sets_a_global_runs_as_it_is(monkeypatch):
    def counting(image):
        global GAIN
        GAIN += 1
        return PROCESSOR(image).pixel_values[0]

    monkeypatch.setitem(globals(), "GAIN", 0)
    df.FromSequence([jpeg()]).map([ops.Decode(), counting])[0]
    assert GAIN == 1
