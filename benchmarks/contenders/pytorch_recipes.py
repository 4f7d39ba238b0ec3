"""Published training recipes in torchvision. Where it lacks a step, the peer gets a cheaper one."""

import random

from benchmarks.contenders.pytorch import batches, image_folder, library, normalize

CIFAR_MEAN, CIFAR_STD = (0.4914, 0.4822, 0.4465), (0.2023, 0.1994, 0.2010)


def _mixed(folder, steps, pillow, workers, batch, mixup_alpha):
    """Batches that get MixUp or CutMix in the workers."""
    from torch.utils.data import default_collate
    from torchvision.transforms import v2

    mix = v2.RandomChoice(
        [v2.MixUp(alpha=mixup_alpha, num_classes=1000), v2.CutMix(alpha=1.0, num_classes=1000)]
    )
    dataset = image_folder(folder, library(pillow).Compose(steps), pillow)
    for images, _ in batches(dataset, workers, batch, collate=lambda b: mix(*default_collate(b))):
        yield images


def resnet50_v2(folder, pillow, workers, batch):
    t = library(pillow)
    steps = [
        t.RandomResizedCrop(176),
        t.RandomHorizontalFlip(),
        t.TrivialAugmentWide(interpolation=t.InterpolationMode.BILINEAR),
        *normalize(pillow),
        t.RandomErasing(0.1, inplace=True),
    ]
    yield from _mixed(folder, steps, pillow, workers, batch, mixup_alpha=0.2)


def deit(folder, pillow, workers, batch):
    t = library(pillow)
    modes = t.InterpolationMode
    # Like timm's policy: two ops, each half the time. Tensors have no bicubic warp.
    warp = modes.BICUBIC if pillow else modes.BILINEAR
    one_op = t.RandomApply([t.RandAugment(1, 27, interpolation=warp, fill=[124, 116, 104])], 0.5)
    steps = [
        t.RandomResizedCrop(224, interpolation=modes.BICUBIC),
        t.RandomHorizontalFlip(),
        one_op,
        one_op,
        *normalize(pillow),
        t.RandomErasing(0.25, (0.02, 1 / 3), (0.3, 1 / 0.3), "random", inplace=True),
    ]
    yield from _mixed(folder, steps, pillow, workers, batch, mixup_alpha=0.8)


def dino(folder, pillow, workers, batch):
    """Makes all ten views of each image, and yields the first."""
    from PIL import ImageFilter

    t = library(pillow)

    def pillow_blur(image):
        return image.filter(ImageFilter.GaussianBlur(random.uniform(0.1, 2)))

    def view(size, scale, blur_p, *extras):
        steps = [
            t.RandomResizedCrop(size, scale, interpolation=t.InterpolationMode.BICUBIC),
            t.RandomHorizontalFlip(),
            t.RandomApply([t.ColorJitter(0.4, 0.4, 0.2, 0.1)], 0.8),
            t.RandomGrayscale(0.2),
            t.RandomApply([pillow_blur if pillow else t.GaussianBlur(9, (0.1, 2))], blur_p),
        ]
        return t.Compose([*steps, *extras, *normalize(pillow)])

    views = [
        view(224, (0.4, 1), 1.0),
        view(224, (0.4, 1), 0.1, t.RandomSolarize(128, 0.2)),
        *[view(96, (0.05, 0.4), 0.5)] * 8,
    ]
    dataset = image_folder(folder, lambda image: [make(image) for make in views], pillow)
    for images, _ in batches(dataset, workers, batch):
        yield images[0]


def cifar10(images, pillow, workers, batch):
    """`images` is a .npy file of shape (N, 32, 32, 3)."""
    import numpy as np
    import torch
    from PIL import Image

    t = library(pillow)
    finish = normalize(pillow, CIFAR_MEAN, CIFAR_STD)
    transform = t.Compose([t.RandomCrop(32, padding=4), t.RandomHorizontalFlip(), *finish])
    arrays = np.load(images)
    tensors = torch.from_numpy(arrays).permute(0, 3, 1, 2).contiguous()

    class Rows:
        def __len__(self):
            return len(arrays)

        def __getitem__(self, index):
            return transform(Image.fromarray(arrays[index]) if pillow else tensors[index]), 0

    for batch_of_images, _ in batches(Rows(), workers, batch):
        yield batch_of_images
