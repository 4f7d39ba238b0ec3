"""Sound files that Pillow cannot read are not called damaged."""

import io
import struct

import pytest
from PIL import Image

from dataflow.errors import OpError
from dataflow.kernels.decode.open_image import open_image


def saved(format, old=b"", new=b""):
    Image.new("RGB", (8, 8)).save(file := io.BytesIO(), format)
    assert old in file.getvalue()
    return file.getvalue().replace(old, new, 1)


def tiff(tag, old, new):
    return saved("TIFF", *(struct.pack("<HHII", tag, 3, 1, value) for value in (old, new)))


def bmp(bits, compression):
    return saved("BMP", struct.pack("<HHI", 1, 24, 0), struct.pack("<HHI", 1, bits, compression))


def jpeg(bits):
    return saved("JPEG", b"\xff\xc0\0\x11\x08", b"\xff\xc1\0\x11" + bytes([bits]))


LACKING = {
    "12-bit": jpeg(12),
    "pixel depth": bmp(64, 0),
    "BMP compression": bmp(24, 5),
    "compression 50002": tiff(259, 1, 50002),
    "pixel mode": tiff(262, 2, 9),
    "JPEG XL": b"\xff\x0a" + bytes(40),
    "SVG": b'<?xml version="1.0"?>\n<svg></svg>',
}
DAMAGED = [jpeg(77), bmp(77, 0), saved("TIFF")[:12], b"BMW owners' club" * 9, b"<html><svg>"]


@pytest.mark.parametrize("kind", LACKING)
def test_a_kind_that_pillow_lacks_is_not_supported(kind):
    with pytest.raises(OpError, match=f"not supported .*{kind}") as caught:
        open_image(LACKING[kind]).decode()
    assert "damaged" not in str(caught.value)


@pytest.mark.filterwarnings("ignore:Corrupt EXIF")
@pytest.mark.parametrize("data", DAMAGED, ids=range(len(DAMAGED)))
def test_a_damaged_header_is_still_damaged(data):
    with pytest.raises(OpError, match="damaged"):
        open_image(data).decode()
