import subprocess
import sys

import numpy as np
import pytest

from dataflow.errors import ArgumentError, OpError
from dataflow.kernels.decode.open_image import open_image
from tests.support.images import encode, picture, pillow_decode

JPEG, PNG = encode(picture(20, 30)), encode(picture(20, 30), "PNG")
FILES = pytest.mark.parametrize("data", [JPEG, PNG], ids=["jpeg", "png"])


@FILES
@pytest.mark.parametrize("region", [(-1, 0, 5, 5), (0, 0, 0, 5), (16, 0, 5, 5), (0, 1, 5, 30)])
def test_a_region_must_lie_in_the_image(data, region):
    with pytest.raises(OpError, match="outside the 20x30 image"):
        open_image(data).decode(region)


def test_only_jpegs_reduce_and_never_below_a_pixel():
    files = JPEG, encode(picture(5, 30)), PNG
    assert [open_image(data).max_reduce for data in files] == [8, 4, 1]
    for data, reduce in (JPEG, 3), (JPEG, 16), (PNG, 2):
        with pytest.raises(OpError, match=f"1/{reduce} scale"):
            open_image(data).decode(reduce=reduce)


@FILES
def test_max_pixels_is_exact(data):
    assert open_image(data, max_pixels=600).decode().shape == (20, 30, 3)
    with pytest.raises(OpError, match="max_pixels=599"):
        open_image(data, max_pixels=599)


@FILES
@pytest.mark.parametrize("path", ["auto", "python"])
def test_any_buffer_is_read_and_each_result_is_the_callers(use_kernels, path, data):
    use_kernels(path)
    for buffer in data, bytearray(data), memoryview(data), np.frombuffer(data, np.uint8):
        image = open_image(buffer)
        image.decode()[:] = 0
        assert np.array_equal(image.decode(), pillow_decode(data))


@pytest.mark.parametrize("option", [{"mode": "BGR"}, {"truncated": "ignore"}])
def test_unknown_options_are_refused(option):
    with pytest.raises(ArgumentError, match=next(iter(option))):
        open_image(JPEG, **option)


@pytest.mark.parametrize(
    ("data", "message"), [(b"", "is empty"), (b"<html>Not found", "begins with b'<html>Not")]
)
def test_what_is_no_image_is_described(data, message):
    with pytest.raises(OpError, match=message):
        open_image(data)


def test_a_jpeg_needs_no_pillow():
    script = (
        "import sys; from dataflow.kernels.decode.open_image import open_image;"
        "open_image(sys.stdin.buffer.read()).decode(); sys.exit('PIL' in sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script], input=JPEG, check=True)
