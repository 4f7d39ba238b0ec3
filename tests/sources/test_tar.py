import gzip
import io
import itertools
import json
import os
import struct
import tarfile
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import webdataset

import dataflow as df
from dataflow import ops
from dataflow.errors import PlanError
from dataflow.sources.tar import index
from dataflow.storage.files import Storage
from tests.support.images import encode, picture
from tests.support.servers import FileServer
from tests.support.stored import blob, labels, numbered, write_tar


def rows(dataset, **options):
    return list(dataset.loader(num_workers=0, **options))


@pytest.mark.parametrize("suffix", ["tar", "tar.gz"])
def test_shards_from_webdataset_give_each_kind_of_column(tmp_path, suffix):
    written = [
        {
            "__key__": f"dir.v1/{'é' * 80 * (n % 2)}{n}",
            "png" if n % 3 else "JPG": blob(n),
            "cls": n,
            "json": {"size": [n, 2]},
            "txt": f"café {n}",
            "depth.npy": np.arange(3) + n,
            **({"extra.bin": b"\0\1"} if n == 2 else {}),
        }
        for n in range(7)
    ]
    with webdataset.ShardWriter(f"{tmp_path}/s-%02d.{suffix}", maxcount=3, verbose=0) as writer:
        for sample in written:
            writer.write(sample)
    (batch,) = rows(df.TarShards(f"{tmp_path}/s-{{00..02}}.{suffix}", with_path=True).batch(7))
    assert labels([batch]) == list(range(7))
    assert batch["label"].dtype == np.int64
    for name in ("json", "txt"):
        assert batch[name] == [sample[name] for sample in written]
    np.testing.assert_array_equal(batch["depth.npy"], [sample["depth.npy"] for sample in written])
    assert batch["extra.bin"] == [None, None, b"\0\1", None, None, None, None]
    assert batch["path"][4] == f"{tmp_path}/s-01.{suffix}/dir.v1/4.png"
    assert len(os.listdir(tmp_path)) == 3


def test_the_same_images_give_the_same_pixels_from_every_source(folder, tmp_path):
    source = rows(df.ImageFolder(folder))
    pd.DataFrame(source).to_parquet(tmp_path / "d.parquet", row_group_size=5)
    files = [
        file
        for n, row in enumerate(source)
        for file in [(f"{n}.jpg", row["image"]), (f"{n}.cls", b"%d\n" % row["label"])]
    ]
    write_tar(tmp_path / "d.tar", files)
    write_tar(tmp_path / "d.tgz", files, "w:gz")
    steps = [ops.RandomResizedCrop(16), ops.RandomHorizontalFlip(), ops.ToLayout("CHW")]
    with FileServer(tmp_path) as stored, FileServer(folder) as loose:
        others = [df.ImageFolder(loose.url)]
        for root in (tmp_path, stored.url):
            others += [
                df.Parquet(root),
                df.TarShards(f"{root}/d.tar"),
                df.TarShards(f"{root}/d.tgz"),
            ]
        expected = df.ImageFolder(folder).map(steps).batch(12)
        for other in others:
            dataset = other.map(steps).batch(12)
            np.testing.assert_equal(rows(dataset), rows(expected))
            assert [op.name for op in dataset.loader()._prepared.tree.child.ops] == [
                op.name for op in expected.loader()._prepared.tree.child.ops
            ]


@pytest.mark.parametrize("mode", ["w", "w:gz", "w:bz2", "w:xz", "zstd"])
def test_compression_is_told_by_content_and_a_cut_is_refused(tmp_path, mode):
    path = write_tar(tmp_path / "s.tar", numbered(range(9)), "w" if mode == "zstd" else mode)
    if mode == "zstd":
        path.write_bytes(pa.compress(path.read_bytes(), "zstd", asbytes=True))
    assert labels(rows(df.TarShards(path).batch(4))) == list(range(9))
    assert [row["label"] for row in rows(df.TarShards(path).select(["label"]))] == list(range(9))
    path.write_bytes(path.read_bytes()[:20_000])
    with pytest.raises(PlanError, match=r"s\.tar cannot be read.*cut short"):
        df.TarShards(path).loader()


@pytest.mark.parametrize("format", [tarfile.USTAR_FORMAT, tarfile.GNU_FORMAT, tarfile.PAX_FORMAT])
def test_long_names_litter_and_joined_archives_are_read(tmp_path, format):
    deep = "./" + "folder/" * 20
    litter = [("._0.jpg", b"x"), ("__MACOSX/0.jpg", b"x"), ("LICENSE", b"x"), (".DS_Store", b"")]
    files = [(deep + name, data) for name, data in numbered(range(4))]
    first = write_tar(tmp_path / "a", [files[0], *litter, *files[1:4]], format=format)
    second = write_tar(tmp_path / "b", files[4:], format=format)
    (tmp_path / "s.tar").write_bytes(first.read_bytes() + second.read_bytes())
    (batch,) = rows(df.TarShards(tmp_path, with_path=True).batch(9))
    assert labels([batch]) == [0, 1, 2, 3]
    assert batch["path"][3].endswith(f"s.tar/{deep[2:]}000003.jpg")


