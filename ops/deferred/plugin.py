"""Takes the place of Pillow's JPEG reader in its table of formats.

So `Image.open` itself stays Pillow's, with its paths, errors and limit on pixels, and so does
any wrapper around it. Outside a `Scope` every file is passed on to Pillow's reader.
"""

from __future__ import annotations

import sys
from typing import IO, Any

from PIL import Image, JpegImagePlugin

from dataflow.ops.deferred.file import open_file
from dataflow.ops.deferred.image import DeferredJpeg, in_rgb
from dataflow.ops.deferred.scope import ENTERED


def register() -> None:
    """A JPEG reader that another library has registered is left in place."""
    reader, accept = Image.OPEN["JPEG"]
    if reader is JpegImagePlugin.jpeg_factory:
        Image.register_open("JPEG", _read_jpeg, accept)


def _read_jpeg(stream: IO[bytes], filename: Any = None) -> Any:
    if (entered := ENTERED.get()) and (site := entered[-1].sites[_caller_of_open()]).defers():
        if file := open_file(stream.read(), entered[-1].seek_index):
            site.follow(file)
            return DeferredJpeg(file, stream, filename or "")
        stream.seek(0)
    return JpegImagePlugin.jpeg_factory(stream, filename)


def _caller_of_open() -> tuple[str, int]:
    frame = sys._getframe(2)
    while frame.f_globals is vars(Image) and frame.f_back is not None:
        frame = frame.f_back
    return frame.f_code.co_filename, frame.f_lineno


def read_rgb(path: Any) -> Image.Image | None:
    if not (Image.OPEN["JPEG"][0] is _read_jpeg and (entered := ENTERED.get())):
        return None
    try:
        with open(path, "rb", buffering=0) as stream:
            file = open_file(stream.read(), entered[-1].seek_index)
    except OSError:
        return None
    limit = Image.MAX_IMAGE_PIXELS
    if file is None or (limit is not None and file.width * file.height > limit):
        return None
    return in_rgb(file) if file.is_intact() else None
