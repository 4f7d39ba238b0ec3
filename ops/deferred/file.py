"""The JPEG behind a deferred image, which all the views of that image share."""

from __future__ import annotations

import io
from functools import cached_property
from typing import Any, ClassVar

import numpy as np
from PIL import JpegImagePlugin

from dataflow.core.arrays import Array
from dataflow.core.geometry import Region
from dataflow.errors import OpError
from dataflow.kernels import native
from dataflow.kernels.decode.encoded import EncodedImage, Options, cut
from dataflow.kernels.decode.jpeg import NativeJpeg
from dataflow.kernels.decode.seek_index import SeekIndex

# As `Image.open` reads: the file's own channels, and no EXIF. Pillow limits the size.
_OPTIONS = Options("unchanged", exif=False, fill=False, max_pixels=1 << 32, indices=False)


class SharedFile(EncodedImage):
    """Decodes only its region for a lone view, and the whole image once for several.

    The first view is computed before a second is asked for. So a file is expected to have several
    views if the file before it had. A wrong guess costs time, and changes no pixel.
    """

    _last_had_views: ClassVar[bool] = False

    def __init__(self, data: bytes, jpeg: NativeJpeg) -> None:
        super().__init__(jpeg.height, jpeg.width, None, _OPTIONS)
        self.data, self.channels, self._jpeg = data, jpeg.channels, jpeg
        self.whole: Array | None = None
        self._was_read = False

    def open_in_pillow(self) -> JpegImagePlugin.JpegImageFile:
        return JpegImagePlugin.JpegImageFile(io.BytesIO(self.data))

    @cached_property
    def header(self) -> JpegImagePlugin.JpegImageFile:
        """Pillow's reading of the header, which is never loaded."""
        return self.open_in_pillow()

    @cached_property
    def is_intact(self) -> bool:
        """Whether Pillow is sure to decode the file without an error."""
        return self.data.endswith(b"\xff\xd9")

    def _decode_stored(self, region: Region, reduce: int) -> Array:
        has_views = self._was_read or SharedFile._last_had_views
        SharedFile._last_had_views, self._was_read = self._was_read, True
        if self.whole is None:
            everything = (0, 0, self.height, self.width)
            try:
                if not has_views and region != everything:
                    return self._jpeg._decode_stored(region, 1)
                whole = self._jpeg._decode_stored(everything, 1)
            except OpError:  # Pillow passes over damaged blocks, which we refuse.
                whole = np.atleast_3d(np.asarray(self.open_in_pillow()))
            whole.flags.writeable = False
            self.whole = whole
        return cut(self.whole, region)


def open_file(data: bytes, seek_index: SeekIndex | None) -> SharedFile | None:
    """None for a file that is left to Pillow."""
    kernel: Any = native.extension("jpeg")
    if kernel is None or not (header := kernel.header(data)) or header[2] == 4:
        return None
    if b"MPF\0" in data[:70000]:
        return None
    index = None if seek_index is None else seek_index.memory
    return SharedFile(data, NativeJpeg(data, header, _OPTIONS, kernel, index))
