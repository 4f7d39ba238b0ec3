"""One level of a Gaussian pyramid."""

from __future__ import annotations

from dataflow.core.arrays import Array
from dataflow.core.geometry import Fill
from dataflow.kernels import native
from dataflow.kernels.pixels import check_interpolable, check_output, fill_pixel
from dataflow.kernels.resample.fallback import pyramid as fallback


def pyramid_down(src: Array, out: Array, fill: Fill | None) -> None:
    """Blur `src` with the taps 1 4 6 4 1 and write every other pixel, the last included, to `out`.

    Outside the image lies `fill`, or with None the edge repeated. uint8 results are truncated.
    """
    check_interpolable(src)
    check_output(src, out, None)
    module = native.extension("resample") or fallback
    module.pyramid_down(src, out, None if fill is None else fill_pixel(fill, src))
