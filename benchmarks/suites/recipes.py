"""The ResNet-50 v2, DeiT, DINO and CIFAR-10 recipes of configs/ beside torchvision."""

from pathlib import Path

from benchmarks.contenders import BATCH, ours, peers, pytorch_recipes
from benchmarks.harness.contender import Contender

CONFIGS = Path(__file__).resolve().parents[2] / "configs"
FIRST = "dataflow, first epoch"


def stream(config, column="image", **variables):
    import dataflow as df

    loader = df.from_yaml(CONFIGS / f"{config}.yaml", **variables).loader(seek_index=False)
    for images in ours.forever(loader, column=column):
        yield images[0] if isinstance(images, list) else images  # The first of several views.


def make_cifar(root):
    import numpy as np

    rng = np.random.default_rng(0)
    np.save(root / "train_images.npy", rng.integers(0, 256, (50_000, 32, 32, 3), dtype=np.uint8))
    np.save(root / "train_labels.npy", rng.integers(0, 10, 50_000))


def compare(bench, title, theirs, options, at_least):
    table = bench.race(f"{title} recipe", [*theirs, Contender(FIRST, stream, options)])
    ratio = table.median(FIRST) / table.fastest(peers.PILLOW, peers.TENSORS)
    bench.figure(f"{title} / faster torchvision", ratio, at_least=at_least)


def run(bench):
    folder = bench.data.linked()
    for title, peer, config, column, batch in [
        ("ResNet-50 v2", pytorch_recipes.resnet50_v2, "resnet50-v2-train", "image", BATCH),
        ("DeiT", pytorch_recipes.deit, "deit-train", "image", BATCH),
        ("DINO", pytorch_recipes.dino, "dino", "global", BATCH // 2),  # Ten views an image.
    ]:
        options = {"config": config, "column": column, "batch": batch}
        options |= {"data": folder.parent, "split": folder.name}
        compare(bench, title, peers.torchvision(peer, folder=folder, batch=batch), options, 3)

    data = bench.data.made("cifar", make_cifar)
    theirs = peers.torchvision(pytorch_recipes.cifar10, images=data / "train_images.npy", batch=256)
    compare(bench, "CIFAR-10", theirs, {"config": "cifar10-train", "data": data, "batch": 256}, 10)
