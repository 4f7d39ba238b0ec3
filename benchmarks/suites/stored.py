"""Parquet and tar beside a folder and beside their own libraries; memory on ten times the data."""

import io
import itertools
import os
import tarfile

from benchmarks.contenders import ours, stored
from benchmarks.harness.contender import WORKER_COUNTS, Contender

SHARDS = 8
ROW_GROUP = 100  # What Hugging Face writes for images.
SNAPPY = "Parquet, Snappy"  # pyarrow's defaults. Hugging Face leaves images uncompressed.
MEMORY = "MB in all"


def _shares(folder):
    files = sorted(folder.glob("*/*"))
    for shard in range(SHARDS):
        share = files[len(files) * shard // SHARDS : len(files) * (shard + 1) // SHARDS]
        yield shard, [(file, int(file.parent.name.removeprefix("class"))) for file in share]


def write_parquet(folder, target, **options):
    import pyarrow as pa
    import pyarrow.parquet as pq

    for shard, share in _shares(folder):
        images = [{"bytes": file.read_bytes(), "path": file.name} for file, _ in share]
        table = pa.table({"image": images, "label": [label for _, label in share]})
        pq.write_table(table, target / f"{shard}.parquet", row_group_size=ROW_GROUP, **options)


def write_tar(folder, target):
    for shard, share in _shares(folder):
        with tarfile.open(target / f"{shard}.tar", "w") as archive:
            for file, label in share:
                for extension, data in (("jpg", file.read_bytes()), ("cls", b"%d" % label)):
                    member = tarfile.TarInfo(f"{file.stem}.{extension}")
                    member.size = len(data)
                    archive.addfile(member, io.BytesIO(data))


def memory(source, folder, times, batches):
    """The peak over some batches, with the folder's files listed `times` times.

    Nothing is decoded, so that a few seconds fill the shuffle's windows and turn them over.
    """
    import dataflow as df
    from benchmarks.harness.memory import total_megabytes

    files = sorted(f"{folder}/{name}" for name in os.listdir(folder)) * times
    rows = getattr(df, source)(files).shuffle().map(len, "image").batch(stored.BATCH)
    with rows.loader() as loader:
        every_fifth = itertools.islice(loader, 0, batches, 5)
        return {MEMORY: max(total_megabytes() for _ in every_fifth)}


def run(bench):
    folder = bench.data.distinct()
    as_datasets = {"compression": "none", "use_dictionary": ["label"]}
    parquet = bench.data.made("plain", lambda target: write_parquet(folder, target, **as_datasets))
    snappy = bench.data.made("parquet", lambda target: write_parquet(folder, target))
    tar = bench.data.made("tar", lambda target: write_tar(folder, target))
    arrow = bench.data.made("arrow", lambda target: None)
    # Listed thrice, so that the row groups do not all fit in the shuffle's windows and stay there.
    ours_on = {
        "Parquet": {"source": "Parquet", "location": [str(parquet)] * 3},
        SNAPPY: {"source": "Parquet", "location": [str(snappy)] * 3},
        "TarShards": {"source": "TarShards", "location": tar},
    }
    peer = {"environment": "stored", "sweep": {"workers": WORKER_COUNTS}}
    table = bench.race(
        "Training recipe, first epoch",
        [
            Contender("ImageFolder", ours.stream, {"folder": folder}),
            *(Contender(name, stored.stream, options) for name, options in ours_on.items()),
            Contender(
                "datasets", stored.hugging_face, {"folder": parquet, "scratch": arrow}, **peer
            ),
            Contender("webdataset", stored.web_dataset, {"folder": tar}, **peer),
        ],
    )
    for name, library in zip(ours_on, ("datasets", "datasets", "webdataset"), strict=True):
        rate = table.median(name)
        bench.figure(f"{name} / ImageFolder", rate / table.median("ImageFolder"), at_least=0.9)
        bench.figure(f"{name} / {library}", rate / table.median(library), at_least=3)

    batches = 3 * bench.data.entries // stored.BATCH
    for name, files in zip(ours_on, (parquet, snappy, tar), strict=True):
        options = {"source": ours_on[name]["source"], "folder": files, "batches": batches}
        contenders = [Contender(f"{n} times", memory, {**options, "times": n}) for n in (3, 30)]
        table = bench.repeat(f"Memory of {name}, with the files listed", contenders, rounds=1)
        growth = table.median("30 times", MEMORY) / table.median("3 times", MEMORY)
        bench.figure(f"{name}: memory on ten times the data", growth, at_most=1.2)