def test_a_png_beside_a_jpeg_can_be_its_mask(tmp_path):
    mask = np.arange(48, dtype=np.uint8).reshape(6, 8)
    write_tar(
        tmp_path / "s.tar", [("a.png", encode(mask, "PNG")), ("a.jpg", encode(picture(6, 8)))]
    )
    assert list(df.TarShards(tmp_path).spec) == ["image", "png"]
    row = df.TarShards(tmp_path, masks="png").map(ops.RandomHorizontalFlip(1.0))[0]
    np.testing.assert_array_equal(row["png"], mask[:, ::-1])


@pytest.mark.parametrize("mode", ["w", "w:gz"])
def test_a_bad_sample_fails_alone_and_is_named(tmp_path, mode):
    pickled = io.BytesIO()
    np.save(pickled, np.array([{}]), allow_pickle=True)
    bad = [
        *[("a.jpg", b"x"), ("a.cls", b"cat")],
        *[("b.jpg", b"x")],
        *[("c.jpg", b"x"), ("c.cls", b"1"), ("c.json", b"{")],
        *[("d.jpg", b"x"), ("d.cls", b"1"), ("d.npy", pickled.getvalue())],
    ]
    path = write_tar(tmp_path / "s.tar", [*bad, *numbered(range(3))], mode)
    loader = df.TarShards(path).batch(4).loader(num_workers=0, on_error="skip")
    assert labels(loader) == [0, 1, 2]
    assert [error.path for error in loader.errors] == [f"{path}/{key}.jpg" for key in "abcd"]
    for error, words in zip(
        loader.errors, ["whole number", "no label", "json", "npy"], strict=True
    ):
        assert words in error.reason


def test_shards_that_would_be_misread_are_refused(tmp_path):
    path = tmp_path / "s.tar"

    def refused(message):
        with pytest.raises(PlanError, match=rf"(?s)s\.tar.*{message}"):
            df.TarShards(path).loader()

    refused("No such file")
    for content in (b"", b"<html>" * 200):
        path.write_bytes(content)
        refused("not a tar file")
    write_tar(path, [])
    refused("check the path")
    write_tar(path, sorted(numbered(range(9)), key=lambda file: file[0][-3:]))
    refused("--sort=name")
    sound = write_tar(path, numbered(range(9))).read_bytes()
    for damage in (b"x", bytes(512)):
        path.write_bytes(sound[:4608] + damage + sound[4608 + len(damage) :])
        refused("damaged at byte 4,608")
    with tarfile.open(path, "w") as archive:
        link = tarfile.TarInfo("a.jpg")
        link.type, link.linkname = tarfile.SYMTYPE, "b.jpg"
        archive.addfile(link)
    refused("--dereference")
    with pytest.raises(ValueError, match="shell command"):
        df.TarShards("pipe:cat s.tar")


def test_a_shard_is_counted_once_until_it_changes(tmp_path):
    size = write_tar(tmp_path / "s.tgz", numbered(range(20)), "w:gz").stat().st_size
    with FileServer(tmp_path) as server:
        for _ in range(2):
            assert len(df.TarShards(f"{server.url}/s.tgz")) == 20
            assert server.sent == size
        write_tar(tmp_path / "s.tgz", numbered(range(21)), "w:gz")
        assert len(df.TarShards(f"{server.url}/s.tgz")) == 21


def test_ranks_that_start_together_count_a_shard_once(tmp_path):
    size = write_tar(tmp_path / "s.tgz", numbered(range(20)), "w:gz").stat().st_size
    with FileServer(tmp_path) as server, ThreadPoolExecutor(4) as ranks:
        server.delay = 0.05
        datasets = [df.TarShards(f"{server.url}/s.tgz") for _ in range(4)]
        assert list(ranks.map(len, datasets)) == [20] * 4
    assert server.sent == size


VERSION_1 = {
    "version": 1,
    "size": 10240,
    "codec": None,
    "keys": ["000000"],
    "kinds": ["jpg/cls"],
    "kind_of_sample": [0],
    "members": [512, 3000, 4096, 1],
    "digest": "0",
}


@pytest.mark.parametrize(
    ("kept", "length"),
    [(json.dumps(VERSION_1), 1), (json.dumps({**VERSION_1, "version": 2}), 2), ("{", 2), ("[]", 2)],
)
def test_a_kept_index_is_used_if_it_is_sound_and_of_a_known_version(tmp_path, kept, length):
    path = str(write_tar(tmp_path / "s.tar", numbered(range(2))))
    file = index.cache_file(path, Storage().stat(path))
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_text(kept)
    assert labels(rows(df.TarShards(path).batch(2))) == list(range(length))


