"""How fast does ResNet-50 train, fed by dataflow, by torchvision, and by one constant batch?

    python -m benchmarks.feeding FOLDER

FOLDER holds class folders of JPEGs, enough for many steps an epoch. The constant batch is already
on the GPU, so its rate is the most that any loader can reach. All three train in bfloat16 autocast
with channels_last, take turns, and are timed from one synchronisation to the next.
"""

import argparse
import itertools
import statistics
import time
from contextlib import closing

import torch
from torch.utils.data import DataLoader, RandomSampler
from torchvision import models, transforms

import dataflow as df
from benchmarks.contenders import ours, pytorch
from benchmarks.harness.contender import CORES
from dataflow.torch import Loader

CONSTANT = "constant batch"


def constant(options):
    images = torch.randn(options.batch, 3, 224, 224, device=options.device)
    labels = torch.zeros(options.batch, dtype=torch.int64, device=options.device)
    yield from itertools.repeat((images.contiguous(memory_format=torch.channels_last), labels))


def from_dataflow(options):
    """With the seek index off, every epoch costs what a first one does."""
    rows = df.ImageFolder(options.folder).shuffle().map(ours.transforms("train"))
    dataset = rows.batch(options.batch, drop_last=True)
    settings = {"channels_last": True, "seek_index": False, "num_workers": options.workers}
    with Loader(dataset, ("image", "label"), options.device, **settings) as loader:
        if not len(loader):
            raise SystemExit(f"{options.folder} holds fewer images than one batch")
        while True:
            yield from loader


def from_torchvision(options):
    geometry = [transforms.RandomResizedCrop(224), transforms.RandomHorizontalFlip()]
    recipe = transforms.Compose(geometry + pytorch.normalize(pillow=True))
    dataset = pytorch.image_folder(options.folder, recipe, pillow=True)
    endless = itertools.chain.from_iterable(itertools.repeat(RandomSampler(dataset)))
    pin = options.device.type == "cuda"
    for images, labels in DataLoader(
        dataset, options.batch, sampler=endless, num_workers=options.workers, pin_memory=pin
    ):
        images = images.to(options.device, non_blocking=True)
        images = images.contiguous(memory_format=torch.channels_last)
        yield images, labels.to(options.device, non_blocking=True)


def trainer(options):
    """A function that trains on some batches, and gives the time when the device has finished."""
    classes = max(1000, len(df.ImageFolder(options.folder).classes))
    model = models.get_model(options.model, num_classes=classes)
    model.to(options.device, memory_format=torch.channels_last)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.01, momentum=0.9)
    on_gpu = options.device.type == "cuda"

    def train(batches, steps):
        for images, labels in itertools.islice(batches, steps):
            with torch.autocast(options.device.type, torch.bfloat16, enabled=on_gpu):
                loss = torch.nn.functional.cross_entropy(model(images), labels)
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
        if on_gpu:
            torch.cuda.synchronize(options.device)
        return time.perf_counter()

    return train


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("folder")
    parser.add_argument("--device", type=torch.device, default="cuda")
    parser.add_argument("--model", default="resnet50", help="any of torchvision's")
    parser.add_argument("--batch", type=int, default=256)
    parser.add_argument("--workers", type=int, default=CORES, help="of each loader")
    parser.add_argument("--steps", type=int, default=100, help="timed in each turn")
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    if options.device.type == "cuda" and not torch.cuda.is_available():
        parser.error("torch sees no CUDA device")
    torch.backends.cudnn.benchmark = True

    train = trainer(options)
    feeds = {CONSTANT: constant, "dataflow": from_dataflow, "torchvision": from_torchvision}
    rates = {name: [] for name in feeds}
    for _ in range(options.rounds):
        for name, feed in feeds.items():
            with closing(feed(options)) as batches:
                # Long enough to use up whatever was prefetched while the workers started.
                start = train(batches, 2 * options.workers + 4)
                seconds = train(batches, options.steps) - start
            rates[name].append(options.steps * options.batch / seconds)

    on_gpu = options.device.type == "cuda"
    where = torch.cuda.get_device_name(options.device) if on_gpu else options.device
    print(f"{options.model} on {where}, batches of {options.batch}, {options.workers} workers")
    for name, measured in rates.items():
        rate, ceiling = statistics.median(measured), statistics.median(rates[CONSTANT])
        spread = f"({min(measured):,.0f} to {max(measured):,.0f})"
        print(f"{name:16}{rate:8,.0f} images/s {spread:20}{rate / ceiling:5.0%} of the constant")


if __name__ == "__main__":
    main()
