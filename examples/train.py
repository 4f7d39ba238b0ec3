"""Trains a small network on class folders, on the CPU or a GPU, alone or under torchrun.

python examples/train.py                  # on pictures that it draws
python examples/train.py DATA             # on DATA/train and DATA/val
torchrun --nproc-per-node 2 examples/train.py DATA --checkpoint last.pt
"""

import argparse
import os
import tempfile
from pathlib import Path

import numpy as np
import torch
from PIL import Image
from torch import distributed, nn

import dataflow as df
from dataflow import ops
from dataflow.torch import Loader

SIZE, BATCH = 32, 16
SAVE_EVERY = 100  # Steps.
FINISH = [ops.Normalize((0.485, 0.456, 0.406), (0.229, 0.224, 0.225)), ops.ToLayout("CHW")]


def draw_pictures(root):
    """Noisy stripes that run across or down, or cross."""
    rng = np.random.default_rng(0)
    for part, count in (("train", 100), ("val", 20)):
        for name, (rows, columns) in {"across": (1, 0), "down": (0, 1), "grid": (1, 1)}.items():
            (root / part / name).mkdir(parents=True)
            for number in range(count):
                wave = np.sin(np.arange(64) * rng.uniform(0.4, 0.7) + rng.uniform(0, 6))
                stripes = (rows * wave[:, None] + columns * wave)[..., None]
                pixels = rng.uniform(90, 160, 3) + 50 * stripes + rng.normal(0, 15, (64, 64, 3))
                image = Image.fromarray(pixels.clip(0, 255).astype(np.uint8))
                image.save(root / part / name / f"{number}.jpg")


def make_loaders(root, device, workers):
    files = df.ImageFolder(root / "train")
    augment = [ops.RandomResizedCrop(SIZE, scale=(0.4, 1)), ops.RandomHorizontalFlip()]
    train = files.shuffle().map([*augment, *FINISH]).batch(BATCH, drop_last=True)
    centre = [ops.Resize(SIZE * 8 // 7), ops.CenterCrop(SIZE)]
    val = df.ImageFolder(root / "val", classes=files.classes).map([*centre, *FINISH]).batch(BATCH)
    return (
        Loader(train, ("image", "label"), device, num_workers=workers),
        Loader(val, ("image", "label", "_valid"), device, num_workers=workers),
    )


def make_network(classes):
    layers = []
    for inputs, outputs in ((3, 16), (16, 32), (32, 64)):
        layers += [nn.Conv2d(inputs, outputs, 3, 2, 1), nn.GroupNorm(4, outputs), nn.ReLU()]
    return nn.Sequential(*layers, nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(64, classes))


@torch.no_grad()
def accuracy(network, loader):
    """Over all ranks, each sample once."""
    network.eval()
    correct = sum(((network(x).argmax(1) == y) & valid).sum() for x, y, valid in loader)
    network.train()
    if distributed.is_initialized():
        distributed.all_reduce(correct)
    return correct.item() / len(loader.dataset)


def train(root, device, options):
    loader, val_loader = make_loaders(root, device, options.workers)
    torch.manual_seed(0)
    network = make_network(len(loader.dataset.classes)).to(device)
    optimizer = torch.optim.AdamW(network.parameters(), lr=3e-3)
    parallel = distributed.is_initialized()
    model = nn.parallel.DistributedDataParallel(network) if parallel else network
    leads = not parallel or distributed.get_rank() == 0

    parts = {"network": network, "optimizer": optimizer, "loader": loader}
    if options.checkpoint and options.checkpoint.exists():
        for name, state in torch.load(options.checkpoint, map_location=device).items():
            parts[name].load_state_dict(state)

    score = None
    for epoch in range(loader.state_dict()["epoch"], options.epochs):
        for step, (images, labels) in enumerate(loader, 1):
            loss = nn.functional.cross_entropy(model(images), labels)
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
            if leads and step % SAVE_EVERY == 0:
                save(parts, options.checkpoint)
        score = accuracy(network, val_loader)
        if leads:
            save(parts, options.checkpoint)
            print(f"epoch {epoch}: accuracy {score:.1%}")
    return score


def save(parts, path):
    if path is not None:
        unfinished = path.with_suffix(".part")
        torch.save({name: part.state_dict() for name, part in parts.items()}, unfinished)
        unfinished.replace(path)


def main(arguments=None):
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("data", nargs="?", type=Path, help="holds train/ and val/")
    parser.add_argument("--epochs", type=int, default=3)
    parser.add_argument("--workers", type=lambda n: n if n == "auto" else int(n), default="auto")
    parser.add_argument("--checkpoint", type=Path, help="saved here, and resumed if it exists")
    options = parser.parse_args(arguments)

    device = torch.device("cpu")
    if torch.cuda.is_available():
        device = torch.device("cuda", int(os.environ.get("LOCAL_RANK", 0)))
        torch.cuda.set_device(device)
    if distributed.is_torchelastic_launched():
        distributed.init_process_group("nccl" if device.type == "cuda" else "gloo")
    with tempfile.TemporaryDirectory() as scratch:
        if options.data is None:
            draw_pictures(Path(scratch))
        score = train(options.data or Path(scratch), device, options)
    if distributed.is_initialized():
        distributed.destroy_process_group()
    return score


if __name__ == "__main__":
    main()
