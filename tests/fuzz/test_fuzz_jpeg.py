"""Runs fuzz_jpeg.c under ASan and UBSan. FUZZ_SEED and FUZZ_ROUNDS make a longer run."""

import os
import subprocess
from pathlib import Path

import pytest

from tests.images import crafted_jpeg, encode, jpeg_kinds, picture

HERE = Path(__file__).parent
SOURCES = HERE.parents[1] / "dataflow" / "kernels" / "c"
SANITIZERS = ["-O1", "-g", "-fsanitize=address,undefined", "-fno-sanitize-recover=all"]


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
        *(crafted_jpeg(40, 130, [(2, 1), (1, 1), (1, 1)], restart=n, seed=n) for n in range(6)),
    ]
    paths = [folder / f"{number}.jpg" for number in range(len(contents))]
    for path, data in zip(paths, contents, strict=True):
        path.write_bytes(data)
    return paths


def fuzz(folder, flags, rounds, files):
    sources = [path for path in (SOURCES / "jpeg").glob("*.c") if path.name != "binding.c"]
    includes = [f"-I{SOURCES / name}" for name in ("jpeg", "common")]
    program = folder / "fuzz_jpeg"
    build = ["cc", *flags, *includes, HERE / "fuzz_jpeg.c", *sources, "-ljpeg", "-o", program]
    subprocess.run(build, check=True)
    seed = os.environ.get("FUZZ_SEED", "0")
    result = subprocess.run([program, seed, str(rounds), *files], capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    words = result.stdout.split()
    print(result.stdout)
    return dict(zip(words[::2], map(int, words[1::2]), strict=True))


def test_mutated_files_regions_and_indexes(tmp_path, files):
    rounds = int(os.environ.get("FUZZ_ROUNDS", "6000"))
    counts = fuzz(tmp_path, SANITIZERS, rounds, files)
    assert counts["can_seek"] == 1
    assert counts["compared"] > rounds and counts["refused"] > rounds / 20


def test_a_libjpeg_of_another_layout_is_noticed_and_decodes_alone(tmp_path, files):
    counts = fuzz(tmp_path, ["-DDATAFLOW_TEST_OTHER_LAYOUT"], 200, files)
    assert counts["can_seek"] == 0 and counts["compared"] > 200
