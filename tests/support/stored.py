"""Writes rows as Parquet files and tar shards."""

import functools
import io
import tarfile

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq


@functools.cache
def blob(number, size=3000):
    """Bytes that no codec shrinks, and that say whose they are."""
    return np.random.default_rng(number).bytes(size)


def write_parquet(path, numbers, group=10, size=3000):
    images = [blob(number, size) for number in numbers]
    table = pa.table({"image": images, "label": list(numbers)})
    pq.write_table(table, path, row_group_size=group, write_statistics=["label"])
    return path


def write_tar(path, files, mode="w", **options):
    with tarfile.open(path, mode, **options) as archive:
        for name, data in files:
            info = tarfile.TarInfo(name)
            info.size = len(data)
            archive.addfile(info, io.BytesIO(data))
    return path


def numbered(numbers, size=3000):
    for number in numbers:
        yield f"{number:06}.jpg", blob(number, size)
        yield f"{number:06}.cls", b"%d" % number


def labels(batches, size=3000):
    """The labels in order, once each image is seen to be its label's."""
    found = []
    for batch in batches:
        assert batch["image"] == [blob(label, size) for label in batch["label"]]
        found += batch["label"].tolist()
    return found
