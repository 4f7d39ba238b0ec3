"""The warning of slow foreign steps. The steps spend processor time, so load changes no verdict."""

import sys
import time
import warnings

import numpy as np
import pytest
from PIL import ImageFilter, ImageOps
from torchvision import transforms

import dataflow as df
import dataflow.torch
from dataflow import ops
from dataflow.runtime.executors import slow_steps
from dataflow.runtime.executors.slow_steps import Step, Verdict
from tests.support.pipelines import EXECUTORS, executor_id, numbers


@pytest.fixture(autouse=True)
def early_verdict(monkeypatch):
    monkeypatch.setattr(slow_steps, "_ENOUGH", 0.1)


def spin(value):
    end = time.thread_time() + 0.005
    while time.thread_time() < end:
        pass
    return value


def said(loader):
    with loader, warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        for _ in range(2):
            list(loader)
    return [str(each.message) for each in caught if "To speed it up" in str(each.message)]


def batches(rows):
    return rows.repeat(4).batch(8)


@pytest.mark.parametrize("options", EXECUTORS, ids=executor_id)
def test_a_slow_function_is_named_once(folder, options):
    rows = df.ImageFolder(folder).map([ops.Resize((8, 8)), _by_value(spin)])
    (message,) = said(batches(rows).loader(**options))
    assert "% in spin" in message and "dataflow.ops" in message
    assert sys.getprofile() is None


def _by_value(function):
    """A copy for which a worker need not import this module, and with it torch."""
    return type(function)(function.__code__, {"time": time, "__name__": "__main__"})


class Median:
    def __call__(self, image):
        return image.filter(ImageFilter.MedianFilter(7))


def test_pillows_time_belongs_to_the_transform_that_calls_it(folder):
    steps = transforms.Compose([Median(), transforms.Resize((8, 8)), transforms.ToTensor()])
    dataset = batches(df.ImageFolder(folder).map(steps))
    (message,) = said(dataflow.torch.Loader(dataset, num_workers=0))
    assert "in Median (test_slow_steps.py)" in message


def test_one_of_pillows_own_functions_is_named(folder):
    steps = [transforms.Resize((500, 500)), *[ImageOps.equalize] * 4, transforms.CenterCrop(8)]
    dataset = batches(df.ImageFolder(folder).map(transforms.Compose(steps)))
    (message,) = said(dataset.loader(num_workers=0))
    assert "ImageOps.py" in message


class Own:
    def __len__(self):
        return 12

    def __getitem__(self, index):
        return spin(np.zeros((9, 9, 3), np.uint8))


def test_a_dataset_of_ones_own_is_sent_to_the_dataloader():
    (message,) = said(batches(df.FromSequence(Own()).map(ops.FlipX())).loader(num_workers=0))
    assert "dataflow.torch.DataLoader" in message


def test_nothing_is_said_without_images():
    for rows in numbers(12).map_samples(spin), df.FromSequence(range(12)).map(spin):
        assert said(batches(rows).loader(num_workers=0)) == []


def test_our_work_inside_a_wrapped_transform_is_not_foreign(folder):
    steps = [lambda image: image, transforms.Resize((900, 900)), transforms.Resize((8, 8))]
    loader = batches(df.ImageFolder(folder).map(transforms.Compose(steps))).loader(num_workers=0)
    assert said(loader) == []


@pytest.mark.parametrize(
    ("ours", "samples", "warns"), [(0.9, 100, True), (1.1, 100, False), (0, 5000, False)]
)
def test_only_a_step_that_is_slow_and_takes_most_of_the_time_counts(ours, samples, warns):
    verdict, seconds = Verdict(True), {None: ours, Step("f", "", "", False): 1.0}
    assert bool(verdict.add(seconds, samples)) == warns
    assert verdict.add(seconds, samples) is None


def test_a_profiler_is_left_in_place(folder):
    def profiler(*event):
        pass

    loader = batches(df.ImageFolder(folder).map([ops.Resize((8, 8)), np.flip])).loader(
        num_workers=0
    )
    sys.setprofile(profiler)
    try:
        assert said(loader) == [] and sys.getprofile() is profiler
    finally:
        sys.setprofile(None)
