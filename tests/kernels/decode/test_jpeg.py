import functools
import io
import itertools
import re
import struct
import sys
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from PIL import Image

from dataflow.errors import OpError
from dataflow.kernels import native
from dataflow.kernels.decode import jpeg_fallback
from dataflow.kernels.decode.encoded import cut
from dataflow.kernels.decode.open_image import SeekIndex, decoder_name, open_image
from tests.support.images import (
    crafted_jpeg,
    encode,
    jpeg_kinds,
    picture,
    pillow_decode,
    random_region,
    segment,
)
from tests.support.progressive import dense_progressive_jpeg, progressive_jpeg

kinds = functools.cache(jpeg_kinds)
TURBOJPEG = pytest.param("turbojpeg", marks=pytest.mark.needs("turbojpeg"))
SAMPLINGS = [
    [(1, 1)],
    [(1, 1)] * 3,
    [(1, 1)] * 4,
    [(2, 2), (1, 1), (1, 1)],
    [(2, 1), (1, 1), (1, 1)],
    [(1, 2), (1, 1), (1, 1)],
    [(1, 1), (2, 2), (1, 2)],
    [(3, 1), (1, 1), (1, 1)],
    [(4, 2), (1, 1), (1, 1)],
    [(4, 1), (2, 1), (1, 1)],
    [(2, 1)] * 3,
    [(2, 2), (1, 1), (1, 1), (2, 2)],
]


@pytest.fixture(params=["auto", "portable", TURBOJPEG, "Pillow"])
def decoder(request, use_kernels, monkeypatch):
    name = request.param
    use_kernels({"turbojpeg": "python", "Pillow": "python"}.get(name, name))
    if name == "Pillow":
        monkeypatch.setitem(sys.modules, "turbojpeg", None)
    jpeg_fallback.wheel.cache_clear()
    assert decoder_name().startswith(name if name in ("turbojpeg", "Pillow") else "the C kernel")
    yield name
    jpeg_fallback.wheel.cache_clear()


