"""Runs pipelines and sums up what they give, for `record.py` and the tests alike."""

import hashlib
import itertools
from collections.abc import Mapping

import numpy as np

import dataflow as df


def digest(value):
    """A short hash of the names, order, dtypes, shapes and bytes in a batch or a list of them."""
    total = hashlib.sha256()
    for part in _parts(value):
        total.update(part)
    return total.hexdigest()[:12]


def _parts(value):
    if isinstance(value, Mapping):
        yield b"dict"
        yield from _parts(list(value.items()))
    elif isinstance(value, list | tuple):
        yield b"list %d" % len(value)
        for item in value:
            yield from _parts(item)
    elif hasattr(value, "dtype"):
        array = np.asarray(value)
        yield f"{value.dtype} {array.shape}".encode()
        yield array.tobytes()
    else:
        yield repr(bytes(value) if isinstance(value, bytes) else value).encode()


def open_loader(dataset, **options):
    return dataset.loader(**{"seed": 5, "num_workers": 0, **options})


def ranks(options):
    """The loader options of each rank."""
    world_size = options.get("world_size")
    return [{**options, "rank": rank} for rank in range(world_size)] if world_size else [options]


def _without(columns, batches):
    return [{name: batch[name] for name in batch if name not in columns} for batch in batches]


def epochs(dataset, most=None, ignored=(), **options):
    """For each rank in turn, a line for each of two epochs, with a digest of each batch."""
    lines = []
    for own in ranks(options):
        with open_loader(dataset, **own) as loader:
            for epoch in range(2):
                loader.set_epoch(epoch)
                lines.append(
                    " ".join(map(digest, _without(ignored, itertools.islice(loader, most))))
                )
    return lines


def config_epochs(file, root):
    """The first batches of a file of configs/. The seed is the file's own, or the default."""
    variables = {} if file.stem == "demo" else {"data": root / "recipes", "batch": 2}
    if file.stem.startswith("detection"):
        variables["masks"] = True
    return epochs(df.from_yaml(file, **variables), 1 if file.stem == "demo" else 4, seed=0)


def rest_of_epoch(dataset, state, ignored=(), **options):
    """For each rank, the ids of the rows that follow `state`, and a digest of their batches."""
    results = []
    for own in ranks(options):
        with open_loader(dataset, **own, seed=99) as loader:  # The state's seed must win.
            loader.load_state_dict(state)
            batches = _without(ignored, loader)
        results.append({"rows": " | ".join(map(_ids, batches)), "digest": digest(batches)})
    return results


def _ids(batch):
    """The ids of a batch's rows, or else their labels. A zip's are joined by "+"."""
    names = [name for name in batch if name.startswith(("id", "image_id"))] or ["label"]
    columns = [np.ravel(batch[name]) for name in names if name in batch]
    return " ".join("+".join(map(str, ids)) for ids in zip(*columns, strict=True))
