"""Datasets as users write them. They lie in a module, so that spawned workers can import them."""

import collections
import io
import random
from pathlib import Path

import numpy as np
import torch
from PIL import Image
from torch.utils.data import Dataset, IterableDataset, get_worker_info
from torchvision import transforms as T

from dataflow.ops.deferred import is_deferred

GREY_LEVEL = 1 / 255 + 1e-6  # What a resize may differ by from Pillow's.
Pair = collections.namedtuple("Pair", "image number")


def evaluation(size=48):
    """Its tensors are large enough to travel in a slot."""
    return T.Compose([T.Resize(size + 4), T.CenterCrop(size), T.ToTensor()])


class Photos(Dataset):
    def __init__(self, folder, transform=None):
        self.paths = sorted(Path(folder).glob("*/*.jpg"))
        self.transform = transform or evaluation()

    def __len__(self):
        return len(self.paths)

    def __getitem__(self, index):
        return self.transform(Image.open(self.paths[index]).convert("RGB")), index


class Nested(Photos):
    def __getitem__(self, index):
        image, _ = super().__getitem__(index)
        return {
            "views": [image, image.flip(2).double()],
            "pair": Pair(image.permute(1, 2, 0).numpy(), index),
            "features": collections.UserDict(pixels=image.bfloat16().float()),
            "name": self.paths[index].name,
            "draws": (random.random(), np.random.rand(), torch.rand(())),
        }


class Batched(Photos):
    def __getitems__(self, indices):
        return [self[index] for index in sorted(indices)]


class Stream(IterableDataset):
    def __init__(self, folder):
        self.photos = Photos(folder)

    def __iter__(self):
        info = get_worker_info()
        start, step = (info.id, info.num_workers) if info else (0, 1)
        return (self.photos[index] for index in range(start, len(self.photos), step))


class Packed(Photos):
    """Holds an open file, which each worker opens again in `reopen`."""

    def __init__(self, folder, archive):
        super().__init__(folder)
        files = [path.read_bytes() for path in self.paths]
        archive.write_bytes(b"".join(files))
        self.ends = np.cumsum([0, *map(len, files)])
        self.file = archive.open("rb")

    def __getitem__(self, index):
        self.file.seek(self.ends[index])
        data = self.file.read(self.ends[index + 1] - self.ends[index])
        return self.transform(Image.open(io.BytesIO(data))), index


def reopen(worker):
    dataset = get_worker_info().dataset
    assert type(dataset) is Packed and type(dataset.transform) is T.Compose
    dataset.file = open(dataset.file.name, "rb")  # noqa: SIM115


class Witness(Photos):
    """Each item also says whether its image was deferred, and its transform replaced."""

    def __getitem__(self, index):
        image = Image.open(self.paths[index])
        fast = is_deferred(image) and type(self.transform) is not T.Compose
        return self.transform(image), index, fast
