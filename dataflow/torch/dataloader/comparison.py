"""`DataLoader.compare`: both loaders on the same few batches."""

from __future__ import annotations

import contextlib
import gc
import itertools
import math
import random
import sys
import time
import warnings
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from PIL import Image

from dataflow.core import checks
from dataflow.core.arrays import Array
from dataflow.errors import DataflowError, DataflowWarning

Values = dict[str, list[Array]]  # For each place in a batch, its array in each batch.


@dataclass(frozen=True)
class Comparison:
    """`differences` has the largest for each place in a batch, or None where that is random."""

    samples: int
    speed_up: float
    difference: float | None
    differences: Mapping[str, float | None]

    def __str__(self) -> str:
        lines = [f"On {self.samples} samples, {self.speed_up:.1f} times as fast as torch's loader."]
        for place, difference in self.differences.items():
            found = "random" if difference is None else f"differs by at most {difference:.3g}"
            lines.append(f"  {place}: {'equal' if difference == 0 else found}")
        return "\n".join(lines)


def compare(loader: Any, samples: int, theirs: type, ours: type) -> Comparison:
    samples = checks.whole_number("samples", samples, minimum=1)
    with _generators_kept(loader), warnings.catch_warnings():
        warnings.simplefilter("ignore", DataflowWarning)
        options, count, samples = _first_batches(loader, samples)
        (first, again), their_seconds = _run(theirs(loader.dataset, **options), count)
        (got, _), our_seconds = _run(ours(loader.dataset, **options), count)
    differences = {
        place: _difference(arrays, got.get(place, []))
        if _difference(arrays, again.get(place, [])) == 0
        else None
        for place, arrays in first.items()
    }
    images = [differences[place] for place, arrays in first.items() if arrays[0].ndim >= 3]
    known = [value for value in differences.values() if value is not None]
    all_random = images and all(value is None for value in images) and not any(known)
    largest = None if all_random else max(known, default=None)
    return Comparison(samples, their_seconds / our_seconds, largest, differences)


def _first_batches(loader: Any, samples: int) -> tuple[dict[str, Any], int, int]:
    """The options of a loader for those batches, and how many batches and samples they are."""
    # A dataset may need its `worker_init_fn`, or must not open its files in this process.
    workers = min(loader.num_workers, 1)
    names = ("collate_fn", "worker_init_fn", "multiprocessing_context", "timeout")
    options = {name: getattr(loader, name) for name in names}
    options.update(num_workers=workers, persistent_workers=bool(workers))
    if isinstance(loader.dataset, torch.utils.data.IterableDataset):
        size = loader.batch_size or 1
        count = math.ceil(samples / size)
        return {**options, "batch_size": loader.batch_size}, count, count * size
    if isinstance(loader.sampler, Iterator) or isinstance(loader.batch_sampler, Iterator):
        raise DataflowError(
            "compare would use up the loader's sampler, which can be read only once",
            "call it on a loader whose sampler is a list",
        )
    taken, total = [], 0
    for indices in loader._index_sampler:
        taken.append(list(indices) if loader._auto_collation else indices)
        total += len(taken[-1]) if loader._auto_collation else 1
        if total >= samples:
            break
    if loader._auto_collation:
        return {**options, "batch_sampler": taken}, len(taken), total
    return {**options, "sampler": taken, "batch_size": None}, len(taken), total


def _run(loader: Any, count: int) -> tuple[list[Values], float]:
    """The values of two epochs, and the seconds of a third."""
    epochs: list[Values] = [{}, {}]
    for values in epochs:
        for batch in itertools.islice(loader, count):
            for place, array in _arrays(batch, "batch"):
                values.setdefault(place, []).append(array)
    batches, start = iter(loader), time.perf_counter()
    if not sum(1 for _ in itertools.islice(batches, count)):
        raise DataflowError(
            "compare got no batch from the dataset", "use one that can be read three times"
        )
    return epochs, time.perf_counter() - start


def _arrays(value: Any, place: str) -> Iterator[tuple[str, Array]]:
    """Copies of the numbers in a batch."""
    if isinstance(value, torch.Tensor):
        value = value.detach().cpu().to_dense()
        yield place, (value.float() if value.dtype == torch.bfloat16 else value).numpy().copy()
    elif isinstance(value, np.ndarray | Image.Image):
        if (array := np.array(value)).dtype.kind in "biuf":
            yield place, array
    elif isinstance(value, Mapping | list | tuple):
        for key, part in value.items() if isinstance(value, Mapping) else enumerate(value):
            yield from _arrays(part, f"{place}[{key!r}]")


def _difference(these: list[Array], those: list[Array]) -> float:
    if [(a.shape, a.dtype) for a in these] != [(a.shape, a.dtype) for a in those]:
        return math.inf
    largest = 0.0
    for one, other in zip(these, those, strict=True):
        unequal = (one != other) & ~(np.isnan(one) & np.isnan(other))
        gaps = np.abs(one[unequal] * 1.0 - other[unequal])
        largest = max(largest, float(np.nan_to_num(gaps, nan=math.inf).max(initial=0)))
    return largest


@contextlib.contextmanager
def _generators_kept(loader: Any) -> Iterator[None]:
    """So that a run with a call of `compare` trains as one without."""
    owners = (loader, loader.sampler, getattr(loader.batch_sampler, "sampler", None))
    generators = (torch.default_generator, *(getattr(o, "generator", None) for o in owners))
    with contextlib.ExitStack() as restore:
        restore.callback(random.setstate, random.getstate())
        restore.callback(np.random.set_state, np.random.get_state())
        for generator in generators:
            if isinstance(generator, torch.Generator):
                restore.callback(generator.set_state, generator.get_state())
        for transform in [] if loader.num_workers else _albumentations_transforms():
            state = vars(transform)
            kept = {n: state[n] for n in ("seed", "random_generator", "py_random") if n in state}
            restore.callback(state.update, kept)  # Seeding a transform gives it new generators.
            if isinstance(numpys := kept.get("random_generator"), np.random.Generator):
                restore.callback(setattr, numpys.bit_generator, "state", numpys.bit_generator.state)
            if type(pythons := kept.get("py_random")) is random.Random:
                restore.callback(pythons.setstate, pythons.getstate())
        yield


def _albumentations_transforms() -> list[Any]:
    """All in the process, since a dataset may name one as a global variable."""
    if (library := sys.modules.get("albumentations")) is None:
        return []
    kinds = library.BasicTransform, library.BaseCompose
    objects = gc.get_objects()
    found = {kind for kind in set(map(type, objects)) if issubclass(kind, kinds)}
    return [thing for thing in objects if type(thing) in found and hasattr(thing, "__dict__")]
