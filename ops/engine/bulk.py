"""Pads, crops, flips, tables and layouts for many small images in one kernel call."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from dataflow.core import layouts
from dataflow.core.geometry import Fill, Size
from dataflow.core.rng import Keys
from dataflow.core.rows import Row
from dataflow.core.spec import Spec
from dataflow.kernels.resample.copy import copy_windows
from dataflow.ops.engine.image_with_targets import ImageWithTargets
from dataflow.ops.engine.lazy_image import LazyImage


class BulkWindows:
    """A window on each of many images of one size, drawn all at once.

    A row of `windows` is the first pixel's y and x, and the direction (1 or -1) of each axis. The
    lookup table and the layout, which are the same for all, are recorded on the one pixel `shared`.
    """

    def __init__(self, keys: Keys, size: Size, pixel: LazyImage) -> None:
        self.keys, self.size = keys, size
        self.shared = ImageWithTargets(0, [pixel], [])
        self.windows = np.tile(np.array([0, 0, 1, 1], np.int64), (len(keys), 1))
        self.fill: Fill | None = None
        self._cut = False

    def pad(self, fill: Fill) -> bool:
        """Let the next window leave the images. False if one call cannot do that."""
        if self._cut or self.fill not in (None, fill) or self.shared.images[0].table is not None:
            return False
        self.fill = fill
        return True

    def crop(self, top: Any, left: Any, size: Size, cuts: bool = True) -> None:
        """`top` and `left` are numbers or arrays. A window that `cuts` loses part of the image."""
        self.windows[:, 0] += top * self.windows[:, 2]
        self.windows[:, 1] += left * self.windows[:, 3]
        self.size = size
        self._cut |= cuts

    def flip(self, axis: int, chosen: Any) -> None:
        self.windows[chosen, axis] += (self.size[axis] - 1) * self.windows[chosen, axis + 2]
        self.windows[chosen, axis + 2] *= -1


def bind_bulk(
    plan: Callable[[BulkWindows], bool], name: str, spec: Spec
) -> Callable[[Sequence[Row]], None] | None:
    """The function that runs `plan` on the column `name` of many rows, if one kernel call can."""
    if spec.fixed_shape is None or 0 in spec.fixed_shape:
        return None
    layout = spec.layout or layouts.assumed_layout(len(spec.fixed_shape))
    if "N" in layout or layout in layouts.PACKED:
        return None
    lengths = layouts.lengths_of(spec.fixed_shape, layout, None)
    size, pixel = Size(lengths["H"], lengths["W"]), np.zeros((1, 1, lengths["C"]), spec.dtype)

    def planned(keys: Keys) -> BulkWindows | None:
        bulk = BulkWindows(keys, size, LazyImage(pixel, layout))
        return bulk if plan(bulk) else None

    try:
        trial = planned(np.zeros(0, np.uint64))
    except Exception:
        return None  # Run one by one, the rows fail with the file and the op named.
    if trial is None or (image := trial.shared.images[0]).layout in layouts.PACKED:
        return None
    dtype, target = image.pixel_type()[0], image.layout
    shape = layouts.shape_of({**lengths, "H": trial.size.height, "W": trial.size.width}, target)

    def run(rows: Sequence[Row]) -> None:
        bulk = planned(np.array([row.key for row in rows], np.uint64))
        assert bulk is not None
        sources = layouts.as_hwc([row.values[name] for row in rows], layout)
        outs = [row.output(name, shape, dtype) for row in rows]
        copy_windows(
            sources, layouts.as_hwc(outs, target), bulk.windows, bulk.fill or 0, image.table
        )
        for row, out in zip(rows, outs, strict=True):
            row.values[name] = out

    return run
