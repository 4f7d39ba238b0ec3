"""Draws tiles as a contact sheet."""

from __future__ import annotations

import colorsys
import functools
import math
from contextlib import suppress

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from dataflow.core import checks
from dataflow.core.arrays import Array
from dataflow.errors import ArgumentError, printable
from dataflow.preview.tiles import Tile

Font = ImageFont.FreeTypeFont | ImageFont.ImageFont

GAP = 6
CAPTION = 20
_MAX_PIXELS = 100_000_000
_WHITE, _BLACK = (255, 255, 255), (30, 30, 30)
# Pillow's own font has few letters, and the usual ones lack Chinese, Japanese and Korean.
_FONTS = ("DejaVuSans.ttf", "arial.ttf", "NotoSansCJK-Regular.ttc", "Arial Unicode.ttf", "msyh.ttc")


def draw(samples: list[list[Tile]], side: int, per_row: int | None = None) -> Image.Image:
    """Each tile fitted into a square of `side` pixels. A sample's views stay in one row."""
    side = checks.whole_number("a preview's tile", side, 16)
    tiles = [tile for sample in samples for tile in sample]
    if per_row is None:
        views = len(samples[0])
        per_row = views * max(1, math.ceil(math.sqrt(len(tiles)) / views))
    per_row = min(checks.whole_number("a preview's per_row", per_row, 1), len(tiles))
    across, down = side + GAP, side + CAPTION + GAP
    size = per_row * across + GAP, math.ceil(len(tiles) / per_row) * down + GAP
    if math.prod(size) > _MAX_PIXELS:
        raise ArgumentError(
            f"the preview would be {size[0]}x{size[1]} pixels", "show fewer or smaller tiles"
        )
    sheet = Image.new("RGB", size, _WHITE)
    pen = ImageDraw.Draw(sheet)
    for number, tile in enumerate(tiles):
        left, top = GAP + number % per_row * across, GAP + number // per_row * down
        image = _draw_tile(tile, side)
        sheet.paste(image, (left + (side - image.width) // 2, top + side - image.height))
        caption, font = fit_text(tile.caption, 13, side)
        indent = (side - font.getlength(caption)) // 2
        pen.text((left + indent, top + side + 2), caption, _BLACK, font)
    return sheet


@functools.cache
def _fonts(size: int) -> list[Font]:
    found: list[Font] = []
    for name in _FONTS:
        with suppress(OSError):
            found.append(ImageFont.truetype(name, size))
    return [*found, ImageFont.load_default(size)]


def _missing_glyphs(font: Font, text: str) -> set[str]:
    """The characters that the font would draw as an empty box."""
    others = {character for character in text if not character.isascii()}
    if not others or not isinstance(font, ImageFont.FreeTypeFont):
        return others
    box = bytes(font.getmask("\uffff"))
    return {character for character in others if bytes(font.getmask(character)) == box}


def fit_text(text: str, size: int, width: int) -> tuple[str, Font]:
    """`text` cut to `width` pixels, and the best font for it. Missing letters become escapes."""
    text = printable(text[:200])
    font = min(_fonts(size), key=lambda font: len(_missing_glyphs(font, text)))
    text = text.translate({ord(c): ascii(c)[1:-1] for c in _missing_glyphs(font, text)})
    return _truncate(text, font, width), font


def _truncate(text: str, font: Font, width: int) -> str:
    if font.getlength(text) <= width:
        return text
    while text and font.getlength(text + "...") > width:
        text = text[:-1]
    return text + "..."


def color(number: int) -> tuple[int, int, int]:
    """Neighbouring numbers get hues far apart."""
    red, green, blue = colorsys.hsv_to_rgb(number * 0.618034 % 1, 0.85, 1)
    return round(red * 255), round(green * 255), round(blue * 255)


def _draw_tile(tile: Tile, side: int) -> Image.Image:
    pixels = tile.pixels
    for mask, ignored in tile.masks:
        pixels = _tint(pixels, mask, ignored)
    height, width = pixels.shape[:2]
    scale = side / max(height, width)
    size = max(1, round(width * scale)), max(1, round(height * scale))
    method = Image.Resampling.NEAREST if scale >= 3 else Image.Resampling.BILINEAR
    image = Image.fromarray(np.ascontiguousarray(pixels)).resize(size, method)
    pen = ImageDraw.Draw(image)
    for number, (box, name) in enumerate(tile.boxes, 1):
        left, top, right, bottom = (box * scale).tolist()
        outline = left, top, max(left, right - 1), max(top, bottom - 1)
        pen.rectangle(outline, None, color(number), 2)
        if name:
            (text, font), corner = fit_text(name, 11, side), (left + 2, top)
            pen.rectangle(pen.textbbox(corner, text, font), color(number), color(number), 1)
            pen.text(corner, text, _WHITE if color(number)[1] < 140 else _BLACK, font)
    for number, points in enumerate(tile.points, 1):
        for x, y in (points * scale).tolist():
            pen.ellipse((x - 3, y - 3, x + 3, y + 3), color(number), _BLACK)
    return image


def _tint(pixels: Array, mask: Array, ignored: float) -> Array:
    """Each class but 0 in a colour of its own, and what the loss ignores in grey."""
    values, inverse = np.unique(mask, return_inverse=True)
    palette = np.array([(128,) * 3 if v == ignored else color(int(v)) for v in values.tolist()])
    blended = (pixels + palette[inverse.reshape(mask.shape)]) // 2
    return np.where(mask[..., None] != 0, blended, pixels).astype(np.uint8)
