"""The recipes in torchvision, on Pillow images or on uint8 tensors, in torch's DataLoader."""

from benchmarks.contenders import BATCH, MEAN, STD


def batches(dataset, workers, batch=BATCH, shuffle=True, collate=None):
    """What a DataLoader yields over one endless epoch."""
    import itertools

    import torch
    from torch.utils.data import DataLoader, RandomSampler

    torch.set_num_threads(1)  # The consumer's idle threads would spin on the workers' cores.
    order = RandomSampler(dataset) if shuffle else range(len(dataset))
    sampler = itertools.chain.from_iterable(itertools.repeat(order))
    yield from DataLoader(dataset, batch, sampler=sampler, num_workers=workers, collate_fn=collate)


def image_folder(folder, transform, pillow):
    from torchvision import datasets, io

    if pillow:
        return datasets.ImageFolder(folder, transform)
    return datasets.ImageFolder(folder, transform, loader=lambda p: io.decode_image(p, mode="RGB"))


def library(pillow):
    from torchvision import transforms
    from torchvision.transforms import v2

    return transforms if pillow else v2


def normalize(pillow, mean=MEAN, std=STD):
    import torch

    t = library(pillow)
    to_float = t.ToTensor() if pillow else t.ToDtype(torch.float32, scale=True)
    return [to_float, t.Normalize(mean, std, inplace=True)]


def stream(folder, recipe, pillow, workers, batch=BATCH):
    t = library(pillow)
    if recipe == "train":
        geometry = [t.RandomResizedCrop(224), t.RandomHorizontalFlip()]
    else:
        geometry = [t.Resize(256), t.CenterCrop(224)]
    dataset = image_folder(folder, t.Compose(geometry + normalize(pillow)), pillow)
    for images, _ in batches(dataset, workers, batch, shuffle=recipe == "train"):
        yield images
