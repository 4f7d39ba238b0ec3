"""A blur of three taps on each axis, which antialiases a warp that shrinks a little."""

from __future__ import annotations

from dataflow.core.arrays import Array
from dataflow.kernels import native
from dataflow.kernels.pixels import check_interpolable, check_output
from dataflow.kernels.resample.fallback import soften as fallback


def soften(src: Array, out: Array, down: float, across: float) -> None:
    """Blur `src` into `out`, with the edge repeated.

    `down` and `across` are the weight of each of a pixel's two neighbours on that axis, up to 0.25.
    """
    check_interpolable(src)
    check_output(src, out, None)
    module = native.extension("resample") or fallback
    module.soften(src, out, round(256 * down), round(256 * across))
