"""Datasets as people write them for torch's DataLoader. None of them knows of dataflow.

Each function takes a folder of class folders. This module imports its libraries at the top, as a
training script does, so import it inside a contender's function.
"""

import os
import random
from pathlib import Path

import torch
from PIL import Image, ImageFilter
from torch.utils.data import Dataset, TensorDataset
from torchvision import datasets, transforms

from benchmarks.contenders import MEAN, STD

# Nothing here may ask a server for updates or for a model.
os.environ.update(NO_ALBUMENTATIONS_UPDATE="1", HF_HUB_OFFLINE="1")


def _training():
    return transforms.Compose(
        [
            transforms.RandomResizedCrop(224),
            transforms.RandomHorizontalFlip(),
            transforms.ToTensor(),
            transforms.Normalize(MEAN, STD),
        ]
    )


class Photos(Dataset):
    def __init__(self, folder, transform):
        self.paths = sorted(str(path) for path in Path(folder).glob("*/*.jpg"))
        self.transform = transform

    def __len__(self):
        return len(self.paths)

    def __getitem__(self, index):
        image = Image.open(self.paths[index]).convert("RGB")
        return self.transform(image), index % 1000


def torchvision_folder(folder):
    return datasets.ImageFolder(folder, _training())


def own_dataset(folder):
    return Photos(folder, _training())


def timm_training(folder):
    from timm.data import create_dataset, create_transform

    transform = create_transform(
        224, is_training=True, auto_augment="rand-m9-mstd0.5-inc1", interpolation="bicubic"
    )
    return create_dataset("", folder, transform=transform)


def timm_evaluation(folder):
    from timm.data import create_dataset, create_transform

    return create_dataset("", folder, transform=create_transform(224, interpolation="bicubic"))


def open_clip_training(folder):
    import open_clip

    return Photos(folder, open_clip.image_transform(224, is_train=True))


class ProcessedPhotos(Photos):
    def __init__(self, folder, processor):
        super().__init__(folder, None)
        self.processor = processor

    def __getitem__(self, index):
        image = Image.open(self.paths[index]).convert("RGB")
        pixels = self.processor(images=image, return_tensors="pt")["pixel_values"][0]
        return {"pixel_values": pixels, "labels": index % 1000}


def hugging_face(folder):
    from transformers import CLIPImageProcessor

    return ProcessedPhotos(folder, CLIPImageProcessor())


class OpenCvPhotos(Photos):
    def __getitem__(self, index):
        import cv2

        image = cv2.cvtColor(cv2.imread(self.paths[index]), cv2.COLOR_BGR2RGB)
        return self.transform(image=image)["image"], index % 1000


def albumentations(folder):
    import albumentations as A
    import cv2
    from albumentations.pytorch import ToTensorV2

    cv2.setNumThreads(0)  # As Albumentations advises inside a DataLoader.
    steps = [A.RandomResizedCrop((224, 224)), A.HorizontalFlip(), A.RandomBrightnessContrast()]
    return OpenCvPhotos(folder, A.Compose([*steps, A.Normalize(MEAN, STD), ToTensorV2()]))


class Blur:
    def __init__(self, chance):
        self.chance = chance

    def __call__(self, image):
        if random.random() >= self.chance:
            return image
        return image.filter(ImageFilter.GaussianBlur(random.uniform(0.1, 2.0)))


class MultiCrop:
    """Two large views and six small ones, in the manner of DINO."""

    def __init__(self):
        self.large = [self._view(224, (0.4, 1.0), chance) for chance in (1.0, 0.1)]
        self.small = self._view(96, (0.05, 0.4), 0.5)

    @staticmethod
    def _view(size, scale, blur):
        bicubic = transforms.InterpolationMode.BICUBIC
        return transforms.Compose(
            [
                transforms.RandomResizedCrop(size, scale, interpolation=bicubic),
                transforms.RandomHorizontalFlip(),
                transforms.RandomApply([transforms.ColorJitter(0.4, 0.4, 0.2, 0.1)], p=0.8),
                transforms.RandomGrayscale(0.2),
                Blur(blur),
                transforms.ToTensor(),
                transforms.Normalize(MEAN, STD),
            ]
        )

    def __call__(self, image):
        return [view(image) for view in self.large] + [self.small(image) for _ in range(6)]


def multi_crop(folder):
    return datasets.ImageFolder(folder, MultiCrop())


def no_images(folder):
    return TensorDataset(torch.randn(20_000, 128), torch.randint(10, (20_000,)))
