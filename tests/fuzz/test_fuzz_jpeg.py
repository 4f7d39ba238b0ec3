"""Runs fuzz_jpeg.c under AddressSanitizer and UBSan."""

import pytest

from tests.fuzz.harness import SANITIZERS, chosen_rounds, fuzz
from tests.support.images import crafted_jpeg, encode, jpeg_kinds, picture


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("jpegs")
    xmp = b'<x tiff:Orientation="6"/>'
    contents = [
        *jpeg_kinds(20, 23).values(),
        *jpeg_kinds(41, 150).values(),
        encode(picture(20, 23), orientation=6),
        encode(picture(20, 23), xmp=xmp),
        encode(picture(200, 90), subsampling=0, optimize=True),
        encode(picture(24, 1100), subsampling=0, restart_marker_blocks=200),  # Spread checkpoints.
        *(crafted_jpeg(40, 130, [(2, 1), (1, 1), (1, 1)], restart=n, seed=n) for n in range(6)),
    ]
    paths = [folder / f"{number}.jpg" for number in range(len(contents))]
    for path, data in zip(paths, contents, strict=True):
        path.write_bytes(data)
    return paths


def test_mutated_files_regions_and_indexes(tmp_path, files):
    rounds = chosen_rounds(5000)
    counts = fuzz("jpeg", tmp_path, ["-O1", "-g", *SANITIZERS, "-ljpeg"], rounds, files)
    assert counts["can_seek"] == 1
    assert counts["compared"] > rounds and counts["refused"] > rounds / 20
    # Only an index that is really used can give other pixels when it is forged.
    assert counts["misled"] > rounds / 20


def test_a_libjpeg_of_another_layout_is_noticed_and_decodes_alone(tmp_path, files):
    counts = fuzz("jpeg", tmp_path, ["-DDATAFLOW_TEST_OTHER_LAYOUT", "-ljpeg"], 200, files)
    assert counts["can_seek"] == 0 and counts["compared"] > 200
