"""The pipelines of which releases have left samples. Add new ones, but change none."""

from typing import NamedTuple

import numpy as np

import dataflow as df
from dataflow import ops
from tests.compatibility import user_code
from tests.compatibility.data import noise

MEAN, STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)


class Pipeline(NamedTuple):
    dataset: df.Dataset
    options: dict  # The loader's. With `world_size`, every rank is run.


def crop():
    return [ops.RandomResizedCrop(8), ops.RandomHorizontalFlip()]


def sources(root):
    """One dataset of each kind that the joins take, with the columns image, label and id."""
    columns = "image", "label", "id"
    return {
        "files": df.Manifest(root / "manifest.csv").select(columns),
        "parquet": df.Parquet(root / "rows.parquet"),
        "tar": df.TarShards(f"{root}/shard-{{0..5}}.tar.gz").rename(json="id").select(columns),
    }


def single(root):
    """Between them, these have every source, every step, each `on_error`, and several ranks."""
    folder = df.ImageFolder(root / "images")
    listed = df.Manifest(root / "manifest.csv")
    damaged = df.ImageFolder(root / "damaged").shuffle().map(crop())
    files, parquet, tar = sources(root).values()
    plain_tar = df.TarShards(f"{root}/shard-{{0..2}}.tar").rename(json="id")
    arrays = df.FromArrays(image=noise(14, 12, 16, 3), label=np.arange(14) % 3, id=np.arange(14))
    rows = [{"image": noise(9 + n, 12, 3), "boxes": [[1, 2, 5, n + 3]], "id": n} for n in range(7)]
    random = df.RandomData(10, {"image": ("uint8", (9, 11, 3)), "label": ("uint8", ())}, seed=1)
    stream = df.FromIterable(user_code.stream)
    finish = [ops.Normalize(MEAN, STD), ops.ToLayout("CHW")]
    train = folder.shuffle().map([ops.Decode(), ops.RandomResizedCrop(24), *finish])
    warps = [ops.Rotate((-20, 20)), ops.ShearX((-9, 9)), ops.Zoom((1, 1.5)), ops.Resize((16, 20))]
    coco = df.Coco(root / "images", root / "coco.json")
    segmented = df.ImageFiles(root / "images", masks=root / "masks")
    stratified = listed.split([0.75, 0.25], seed=2, stratify="label")[0]
    datasets = {
        "folder": train.batch(5),
        "unbatched": files.shuffle().map(crop()),
        "merged warps": files.map(warps).batch(4),
        "masks": segmented.shuffle().map([ops.RandomRotation(30), *crop()]).batch(5),
        "coco": coco.shuffle().map([ops.RandomIoUCrop(), ops.SanitizeBoundingBoxes()]),
        "roles": df.FromSequence(rows).roles(boxes="boxes:xywh").map(crop()).batch(2),
        "arrays": arrays.shuffle().map(ops.RandomCrop(12, 2)).batch(4, drop_last=True),
        "random data": random.shuffle().map(crop()).batch(3),
        "functions": arrays.map([user_code.invert, user_code.add_noise]).batch(4),
        "map_samples": arrays.shuffle().map_samples(user_code.add_parity).batch(4),
        "select and rename": files.map(crop()).select("id", "image").rename(image="x").batch(5),
        "filter on labels": files.shuffle().filter(user_code.is_not_one, "label").batch(3),
        "filter on pixels": (
            parquet.map(crop()).filter(user_code.has_even_corner, "image").batch(4)
        ),
        "take and skip": files.shuffle().skip(2).take(9).map(crop()).batch(2),
        "split": stratified.shuffle().map(crop()).batch(2),
        "sample by weight": listed.sample("weight", length=17).map(crop()).batch(4),
        "sample balanced": arrays.sample(balanced=True).batch(4),
        "repeat": files.shuffle().repeat(2).map(crop()).batch(5),
        "repeat_samples": files.shuffle().repeat_samples(3, keep_length=True).map(crop()).batch(4),
        "concat": files.concat(files.take(5)).shuffle().map(crop()).batch(4),
        "mix": files.mix(files.take(5), weights=[3, 1], length=18).map(crop()).batch(4),
        "zip": df.Zip([files.shuffle(), _other(arrays, 2).shuffle()]).batch(5),
        "cache": files.map(ops.Decode()).cache().shuffle().map(crop()).batch(5),
        "pad and group": files.shuffle().map(ops.Decode()).batch(3, pad=7, group_by="aspect_ratio"),
        "lists": files.map(ops.Decode()).batch(5, lists="image"),
        "collate": files.shuffle().batch(5, collate=user_code.gather),
        "ops on batches": arrays.shuffle().batch(4).map(ops.CutMix(alpha=1, num_classes=3)),
        "parquet": parquet.shuffle(lanes=2, window=1).map(crop()).batch(7),
        "parquet sample": parquet.sample(balanced=True).batch(7),
        "tar": tar.shuffle(lanes=2, window=1).map(crop()).batch(7),
        "plain tar": plain_tar.shuffle().map(crop()).batch(7),
        "iterable": stream.map(crop()).batch(5),
        "iterable shuffled": stream.skip(1).map(crop()).shuffle().take(19).batch(5),
    }
    return {
        **{name: Pipeline(dataset, {}) for name, dataset in datasets.items()},
        "unoptimised": Pipeline(datasets["merged warps"], {"optimize": False}),
        "on_error skip": Pipeline(damaged.batch(3), {"on_error": "skip"}),
        "on_error replace": Pipeline(damaged.batch(3), {"on_error": "replace"}),
        "on_error skip, ranks": Pipeline(damaged.batch(1), {"on_error": "skip", "world_size": 2}),
        "ranks": Pipeline(files.shuffle().map(crop()).batch(2), {"world_size": 4}),
        "ranks padded": Pipeline(files.shuffle().batch(1), {"world_size": 5}),
        "ranks, parquet": Pipeline(datasets["parquet"], {"world_size": 2}),
        "ranks, tar": Pipeline(datasets["tar"], {"world_size": 2}),
        "ranks, iterable": Pipeline(datasets["iterable shuffled"], {"world_size": 2}),
        "ranks, filter on pixels": Pipeline(datasets["filter on pixels"], {"world_size": 2}),
    }


