"""What is deferred, where errors are raised, and what becomes of the file."""

import gc
import io
import pickle
import subprocess
import sys
import threading
import weakref

import numpy as np
import pytest
from PIL import Image, ImageFile, ImageOps, JpegImagePlugin
from PIL.Image import open as imported_open

from dataflow.ops.deferred import deferring_open, image, is_deferred, open_deferred
from tests.support.images import encode, jpeg_kinds, picture

PIXELS = picture(48, 64)
JPEG = encode(PIXELS, orientation=6, dpi=(300, 300))


def in_pillow(data=JPEG):
    return Image.open(io.BytesIO(data))


@pytest.fixture
def path(tmp_path):
    (tmp_path / "a.jpg").write_bytes(JPEG)
    return tmp_path / "a.jpg"


def test_only_rgb_and_grey_jpegs_are_deferred():
    for options in {}, {"mode": "L"}, {"progressive": True}:
        assert is_deferred(open_deferred(encode(PIXELS, **options)))
    several = {"format": "MPO", "save_all": True, "append_images": [Image.fromarray(PIXELS)]}
    for options in {"mode": "CMYK"}, {"format": "PNG"}, several:
        data = encode(PIXELS, **options)
        assert type(open_deferred(data)) is type(in_pillow(data))
    assert not any(map(is_deferred, (in_pillow(), PIXELS, JPEG, None)))


def test_every_kind_of_jpeg_has_pillows_pixels():
    for name, data in dict(jpeg_kinds(41, 57)).items():
        ours, theirs = (i.crop((9, 17, 40, 33)) for i in (open_deferred(data), in_pillow(data)))
        assert ours.tobytes() == theirs.tobytes(), name


def test_a_line_that_only_reads_headers_is_left_to_pillow_until_it_decodes():
    def was_deferred(decodes):
        deferred = is_deferred(opened := in_pillow())
        if decodes:
            opened.load()
        return deferred

    with deferring_open():
        assert sum(was_deferred(False) for _ in range(100)) < 12
        kept = [Image.open(io.BytesIO(JPEG)) for _ in range(20)]
        assert all(map(is_deferred, kept))
        assert all([was_deferred(True) for _ in range(100)][64:])


def test_the_header_is_pillows_and_is_parsed_only_on_demand(path):
    with deferring_open():
        ours = Image.open(path)
    np.asarray(ours.convert("RGB").crop((0, 0, 9, 9)).resize((5, 5)))
    assert not hasattr(ours, "detach") and "header" not in vars(ours._file)
    with Image.open(path) as theirs:
        for name in "format", "mode", "size", "filename", "info", "layer", "quantization", "app":
            assert getattr(ours, name) == getattr(theirs, name), name
        assert ours.getexif() == theirs.getexif() and ours.get_format_mimetype() == "image/jpeg"
    assert isinstance(ours, JpegImagePlugin.JpegImageFile) and is_deferred(ours)


def test_exif_is_applied_only_on_request_and_then_deferred():
    assert open_deferred(JPEG).convert("RGB") == in_pillow().convert("RGB")
    upright = ImageOps.exif_transpose(open_deferred(JPEG))
    assert is_deferred(upright) and upright.size == (48, 64)
    assert ImageOps.exif_transpose(in_pillow()) == upright


def test_the_scope_covers_every_name_of_open_in_its_own_thread_only(path):
    seen = []

    def look():
        with imported_open(path) as opened:
            seen.append(is_deferred(opened))

    with (scope := deferring_open()):
        with scope:
            look()
        look()
        (thread := threading.Thread(target=look)).start()
        thread.join()
        with pytest.raises(Image.UnidentifiedImageError):
            Image.open(path, formats=["PNG"])
    look()
    assert seen == [True, True, False, False]


@pytest.mark.filterwarnings("error")
def test_the_file_may_be_closed_or_changed(path):
    with deferring_open(), path.open("rb") as file:
        with Image.open(path) as opened:
            images = [opened.convert("RGB"), Image.open(str(path)), Image.open(file)]
        assert not file.closed
    path.write_bytes(b"gone")
    opened.close()
    gc.collect()  # A file that was left open would warn.
    assert all(each.tobytes() == in_pillow().tobytes() for each in images)
    with pytest.raises(ValueError, match="closed image"):
        opened.convert("L")


@pytest.mark.parametrize("progressive", [False, True])
def test_a_truncated_file_raises_where_pillow_loads(progressive, monkeypatch):
    data = encode(PIXELS, progressive=progressive)[:-300]
    opened = open_deferred(data)
    with pytest.raises(OSError, match="truncated"):
        opened.convert("RGB")
    monkeypatch.setattr(ImageFile, "LOAD_TRUNCATED_IMAGES", True)
    assert open_deferred(data).convert("RGB") == in_pillow(data).convert("RGB")


def test_missing_blocks_that_pillow_accepts_are_accepted():
    data = JPEG[:-300] + JPEG[-2:]
    ours = open_deferred(data).crop((0, 20, 50, 48))
    assert is_deferred(ours) and ours.tobytes() == in_pillow(data).crop((0, 20, 50, 48)).tobytes()


def test_the_limit_on_pixels_is_pillows(monkeypatch):
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", 2000)
    with pytest.warns(Image.DecompressionBombWarning):
        opened = open_deferred(JPEG)
    with pytest.raises(Image.DecompressionBombError):
        opened.crop((0, 0, 100, 100))
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", 1000)
    with pytest.raises(Image.DecompressionBombError):
        open_deferred(JPEG)


def test_a_pickle_is_pillows_own():
    for change in (lambda i: i), ImageOps.mirror:
        pickled = pickle.dumps(change(open_deferred(JPEG)))
        assert b"dataflow" not in pickled and pickle.loads(pickled) == change(in_pillow())


def test_a_kept_thumbnail_lets_its_file_go(monkeypatch):
    monkeypatch.setattr(image, "_MOST_WAITING", 4)
    image._waiting.clear()
    kept = [open_deferred(JPEG).resize((8, 8))]
    file = weakref.ref(kept[0]._file)
    kept += [open_deferred(JPEG).resize((8, 8)) for _ in range(4)]
    assert file() is None and kept[0] == kept[-1]


def test_a_chain_may_be_of_any_length():
    ours = open_deferred(JPEG)
    for _ in range(2001):
        ours = ImageOps.mirror(ours)
    assert ours == ImageOps.mirror(in_pillow())


def test_asking_whether_a_value_is_deferred_loads_no_pillow():
    code = "import sys, dataflow.ops.deferred as d; d.is_deferred(1); exit('PIL' in sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)
