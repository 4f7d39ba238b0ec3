"""Opens an encoded image with the fastest reader that gives Pillow's pixels."""

from __future__ import annotations

from dataflow.errors import ArgumentError
from dataflow.kernels import native
from dataflow.kernels.decode.encoded import EncodedImage, Options
from dataflow.kernels.decode.jpeg_native import NativeJpeg
from dataflow.kernels.decode.seek_index import SeekIndex

__all__ = ["MODES", "EncodedImage", "SeekIndex", "decoder_name", "open_image"]

MODES = ("RGB", "L", "RGBA", "unchanged")


def open_image(
    data: bytes,
    *,
    mode: str = "RGB",
    exif: bool = True,
    truncated: str = "error",
    max_pixels: int = 256_000_000,
    indices: bool = False,
    seek_index: SeekIndex | None = None,
) -> EncodedImage:
    """Read the header of an image in any format; `decode` on the result gives the pixels.

    `indices` is for masks: palette indices and grey values as stored, in one channel.
    """
    if mode not in MODES:
        raise ArgumentError(f"mode is {mode!r}", f"choose one of {', '.join(MODES)}")
    if truncated not in ("error", "fill"):
        raise ArgumentError(f"truncated is {truncated!r}", "choose error or fill")
    options = Options(mode, exif, truncated == "fill", max_pixels, indices)
    kernel = native.extension("jpeg")
    if kernel is not None and (header := kernel.header(data)):
        index = None if seek_index is None else seek_index.memory
        return NativeJpeg(data, header, options, kernel, index)

    from dataflow.kernels.decode import jpeg_fallback, pillow_reader, tiff_header

    data = bytes(data)
    if data.startswith(b"\x89PNG\r\n\x1a\n"):
        from dataflow.kernels.decode.png import PngImage

        return PngImage(data, options)
    if data.startswith(tiff_header.STARTS):
        from dataflow.kernels.decode.tiff import open_tiff

        return open_tiff(data, options)
    if kernel is None and data.startswith(b"\xff\xd8\xff"):
        return jpeg_fallback.open_jpeg(data, options)
    return pillow_reader.PillowImage(data, options)


def decoder_name() -> str:
    """What decodes JPEGs in this process."""
    if native.extension("jpeg"):
        return "the C kernel, regions"

    from dataflow.kernels.decode import jpeg_fallback

    return f"{'turbojpeg' if jpeg_fallback.wheel() else 'Pillow'}, whole images"
