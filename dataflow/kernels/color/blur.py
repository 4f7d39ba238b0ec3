"""The two Gaussian blurs that recipes use, for uint8 and float32 (H, W, C) images."""

from __future__ import annotations

import math

import numpy as np

from dataflow.core.arrays import Array
from dataflow.kernels.color.adjust import kernels, run_kernel
from dataflow.kernels.pixels import FLOAT32, UINT8

_F = np.float32
_ONE = 1 << 24  # The unit of the box filter's weights.
_PASSES = 3
_MIRRORED, _REPEATED = True, False  # How `convolve` continues the image past its border.


def gaussian_blur(image: Array, kernel_size: tuple[int, int], sigma: float) -> Array:
    """torchvision's blur: a kernel of odd (width, height), with the border mirrored."""
    # Taps lighter than this move no uint8 by a tenth of a level, and no float32 by a rounding.
    negligible = 2.0**-14 if image.dtype == UINT8 else 2.0**-27
    across = _gaussian(kernel_size[0], sigma, negligible)
    square = kernel_size[0] == kernel_size[1]
    down = across if square else _gaussian(kernel_size[1], sigma, negligible)
    return run_kernel(kernels().convolve, image, across, down, _MIRRORED)


def box_blur(image: Array, sigma: float) -> Array:
    """Pillow's `GaussianBlur(radius=sigma)`: three box filters, with the border repeated."""
    radius, inner, outer = _box(sigma)
    if image.dtype != UINT8:
        weights = np.array([inner] * (radius + 1) + [outer], FLOAT32) / _F(_ONE)
        for _ in range(_PASSES):
            image = run_kernel(kernels().convolve, image, weights, weights, _REPEATED)
        return image
    # Neighbours this light cannot move a value by half a level.
    if radius == 0 and 255 * (_ONE - inner) < _ONE // 2:
        return image
    return run_kernel(kernels().box_blur, image, radius, inner, outer)


def _gaussian(size: int, sigma: float, negligible: float) -> Array:
    """The weights from the centre outwards."""
    radius = min(size // 2, int(sigma * math.sqrt(-2 * math.log(negligible))))
    weights = [math.exp(-0.5 * (tap / sigma) ** 2) for tap in range(radius + 1)]
    total = 2 * math.fsum(weights) - 1
    return np.array([weight / total for weight in weights], FLOAT32)


def _box(sigma: float) -> tuple[int, int, int]:
    """The extended box of Gwosdek et al. (2011) with a third of the variance.

    Gives its whole radius, the weight within it and the weight of the next pixel. Each step is
    rounded to float32, as in Pillow, since the last bit of a weight can move a pixel.
    """
    variance = _F(sigma) * _F(sigma) / _F(_PASSES)
    whole = math.floor((float(_F(math.sqrt(12 * float(variance) + 1))) - 1) / 2)
    excess = _F(2 * whole + 1) * (_F(whole * (whole + 1)) - _F(3) * variance)
    radius = _F(whole) + excess / (_F(6) * (variance - _F((whole + 1) ** 2)))
    inner = int(_F(_ONE) / (radius * _F(2) + _F(1)))
    return int(radius), inner, (_ONE - (2 * int(radius) + 1) * inner) // 2
