"""`explain`, `compare`, and the warning about slow steps."""

import itertools
import time
import warnings

import pytest
import torch
from PIL import Image
from torch.utils import data
from torchvision import transforms as T

from dataflow import DataflowError, DataflowWarning
from dataflow.ops.deferred import is_deferred
from dataflow.runtime.executors import slow_steps
from dataflow.torch import DataLoader
from dataflow.torch.dataloader.loader import _MEMORIES
from tests.torch.dataloader.users import GREY_LEVEL, Photos, Stream, evaluation


class Dawdle:
    def __call__(self, image):
        end = time.thread_time() + 0.01
        while time.thread_time() < end:
            pass
        return image


class SlowLine(Photos):
    def __getitem__(self, index):
        _ = sum(range(500_000))
        return super().__getitem__(index)


class SlowNumbers(data.Dataset):
    def __len__(self):
        return 14

    def __getitem__(self, index):
        return Dawdle()(index)


def warnings_of(dataset, workers=0):
    """Reads until the loader has seen enough, however busy the machine, and then once more."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        loader = DataLoader(dataset, 4, sampler=list(range(14)) * 1000, num_workers=workers)
        for batch in loader:
            assert type(batch) in (list, torch.Tensor)
            if _MEMORIES[loader].watch is None:
                break
        assert _MEMORIES[loader].watch is None
        assert len(list(itertools.islice(loader, 4))) == 4
    return [str(warning.message) for warning in caught if warning.category is DataflowWarning]


@pytest.fixture
def quick_verdict(monkeypatch):
    monkeypatch.setattr(slow_steps, "_ENOUGH", 0.1)


@pytest.mark.parametrize("workers", [0, 1])
def test_a_slow_transform_is_named_once(folder, quick_verdict, workers):
    [message] = warnings_of(Photos(folder, T.Compose([Dawdle(), evaluation()])), workers)
    assert "Dawdle" in message and "To speed it up" in message


def test_a_slow_line_is_named(folder, quick_verdict):
    [message] = warnings_of(SlowLine(folder))
    assert "`_ = sum(range(500_000))` (test_reports.py:" in message


def test_no_warning_where_our_kernels_take_the_time(folder, quick_verdict):
    enlarge = T.Compose([T.Resize((1500, 1500)), T.Resize((8, 8)), T.ToTensor()])
    assert warnings_of(Photos(folder, enlarge)) == []


def test_no_warning_about_a_dataset_without_images(quick_verdict):
    assert warnings_of(SlowNumbers()) == []


def test_explain_names_each_transform_and_changes_nothing(folder):
    dataset = Photos(folder, transform := T.Compose([T.Resize(20), Dawdle(), T.ToTensor()]))
    text = DataLoader(data.Subset(dataset, [0]), num_workers=1).explain()
    assert "dataset.dataset.transform" in text and "Resize" in text and "Dawdle" in text
    assert dataset.transform is transform
    assert "none" in DataLoader([1, 2]).explain()


@pytest.mark.parametrize(("kind", "workers"), [(Photos, 0), (Photos, 2), (Stream, 1)])
def test_compare_finds_the_same_pixels(folder, capsys, kind, workers):
    loader = DataLoader(kind(folder), 4, shuffle=kind is Photos, num_workers=workers)
    state = torch.get_rng_state()
    result = loader.compare(8)
    assert torch.equal(torch.get_rng_state(), state)
    assert result.samples == 8 and result.speed_up > 0 and result.difference <= GREY_LEVEL
    assert f"{result.speed_up:.1f} times as fast" in capsys.readouterr().out


def test_compare_finds_a_difference(folder):
    class Differs(Photos):
        def __getitem__(self, index):
            with Image.open(self.paths[index]) as image:
                return torch.full((3, 2, 2), 7 * is_deferred(image), dtype=torch.uint8)

    assert DataLoader(Differs(folder), 4).compare(4).difference == 7


def test_compare_gives_no_difference_for_what_is_random(folder):
    dataset = Photos(folder, T.Compose([T.RandomResizedCrop(16), T.ToTensor()]))
    result = DataLoader(dataset, 4).compare()
    assert result.difference is None
    assert result.differences == {"batch[0]": None, "batch[1]": 0}


def test_compare_does_not_use_up_a_sampler(folder):
    with pytest.raises(DataflowError, match="only once"):
        DataLoader(Photos(folder), sampler=iter([1, 2])).compare()
