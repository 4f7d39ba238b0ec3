"""Landscapes to try the loader on, with the size and the grain of photographs."""

from __future__ import annotations

from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image, ImageDraw

from dataflow.core.arrays import Array

Color = tuple[int, int, int]


class _Scenery(NamedTuple):
    sky: Color
    horizon: Color
    ground: Color
    sun: Color
    relief: float  # How high the ridges are, as a share of the image's height.
    trees: int


_CLASSES = {
    "desert": _Scenery((70, 140, 215), (250, 225, 185), (200, 120, 55), (255, 250, 225), 0.07, 0),
    "forest": _Scenery((95, 160, 225), (220, 235, 235), (45, 110, 45), (255, 250, 215), 0.12, 22),
    "glacier": _Scenery((25, 80, 175), (150, 195, 235), (235, 242, 250), (255, 255, 255), 0.3, 3),
    "sunset": _Scenery((70, 45, 120), (255, 150, 75), (50, 25, 60), (255, 230, 140), 0.18, 6),
}
_SIZES = ((500, 375), (500, 333), (500, 375), (375, 500))
_RIDGES = 4


def write_photos(root: Path, per_class: int) -> None:
    """Fill a folder for each class with JPEGs, the same every time."""
    rng = np.random.default_rng(0)
    grain = _grain(rng)
    for name, scenery in _CLASSES.items():
        (root / name).mkdir(parents=True)
        for number in range(per_class):
            width, height = _SIZES[number % len(_SIZES)]
            top, left = rng.integers(200, size=2)
            pixels = np.asarray(_landscape(scenery, width, height, rng))
            pixels = pixels + grain[top : top + height, left : left + width]
            photo = Image.fromarray(pixels.clip(0, 255).astype(np.uint8))
            photo.save(root / name / f"{number:04}.jpg", quality=94)


def _grain(rng: np.random.Generator) -> Array:
    """Detail at every scale. Without it, the files would decode far faster than photographs do."""
    side = 700
    total = rng.normal(0, 4, (side, side, 3))
    for cells, strength in ((350, 6), (120, 4), (30, 3), (8, 5)):
        coarse = Image.fromarray(rng.normal(0, strength, (cells, cells)).astype(np.float32))
        total += np.asarray(coarse.resize((side, side), Image.Resampling.BICUBIC))[..., None]
    return total.astype(np.int16)


def _blend(first: Color, second: Color, share: float) -> Color:
    red, green, blue = (round(a + (b - a) * share) for a, b in zip(first, second, strict=True))
    return red, green, blue


def _landscape(scenery: _Scenery, width: int, height: int, rng: np.random.Generator) -> Image.Image:
    sky = _blend(scenery.sky, scenery.horizon, rng.uniform(0, 0.3))
    column = np.array([[sky], [scenery.horizon], [scenery.horizon]], np.uint8)
    image = Image.fromarray(column).resize((width, height), Image.Resampling.BILINEAR)
    draw = ImageDraw.Draw(image)
    x, y, radius = rng.uniform((40, 0.12 * height, 16), (width - 40, 0.35 * height, 34))
    draw.ellipse((x - radius, y - radius, x + radius, y + radius), scenery.sun)
    xs = np.linspace(0, width, 129)
    for ridge in range(1, _RIDGES + 1):
        ys = np.full_like(xs, height * (0.33 + 0.13 * ridge))
        for knots in (4, 9, 19, 43):
            heights = rng.uniform(-1, 1, knots) * height * scenery.relief * 2.5 / knots
            ys += np.interp(xs, np.linspace(0, width, knots), heights)
        color = _blend(_blend(sky, scenery.horizon, 0.6), scenery.ground, ridge / _RIDGES)
        draw.polygon([*zip(xs, ys, strict=True), (width, height), (0, height)], color)
        for spot in rng.integers(len(xs), size=scenery.trees * (ridge > 1) // 2):
            x, y, tall = xs[spot], ys[spot] + 8, rng.uniform(10, 20) * ridge
            tree = [(x, y - tall), (x + tall / 4, y), (x - tall / 4, y)]
            draw.polygon(tree, _blend(color, (10, 35, 25), 0.6))
    return image
