"""The training recipe on Parquet files and tar shards: ours, and their own libraries' loaders."""

import glob
import os

from benchmarks.contenders import BATCH, ours, pytorch


def dataset(source, location, **options):
    import dataflow as df

    rows = getattr(df, source)(location, **options)
    return rows.shuffle().map(ours.transforms("train")).batch(BATCH)


def stream(source, location, **options):
    yield from ours.forever(dataset(source, location, **options).loader(seek_index=False))


def _transform():
    t = pytorch.library(pillow=True)
    steps = [t.RandomResizedCrop(224), t.RandomHorizontalFlip(), *pytorch.normalize(pillow=True)]
    return t.Compose([lambda image: image.convert("RGB"), *steps])


def hugging_face(folder, scratch, workers):
    """Its quickest way: converted to Arrow beforehand, which is not timed, and memory-mapped."""
    for name in ("HF_HUB_OFFLINE", "HF_DATASETS_OFFLINE", "HF_HUB_DISABLE_TELEMETRY"):
        os.environ[name] = "1"
    import datasets

    transform = _transform()
    rows = datasets.Dataset.from_parquet(sorted(glob.glob(f"{folder}/*")), cache_dir=scratch)
    rows = rows.cast_column("image", datasets.Image())
    rows.set_transform(lambda some: {**some, "image": [*map(transform, some["image"])]})
    for batch in pytorch.batches(rows, workers):
        yield batch["image"]


def web_dataset(folder, workers):
    import torch
    import webdataset

    torch.set_num_threads(1)
    rows = (
        webdataset.WebDataset(sorted(glob.glob(f"{folder}/*")), resampled=True, shardshuffle=False)
        .shuffle(1000)
        .decode("pil")
        .to_tuple("jpg", "cls")
        .map_tuple(_transform(), int)
    )
    for images, _ in torch.utils.data.DataLoader(rows, BATCH, num_workers=workers):
        yield images
