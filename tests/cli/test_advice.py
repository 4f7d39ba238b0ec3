import pytest

import dataflow as df
from dataflow import ops
from dataflow.cli.advice import diagnose


def blur(image):
    return image


FILES = df.ImageFolder("/x")
DECODED = FILES.map(ops.Decode())
SMALL = DECODED.map(ops.Resize((8, 8)))
MADE = df.RandomData(4, {"image": ("uint8", (8, 8, 3))})


@pytest.mark.parametrize(
    ("dataset", "op", "changes", "said", "unsaid"),
    [
        (DECODED, "Decode", {"workers": 2}, "--num-workers 8", "fewer workers"),
        (DECODED, "Decode", {"workers": 32}, "fewer workers", "--num-workers"),
        (FILES.map(ops.Decode(), workers=2), "Decode", {"workers": 2}, "Map has workers=2", "try"),
        (DECODED, "RandomCropDecodeResize", {}, "put a `cache`", "--no-optimize"),
        (DECODED, "RandomCropDecodeResize+RandAugment", {}, "--no-optimize", "own code"),
        (DECODED.cache(), "Decode", {}, "max_bytes", "put a `cache`"),
        (FILES, "read", {}, "local disk", "more cores,"),
        (MADE, "read", {}, "make its rows", "disk"),
        (DECODED.map(blur), "blur", {}, "own code", "Decode"),
        (FILES.filter(blur), "blur", {}, "own code", "pixels"),
        (DECODED.map(ops.RandomInvert()), "RandomInvert", {}, "fewer pixels", "own code"),
        (SMALL, "Resize", {}, "output smaller", "resizing before"),
        (SMALL.batch(2).map(ops.MixUp(num_classes=2)), "MixUp", {}, "whole batches", "before"),
        (FILES.batch(2, collate=blur), "Batch", {}, "`collate`", "Copying"),
        (SMALL.batch(2), "Batch", {}, "Copying", "collate"),
    ],
)
def test_the_advice_fits_the_pipeline(dataset, op, changes, said, unsaid):
    found, advice = diagnosis(dataset, op, changes)
    assert found == op and said in advice and unsaid not in advice


@pytest.mark.parametrize(
    ("dataset", "changes", "bottleneck", "said"),
    [
        (SMALL, {"wait_share": 0.01}, "the consumer", "keeps up"),
        (SMALL, {"worker_use": 0.2}, "handing batches over", "with `batch`"),
        (SMALL.batch(2), {"worker_use": 0.2}, "handing batches over", "larger batches"),
        (DECODED, {"worker_use": 0.2}, "handing batches over", "--executor thread"),
    ],
)
def test_a_bottleneck_that_is_no_op(dataset, changes, bottleneck, said):
    found, advice = diagnosis(dataset, "Decode", changes)
    assert found == bottleneck and said in advice


def diagnosis(dataset, op, changes):
    result = {"workers": 8, "usable_cores": 8, "wait_share": 0.9, "worker_use": 1, **changes}
    found, advice = diagnose({**result, "ops": [{"name": op}]}, dataset.node)
    return found, " ".join(advice)
