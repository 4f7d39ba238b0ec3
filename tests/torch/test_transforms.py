"""`transform`, `target_transform` and `collate_fn`, as code for a `DataLoader` uses them."""

import pickle

import numpy as np
import pytest
import timm.data
import torch
from PIL import ImageOps
from torch.utils.data import DataLoader, default_collate
from torchvision import datasets
from torchvision import transforms as v1

import dataflow as df
from dataflow import ops
from dataflow.torch import Loader, TorchDataset
from tests.support.foreign import assert_close

PAIR = "image", "label"


def resized(side):
    return v1.Compose([v1.Resize((side, side)), v1.ToTensor()])


@pytest.mark.parametrize("prefetcher", [False, True])
def test_timms_create_loader_applies_its_transform(folder, prefetcher):
    def batches(dataset, **options):
        options |= {"use_prefetcher": prefetcher, "device": torch.device("cpu"), "num_workers": 0}
        return list(timm.data.create_loader(dataset, (3, 32, 32), 7, **options))

    samples = TorchDataset(df.ImageFolder(folder), PAIR)
    for ours, theirs in zip(batches(samples), batches(datasets.ImageFolder(folder)), strict=True):
        assert_close(ours[0], theirs[0], 0.02)  # One level.
        assert_close(ours[1], theirs[1], 0)
    (images, _), _ = batches(samples, is_training=True, auto_augment="rand-m9")
    assert images.shape == (7, 3, 32, 32) and not torch.equal(samples[0][0], samples[0][0])


def test_a_transform_replaces_the_last_and_is_pickled(folder):
    files = df.ImageFolder(folder)
    samples = TorchDataset(files, PAIR)
    assert samples.transform is None
    samples.transform = resized(9)
    samples.transform, samples.target_transform = resized(8), lambda label: label + 10
    for each in samples, pickle.loads(pickle.dumps(samples)):
        assert (each[0][0].shape, each[0][1]) == ((3, 8, 8), 10)
    with pytest.raises(df.DataflowError, match="callable"):
        samples.transform = 5
    assert samples[0][0].shape == (3, 8, 8) and type(samples.transform) is v1.Compose
    samples.transform = ImageOps.mirror
    assert_close(samples[0][0], files.map(ops.FlipX())[0]["image"], 0)
    samples.transform = None
    assert samples[0][0] == files[0]["image"]


def test_a_loaders_transform_runs_before_the_batch_and_keeps_the_epoch(folder):
    batches = df.ImageFolder(folder).shuffle().batch(7)
    loader = Loader(batches, PAIR, num_workers=0)
    labels = Loader(batches, "label", num_workers=0)
    for side in 8, 12:
        loader.transform = resized(side)
        for (images, found), wanted in zip(loader, labels, strict=True):
            assert images.shape == (7, 3, side, side) and torch.equal(found, wanted)
    assert next(iter(pickle.loads(pickle.dumps(loader))))[0].shape == (7, 3, 12, 12)
    with pytest.warns(df.DataflowWarning, match="never changes"):
        loader.dataset.transform = resized(8)


def test_no_image_is_transformed_twice(folder):
    finished = TorchDataset(df.ImageFolder(folder).map(resized(8)), "image")
    with pytest.warns(df.DataflowWarning, match="not applied") as caught:
        finished.transform = resized(9)
    assert finished[0].shape == (3, 8, 8) and caught[0].filename == __file__

    class Own(TorchDataset):
        def __getitem__(self, index):
            return self.transform(super().__getitem__(index))

    own = Own(df.FromArrays(image=np.ones((1, 2, 2, 3), "u1")), "image")
    own.transform = lambda image: image + 1
    assert own[0].unique().tolist() == [2]


def usual_collate(items):
    images, labels = zip(*items, strict=True)
    return torch.stack(images), {"labels": torch.tensor(labels), "count": len(items)}


def test_a_collate_fn_gets_and_gives_what_it_does_in_a_dataloader(folder):
    rows = df.ImageFolder(folder).map([ops.Resize((8, 8)), ops.ToLayout("CHW")])
    theirs = DataLoader(TorchDataset(rows, PAIR), 4, collate_fn=usual_collate)
    with Loader(rows.batch(4), PAIR, "cpu", collate_fn=usual_collate, executor="thread") as ours:
        torch.testing.assert_close(list(ours), list(theirs), rtol=0, atol=0)
        assert (len(ours.dataset), ours.batch_size) == (14, 4)
    dicts = Loader(rows.batch(4), collate_fn=default_collate, num_workers=0)
    assert next(iter(pickle.loads(pickle.dumps(dicts))))["image"].shape == (4, 3, 8, 8)


def test_a_collate_fn_is_refused_where_it_cannot_work(folder):
    files = df.ImageFolder(folder)
    for dataset, options in [
        (files, {}),
        (files.batch(2, lists="image"), {}),
        (files.batch(2), {"channels_last": True}),
        (files.batch(2), {"columns": ("image", "_valid")}),
    ]:
        with pytest.raises(ValueError, match="collate_fn"):
            Loader(dataset, collate_fn=usual_collate, **options)


def test_a_batch_that_fails_as_a_whole_blames_no_file(folder):
    files = df.ImageFolder(folder)
    with pytest.raises(df.SampleError, match=r"(?s)^a batch of 4 samples: .*as collate_fn"):
        files.batch(4, collate=usual_collate)[0]
    for loader in (
        Loader(files.batch(4), PAIR, collate_fn=usual_collate, num_workers=0),
        Loader(files.batch(4).map_samples(usual_collate), num_workers=0),
    ):
        with pytest.raises(df.SampleError, match=r"^a batch of 4 samples: ") as caught:
            next(iter(loader))
        assert caught.value.path is None and caught.value.remedy is None
