"""Opens encoded images."""

from __future__ import annotations

from typing import Any

from dataflow.kernels.encoded import EncodedImage, Options

__all__ = ["MODES", "EncodedImage", "decoder_name", "open_image"]

MODES = ("RGB", "L", "RGBA", "unchanged")


def open_image(
    data: bytes,
    *,
    mode: str = "RGB",
    exif: bool = True,
    truncated: str = "error",
    max_pixels: int = 256_000_000,
    indices: bool = False,
    seek_index: Any = None,
) -> EncodedImage:
    """Read the header of an image in any format."""
    from dataflow.kernels.pillow_reader import PillowImage

    return PillowImage(data, Options(mode, exif, truncated == "fill", max_pixels, indices))


def decoder_name() -> str:
    return "Pillow"
