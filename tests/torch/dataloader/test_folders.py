"""Known folders take a shorter way to the same batches."""

import shutil

import numpy as np
import pytest
import torch
from PIL import Image, ImageOps
from timm.data import ImageDataset
from torch.utils import data
from torchvision import transforms as T
from torchvision.datasets import ImageFolder

from dataflow.torch import DataLoader
from dataflow.torch.dataloader import folders
from tests.torch.dataloader.test_loader import any_workers, as_dict, assert_as_torch, two_epochs
from tests.torch.dataloader.users import Batched, evaluation

pytestmark = pytest.mark.filterwarnings("ignore:This DataLoader will create")


class Renamed(ImageFolder):
    def find_classes(self, directory):
        return ["b", "a"], {"b": 0, "a": 1}


class WithIndex(ImageFolder):
    def __getitem__(self, index):
        return super().__getitem__(index)[0], index


class Backwards(data.Subset):
    def __getitem__(self, index):
        return super().__getitem__(-1 - index)

    __getitems__ = None


def mirrored(path):
    return ImageOps.mirror(Image.open(path))


def timm_folder(folder, transform, **options):
    return ImageDataset(str(folder), transform=transform, **options)


def wrapped(folder, transform):
    parts = [data.Subset(ImageFolder(folder, transform), torch.tensor([5, 1, -1]))]
    return data.Subset(data.ConcatDataset([*parts, timm_folder(folder, transform)]), range(17))


@pytest.fixture
def files_read(monkeypatch):
    """The files that a known folder has read, in this process."""
    paths, read = [], folders.read_rgb
    monkeypatch.setattr(folders, "read_rgb", lambda path: paths.append(path) or read(path))
    return paths


@pytest.mark.parametrize("collate", [None, as_dict])
@pytest.mark.parametrize("make", [ImageFolder, Renamed, timm_folder, wrapped])
def test_a_known_dataset_gives_torchs_batches(folder, files_read, make, collate):
    dataset = make(folder, evaluation())
    assert_as_torch(lambda: dataset, batch_size=4, shuffle=True, collate_fn=collate)
    assert len(files_read) == 2 * len(dataset)
    text = DataLoader(dataset).explain()
    assert "a known folder" in text and "its own code" not in text


@pytest.mark.parametrize(
    "make",
    [
        WithIndex,
        lambda folder, transform: ImageFolder(folder, transform, loader=mirrored),
        lambda folder, transform: timm_folder(folder, transform, input_img_mode="L"),
        lambda folder, transform: Backwards(ImageFolder(folder, transform), [1, 2, 3]),
        lambda folder, transform: data.Subset(Batched(folder, transform), [3, 2, 1]),
    ],
)
def test_a_dataset_that_makes_items_otherwise_runs_its_own_code(folder, files_read, make):
    dataset = make(folder, evaluation())
    assert_as_torch(lambda: dataset, batch_size=4)
    assert not files_read and "a known folder" not in DataLoader(dataset).explain()


@any_workers
def test_both_ways_give_the_same_bytes(folder, workers):
    steps = [T.RandomResizedCrop(48), T.RandomHorizontalFlip(), T.ColorJitter(0.4), T.ToTensor()]
    options = {"batch_size": 4, "shuffle": True, "num_workers": workers}
    short, long = (
        [images for images, _ in two_epochs(DataLoader, dataset, **options)[1]]
        for dataset in (ImageFolder(folder, T.Compose(steps)), WithIndex(folder, T.Compose(steps)))
    )
    torch.testing.assert_close(short, long, rtol=0, atol=0)


@any_workers
def test_known_and_other_datasets_share_a_batch(folder, workers):
    parts = [ImageFolder(folder, evaluation(), lambda y: y + 9), WithIndex(folder, evaluation())]
    options = {"batch_size": 5, "sampler": [0, 20, -1, 3, -20, 14, 13], "num_workers": workers}
    assert_as_torch(lambda: data.ConcatDataset(parts), **options)


def test_a_tensor_that_a_transform_keeps_is_not_part_of_the_batch(folder):
    kept = []
    recipe = T.Compose([evaluation(), lambda tensor: kept.append(tensor) or tensor])
    images, _ = next(iter(DataLoader(ImageFolder(folder, recipe), 4)))
    assert torch.equal(images, torch.stack(kept))
    images.fill_(-1)
    assert torch.stack(kept).min() >= 0


def test_images_of_several_sizes_are_refused_as_in_torch(folder):
    with pytest.raises(RuntimeError, match="equal size"):
        next(iter(DataLoader(ImageFolder(folder, T.ToTensor()), 4)))


@pytest.mark.filterwarnings("ignore::ResourceWarning")  # timm leaves a damaged file open.
def test_unusual_files_are_left_to_the_dataset(folder, tmp_path):
    root = shutil.copytree(folder, tmp_path / "copy")
    paths = sorted(root.glob("*/*.jpg"))
    with Image.open(paths[0]) as image:
        image.convert("L").save(paths[1])
        image.save(paths[2], "PNG")
        image.save(paths[3], progressive=True)
    dataset = timm_folder(root, evaluation())
    paths[4].write_bytes(paths[4].read_bytes()[:-200])  # timm takes the next file instead.
    paths[5].unlink()
    assert_as_torch(lambda: dataset, batch_size=7)


def test_a_wrapper_around_pillows_open_is_called(folder, monkeypatch):
    monkeypatch.setattr(Image, "open", lambda file, real=Image.open: ImageOps.flip(real(file)))
    assert_as_torch(lambda: ImageFolder(folder, evaluation()), batch_size=7)
    assert "a known folder" not in DataLoader(ImageFolder(folder)).explain()


def test_pillows_limit_on_pixels_holds(folder, monkeypatch):
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", 100)
    with pytest.raises(Image.DecompressionBombError):
        next(iter(DataLoader(ImageFolder(folder, evaluation()))))


@any_workers
def test_without_a_transform_collate_fn_gets_pillow_images(folder, workers):
    dataset = ImageFolder(folder)
    [samples] = DataLoader(dataset, 14, collate_fn=list, num_workers=workers)
    for (image, label), (theirs, their_label) in zip(samples, dataset, strict=True):
        assert (image.info, label) == (theirs.info, their_label)
        np.testing.assert_array_equal(image, theirs)