def joined(root):
    """Joins and repeats with a map below them, and chained zips.

    Their orders depend on the shape of the tree, so a change to the planner moves them easily.
    """
    datasets = {}
    for kind, source in sources(root).items():
        first, second = source.map(crop()), source.skip(3).map(ops.Resize((8, 8)))
        a, b = first.shuffle(lanes=2), second.shuffle(lanes=2)
        shuffled = source.shuffle(lanes=2)
        joins = {
            "mix of maps": first.mix(second, weights=[2, 1], length=30),
            "mix of shuffled maps": a.mix(b),
            "concat of shuffled maps": a.concat(b),
            "shuffled concat of maps": first.concat(second).shuffle(lanes=2),
            "repeat of a map": shuffled.map(crop()).repeat(2),
            "zip of maps": shuffled.map(crop()).zip(_other(b, 2)),
            "chained zips": shuffled.zip(_other(shuffled, 2)).zip(_other(shuffled, 3)),
            "repeat of a mix": first.mix(second, length=10).repeat(2),
        }
        datasets |= {f"{name}, {kind}": join.batch(5) for name, join in joins.items()}
    return {name: Pipeline(dataset, {}) for name, dataset in datasets.items()}


def _other(dataset, number):
    return dataset.rename({name: f"{name}{number}" for name in ("image", "label", "id")})


def since_0_2(root):
    """The steps that release 0.1.0 lacks."""
    datasets = {}
    for kind, source in sources(root).items():
        rows, grow = source.map(crop()), ops.ByEpoch({0: crop(), 1: ops.Resize((6, 6))})
        steps = {
            "subset": rows[::-1].with_index().shuffle(lanes=2).batch(2),
            "kfold": rows.kfold(3, stratify="label")[1][0].batch(2),
            "uniform sample": rows.sample(length=9).batch(2),
            "per_class": rows.batch(2, per_class=1),
            "sampler": rows.batch(sampler=[[4, 1], [0], [2, 2, 3], [5]]),
            "by epoch": source.map(grow).batch(4),
        }
        datasets |= {f"{name}, {kind}": Pipeline(step, {}) for name, step in steps.items()}
    return datasets


def pipelines(root):
    return single(root) | joined(root) | (since_0_2(root) if df.__version__ != "0.1.0" else {})


def cached_on_disk(folder):
    rows = df.RandomData(4, {"image": ("uint8", (6, 6, 3))})
    return rows.map(ops.Resize((4, 4))).cache(folder, max_bytes=1 << 16).batch(2)