@pytest.mark.parametrize("mode", ["w", "w:gz"])
def test_a_shard_that_is_rewritten_is_noticed(tmp_path, mode):
    dataset = df.TarShards(write_tar(tmp_path / "s.tar", numbered(range(3)), mode))
    assert len(dataset) == 3
    write_tar(tmp_path / "s.tar", numbered(range(3), 5000), mode)
    with pytest.raises(df.SampleError, match="has changed"):
        dataset[1]


def test_a_state_follows_moved_shards_but_not_changed_labels(tmp_path):
    state = df.TarShards(write_tar(tmp_path / "a.tar", numbered(range(3)))).loader().state_dict()
    df.TarShards(write_tar(tmp_path / "b.tar", numbered(range(3)))).loader().load_state_dict(state)
    relabelled = [
        (name, b"7" if name == "000001.cls" else data) for name, data in numbered(range(3))
    ]
    with pytest.raises(ValueError, match="another dataset"):
        df.TarShards(write_tar(tmp_path / "c.tar", relabelled)).loader().load_state_dict(state)


@pytest.mark.parametrize("counts", [None, 4])
@pytest.mark.parametrize("form", ["meta", "pzstd", "trailer", "trailer in gzip", "after gzip"])
def test_what_webdataset_passes_over_is_passed_over(tmp_path, form, counts):
    meta = [(f"__meta__/{n}.cls", b"1") for n in range(3)] + [("__index__.json", b"{}")]
    path = write_tar(tmp_path / "s.tar", [*meta * (form == "meta"), *numbered(range(4))])
    data = path.read_bytes() + blob(0) * form.startswith("trailer")
    if form == "pzstd":  # Each frame comes after one that holds its size.
        frames = [pa.compress(part, "zstd", asbytes=True) for part in (data[:5000], data[5000:])]
        data = b"".join(struct.pack("<3I", 0x184D2A50, 4, len(f)) + f for f in frames)
    elif "gzip" in form:
        data = gzip.compress(data) + b"signature" * form.startswith("after")
    path.write_bytes(data)
    assert labels(rows(df.TarShards(path, counts=counts).batch(4))) == [0, 1, 2, 3]


@pytest.mark.parametrize("sample", [1, 3])
def test_a_hole_of_zeros_is_not_taken_for_the_end(tmp_path, sample):
    data = bytearray(
        write_tar(tmp_path / "s.tar", [(f"{n}.jpg", blob(n)) for n in range(4)]).read_bytes()
    )
    data[3584 * sample : 3584 * sample + 1024] = bytes(1024)
    (tmp_path / "s.tar").write_bytes(data)
    with pytest.raises(PlanError, match=f"damaged at byte {3584 * sample:,}"):
        len(df.TarShards(tmp_path))


@pytest.mark.parametrize("counts", [None, 8])
@pytest.mark.parametrize(
    ("names", "samples", "kind", "message"),
    [
        (["images/#.jpg", "labels/#.cls"], 8, PlanError, "0.jpg and labels/0.cls are in different"),
        (["#_img.jpg", "#_label.cls"], 8, PlanError, "differ before their first dot"),
        (["cat.#.jpg"], 80, PlanError, "extension starts at a name's first dot"),
        (["image#"], 8, PlanError, "files with an extension"),
        (["cat.#.jpg"], 8, df.DataflowWarning, "'7.jpg' have become columns"),
        (["images/#.jpg", "texts/#.txt"], 8, df.DataflowWarning, "no image.*different folders"),
        (["#.jpg", "#_mask.png"], 8, df.DataflowWarning, "0.jpg and 0_mask.png are two samples"),
        (["n#.tar"], 8, df.DataflowWarning, "holds other tar files"),
    ],
)
def test_names_that_break_the_convention_are_explained(
    tmp_path, names, samples, kind, message, counts
):
    files = [(name.replace("#", str(n)), b"1") for n in range(samples) for name in names]
    with (pytest.raises if kind is PlanError else pytest.warns)(kind, match=message):
        len(df.TarShards(write_tar(tmp_path / "s.tar", files), counts=counts))


@pytest.mark.parametrize("format", [tarfile.GNU_FORMAT, tarfile.PAX_FORMAT])
@pytest.mark.parametrize(("size", "message"), [(10**20, "1 TiB"), (10**11, "cut short")])
def test_a_size_that_cannot_be_true_is_refused(tmp_path, format, size, message):
    member = tarfile.TarInfo("a.jpg")
    member.size = size
    for pack, counts in itertools.product([bytes, gzip.compress], [None, 1]):
        (tmp_path / "s.tar").write_bytes(pack(member.tobuf(format) + bytes(1024)))
        with pytest.raises(PlanError, match=message):
            len(df.TarShards(tmp_path, counts=counts))
