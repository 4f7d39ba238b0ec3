"""The op that `dataflow check` runs in the workers."""

from __future__ import annotations

import hashlib
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from dataflow.errors import DataflowError
from dataflow.ops.base import Op, Site, Step
from dataflow.ops.decoding import Decode
from dataflow.sample import Sample
from dataflow.spec import RowSpec, Spec


class Finding(NamedTuple):
    index_in_source: int
    path: str | None
    labels: tuple[int, ...]  # Each of its classes, once.
    digest: bytes | None  # Of the image's bytes.
    damage: str | None


@dataclass(frozen=True)
class Inspect(Op):
    """Decodes a row's images and masks whole, and leaves a `Finding` in the row's place."""

    decode: Decode

    def infer_row(self, site: Site) -> RowSpec:
        return RowSpec({"finding": Spec(kind="object")})

    def bind(self, site: Site) -> Step:
        return partial(self._inspect, site)

    def _inspect(self, site: Site, sample: Sample) -> None:
        values, damage = sample.values, None
        sizes = {}
        for name in site.columns:
            role = site.row[name].role
            if isinstance(values.get(name), bytes) and role in ("image", "mask"):
                try:
                    opened = self.decode.open(values[name], None, indices=role == "mask")
                    pixels = opened if isinstance(opened, np.ndarray) else opened.decode()
                    sizes[name] = pixels.shape[:2]
                except Exception as error:
                    reason = error.reason if isinstance(error, DataflowError) else repr(error)
                    damage = reason if name == "image" else f"its {name}: {reason}"
                    break
        for name in site.columns:
            if site.row[name].role == "size":
                sizes[name] = tuple(np.asarray(values[name]).tolist())
        for name, size in sizes.items():
            if site.row[name].role != "image" and sizes.get("image", size) != size:
                damage = f"its {name} is {size}, but the image is {sizes['image']}"
        image = values.get(site.images[0]) if site.images else None
        data = image.tobytes() if isinstance(image, np.ndarray) else image
        digest = hashlib.sha256(data).digest()[:16] if data and isinstance(data, bytes) else None
        labels = _classes(values.get("label", values.get("labels")))
        sample.values = {"finding": Finding(sample.index, sample.path, labels, digest, damage)}


def _classes(label: object) -> tuple[int, ...]:
    """Of a label, of the labels of an image's objects, or of a multi-hot vector."""
    if not isinstance(label, int | np.integer | np.ndarray) or np.ndim(label) > 1:
        return ()
    array = np.asarray(label)
    if array.dtype.kind == "f" and array.ndim and np.isin(array, (0, 1)).all():
        array = np.flatnonzero(array)
    return tuple(np.unique(array).tolist()) if array.dtype.kind in "iub" else ()