def check_regions(data, rng, count, name="", reduce=1, **options):
    image = open_image(data, seek_index=SeekIndex(bytearray(1 << 16)), **options)
    expected = pillow_decode(data, options.get("mode", "RGB"), reduce=reduce)
    assert (-(-image.height // reduce), -(-image.width // reduce), image.channels) == expected.shape
    for _ in range(count):
        region = random_region(rng, *expected.shape[:2])
        assert np.array_equal(image.decode(region, reduce), cut(expected, region)), (name, region)
    assert np.array_equal(image.decode(reduce=reduce), expected), name


@pytest.mark.parametrize("size", [(1, 1), (2, 5), (17, 16), (33, 67), (120, 203)])
def test_every_region_of_every_kind_equals_pillow(decoder, size):
    rng = np.random.default_rng(size)
    for name, data in kinds(*size).items():
        check_regions(data, rng, 1 if decoder in ("turbojpeg", "Pillow") else 25, name)


@pytest.mark.parametrize("reduce", [2, 4, 8])
def test_reduced_regions_equal_pillows_draft(decoder, reduce):
    rng = np.random.default_rng(reduce)
    for size in (17, 16), (33, 67), (120, 203):
        for name, data in kinds(*size).items():
            check_regions(data, rng, 0 if decoder in ("turbojpeg", "Pillow") else 12, name, reduce)


@pytest.mark.parametrize("path", ["auto", "portable"])
def test_any_sampling_restart_interval_and_huffman_table(use_kernels, path):
    use_kernels(path)
    rng = np.random.default_rng(0)
    for seed, sampling in enumerate(SAMPLINGS * 3):
        height, width = rng.integers(8, 100), rng.integers(8, 300)
        restart = int(rng.choice([0, 0, 1, 2, 7, 40, 65535]))
        data = crafted_jpeg(int(height), int(width), sampling, restart=restart, seed=seed)
        assert kernel_takes(data), seed
        for reduce in 1, int(rng.choice([2, 4, 8])):
            check_regions(data, rng, 12, seed, reduce)


@pytest.mark.parametrize("decoder", ["auto", "portable"], indirect=True)
@pytest.mark.parametrize("luma", [(4, 2), (2, 4), (3, 2), (2, 3), (1, 4)])
def test_rare_samplings_at_every_scale(decoder, luma):
    for interleaved in True, False:
        data = crafted_jpeg(70, 150, [luma, (1, 1), (1, 1)], interleaved=interleaved)
        for reduce in 1, 2, 4, 8:
            check_regions(data, np.random.default_rng(0), 20, reduce=reduce)


def kernel_takes(data):
    """Whether the kernel decodes the file itself, so that Pillow is not compared with Pillow."""
    kernel = native.extension("jpeg")
    pixel = np.empty((1, 1, kernel.header(data)[2]), np.uint8)
    return kernel.decode(data, pixel, 0, 0, 1, None) is None


@pytest.mark.needs("turbojpeg")
def test_only_arithmetic_coding_is_left_to_other_decoders():
    left = [name for name, data in kinds(33, 67).items() if not kernel_takes(data)]
    assert left == ["arithmetic", "arithmetic-progressive"]


@pytest.mark.parametrize("decoder", ["auto", "portable"], indirect=True)
def test_any_scan_script(decoder):
    rng = np.random.default_rng(0)
    for seed, sampling in enumerate(SAMPLINGS * 2):
        height, width = rng.integers(8, 50).item(), rng.integers(8, 90).item()
        data = progressive_jpeg(height, width, tuple(sampling), seed)
        assert kernel_takes(data), seed
        for reduce in 1, int(rng.choice([2, 4, 8])):
            check_regions(data, rng, 12, seed, reduce)


@pytest.mark.parametrize("decoder", ["auto", "portable"], indirect=True)
def test_refinements_of_nearly_every_coefficient(decoder):
    data = dense_progressive_jpeg()
    assert kernel_takes(data)
    check_regions(data, np.random.default_rng(0), 6)


def test_a_progressive_file_takes_little_of_the_index():
    data, index = kinds(120, 203)["progressive"], SeekIndex(bytearray(1 << 16))
    open_image(data, seek_index=index).decode((0, 0, 1, 1))
    assert index.stats().entries == 1 and index.stats().bytes < 1000


def test_every_pair_of_chroma_values_gives_pillows_colours():
    """Flat blocks at full quality keep their values. Two lumas keep each colour from clipping."""
    cb, cr = np.indices((256, 256), np.uint8)
    for luma in (40, 215):
        planes = [np.full_like(cb, luma), cb, cr]
        blocks = Image.merge("YCbCr", list(map(Image.fromarray, planes))).resize((2048, 2048), 0)
        blocks.save(file := io.BytesIO(), "JPEG", quality=100, subsampling=0)
        assert np.array_equal(open_image(file.getvalue()).decode(), pillow_decode(file.getvalue()))


def test_a_photograph_sized_file():
    data = encode(picture(700, 1500), quality=90, restart_marker_rows=3)
    check_regions(data, np.random.default_rng(0), 6)


@pytest.mark.parametrize("mode", ["L", "RGBA"])
def test_modes_equal_pillows_conversions(decoder, mode):
    for name in {"420", "grey", "cmyk", "ycck"} & kinds(33, 67).keys():
        check_regions(kinds(33, 67)[name], np.random.default_rng(0), 3, name, mode=mode)


def test_unchanged_keeps_grey_and_makes_cmyk_rgb(decoder):
    for name, mode in ("grey", "L"), ("420", "RGB"), ("cmyk", "RGB"):
        data = kinds(33, 67)[name]
        assert_array_equal(open_image(data, mode="unchanged").decode(), pillow_decode(data, mode))


def test_cmyk_is_not_inverted(decoder):
    red = encode(np.full((8, 8, 3), (250, 10, 10), np.uint8), mode="CMYK")
    assert np.abs(open_image(red).decode().astype(int) - (250, 10, 10)).max() <= 2


@pytest.mark.parametrize("orientation", range(10))
def test_orientations(decoder, orientation):
    data = encode(picture(37, 54), orientation=orientation)
    for reduce in 1, 4:
        check_regions(data, np.random.default_rng(orientation), 8, reduce=reduce)
    assert_array_equal(open_image(data, exif=False).decode(), pillow_decode(data, exif=False))


def with_segments(data, *segments):
    return data[:2] + b"".join(segments) + data[2:]


def exif(order, kind, value):
    field = struct.pack(order + ("HHIHxx" if kind == 3 else "HHII"), 0x0112, kind, 1, value)
    tiff = (b"II" if order == "<" else b"MM") + struct.pack(order + "HIH", 42, 8, 1)
    return segment(0xE1, b"Exif\0\0" + tiff + field + bytes(4))


def xmp(text):
    return segment(0xE1, b"http://ns.adobe.com/xap/1.0/\0" + text)


@pytest.mark.parametrize(
    ("segments", "turned"),
    [
        ([exif("<", 3, 6)], True),
        ([exif(">", 3, 6)], True),
        ([exif(">", 4, 8)], True),
        ([xmp(b'<x tiff:Orientation="6"/>')], True),
        ([xmp(b"<tiff:Orientation>8</tiff:Orientation>")], True),
        ([xmp(b'<x tiff:Orientation="6"/>'), exif("<", 3, 1)], False),
        ([segment(0xE1, b"Exif\0\0not a TIFF header")], False),
    ],
)
def test_ways_to_state_an_orientation(decoder, segments, turned):
    image = open_image(with_segments(kinds(33, 67)["420"], *segments))
    assert (image.height, image.width) == ((67, 33) if turned else (33, 67))


def test_trailing_bytes_fill_bytes_and_second_images_are_fine(decoder):
    data = kinds(33, 67)["420"]
    second = Image.fromarray(picture(33, 67, seed=1))
    stereo = encode(picture(33, 67), "MPO", save_all=True, append_images=[second])
    padded = data.replace(b"\xff\xda", b"junk\xff\xff\xff\xda")[:-2] + b"\xff\xff\xff\xd9"
    for variant in data + b"\xff\xda trailing", data + data[:700], stereo, padded:
        check_regions(variant, np.random.default_rng(0), 2)


def test_a_truncated_file_is_an_error_whichever_the_crop(decoder):
    thumbnail = segment(0xE5, kinds(2, 5)["420"])
    index = SeekIndex(bytearray(1 << 16))
    for name, data in kinds(32, 64).items():
        first, last = data.index(b"\xff\xda"), data.rindex(b"\xff\xda")
        for end in (first + 14 + len(data)) // 2, len(data) - 6, last, first + 5:
            with pytest.raises(OpError, match=r"truncated|damaged"):
                cut_short = with_segments(data[:end], thumbnail)
                open_image(cut_short, seek_index=index).decode((0, 0, 1, 1))
                pytest.fail(f"{name} was accepted with {end} of {len(data)} bytes")
    assert index.stats().entries == 0


def test_an_end_marker_does_not_hide_missing_blocks(decoder):
    for name in "444", "420", "restart-rows", "grey", "progressive":
        data = kinds(120, 203)[name]
        with pytest.raises(OpError, match='truncated="fill"'):
            open_image(data[: len(data) * 9 // 10] + b"\xff\xd9").decode((0, 0, 1, 1))


@pytest.mark.parametrize("decoder", ["auto", "turbojpeg"], indirect=True)
@pytest.mark.needs("turbojpeg")
def test_a_gap_in_an_early_scan_is_an_error_where_libjpeg_runs_out_of_data(decoder):
    import turbojpeg as turbo

    data, gaps = kinds(120, 203)["progressive"], 0
    ends = [match.start() for match in re.finditer(b"\xff\xc4", data)][2:]
    for end, lost in itertools.product(ends, (30, 45, 60)):
        damaged = data[: end - 10 - lost] + data[end - 10 :]
        try:
            turbo.decompress(damaged, turbo.PF.RGB, raise_on_warnings=True)
        except RuntimeError as warning:
            if "premature end" in str(warning):
                gaps += 1
                for reduce in 1, 2:
                    with pytest.raises(OpError, match="truncated"):
                        open_image(damaged).decode((0, 0, 1, 1), reduce)
    assert gaps > 5


def test_a_file_that_lacks_only_its_end_marker_is_read(decoder):
    for name, data in kinds(33, 67).items():
        if "arithmetic" not in name:
            assert_array_equal(open_image(data[:-2]).decode(), pillow_decode(data), name)


def test_fill_keeps_what_is_there(decoder):
    rng = np.random.default_rng(0)
    for name in "444", "420", "restart-blocks", "progressive":
        data = kinds(120, 203)[name]
        image = open_image(data[: len(data) * 2 // 3], truncated="fill")
        pixels, expected = image.decode(), pillow_decode(data)
        if name == "progressive":
            assert np.abs(pixels.astype(int) - expected).mean() < 10
        else:
            assert_array_equal(pixels[:48], expected[:48])
            assert (pixels[-1] == 128).all()
        region = random_region(rng, 120, 203)
        assert_array_equal(image.decode(region), cut(pixels, region))


@pytest.mark.parametrize("decoder", ["auto", "portable"], indirect=True)
def test_regions_of_an_unfinished_progression_are_slices_of_the_whole(decoder):
    data = kinds(120, 203)["progressive"]
    starts = [match.start() for match in re.finditer(b"\xff\xda", data)]
    refinement = data[starts[6] : data.index(b"\xff\xc4", starts[6])]
    rng = np.random.default_rng(0)
    for repeats in 0, 70:  # The repeats count for as many coefficients as a whole progression.
        image = open_image(data[: starts[1]] + refinement * repeats + data[-2:], truncated="fill")
        whole = image.decode()
        for _ in range(10):
            region = random_region(rng, 120, 203)
            assert_array_equal(image.decode(region), cut(whole, region))


def test_fill_bytes_within_coded_data_are_left_to_the_library():
    data, index = kinds(120, 203)["best"], SeekIndex(bytearray(1 << 16))
    at = data.index(b"\xff\x00", len(data) // 2)
    open_image(data[:at] + b"\xff" + data[at:], seek_index=index).decode()
    assert index.stats().entries == 0


def with_size(data, height, width):
    at = data.index(b"\xff\xc0") + 5
    return data[:at] + struct.pack(">HH", height, width) + data[at + 4 :]


def test_a_huge_image_is_refused_from_its_header(decoder):
    data = with_size(kinds(2, 5)["420"], 60_000, 50_000)
    tracemalloc.start()
    try:
        with pytest.raises(OpError, match="60000x50000, which is more than max_pixels=256,000,000"):
            open_image(data)
        assert tracemalloc.get_traced_memory()[1] < 10_000_000
    finally:
        tracemalloc.stop()
    assert open_image(with_size(data, 16_000, 16_000)).height == 16_000


def test_a_file_of_very_many_scans_is_refused(decoder):
    data = kinds(17, 16)["progressive"]
    with pytest.raises(OpError, match="over 500 scans"):
        open_image(data[:-2] + data[data.rindex(b"\xff\xda") : -2] * 500 + data[-2:]).decode()


def test_a_damaged_table_is_an_error(decoder):
    data = bytearray(kinds(17, 16)["444"])
    data[data.index(b"\xff\xc4") + 5] = 200
    with pytest.raises(OpError, match="damaged"):
        open_image(bytes(data)).decode()


@pytest.fixture
def lossless():
    import turbojpeg as turbo

    pixels = picture(9, 12)
    options = {"lossless": True, "pixelformat": turbo.PF.RGB}
    return pixels, turbo.compress(pixels, 90, turbo.SAMP.Y444, **options)


@pytest.mark.needs("turbojpeg")
def test_a_lossless_jpeg_goes_to_pillow(lossless, decoder):
    pixels, data = lossless
    assert_array_equal(open_image(data).decode(), pixels)


def test_threads_share_an_index():
    index = SeekIndex(bytearray(1 << 20))
    files = list(kinds(120, 203).values())
    with ThreadPoolExecutor(4) as pool:
        results = pool.map(lambda data: open_image(data, seek_index=index).decode(), files * 4)
    for pixels, expected in zip(results, [pillow_decode(data) for data in files] * 4, strict=True):
        assert np.array_equal(pixels, expected)
