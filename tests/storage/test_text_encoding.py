import io
import json
import tarfile
import warnings

import pytest

import dataflow as df
from dataflow.errors import ArgumentError, PlanError
from dataflow.storage.text_encoding import decode_text

pytestmark = pytest.mark.filterwarnings("error::dataflow.DataflowWarning")

UTFS = [f"utf-{form}" for form in ("8", "8-sig", "16", "16-le", "16-be", "32", "32-le", "32-be")]
CAT = "\u732b"


@pytest.mark.parametrize("encoding", UTFS)
@pytest.mark.parametrize("end", ["", "\x1a"])
@pytest.mark.parametrize("text", ["path,label\na.jpg,cat\n", "BMW\nCitroën\nSeat\nVolvo\n"])
def test_every_utf_is_detected(text, end, encoding):
    assert decode_text((text + end).encode(encoding), "a.txt") == text


def test_the_only_accent_may_be_at_the_end_of_a_long_file():
    text = "a.jpg,cat\n" * 100_000 + "b.jpg,café\n"
    assert decode_text(text.encode(), "a.csv") == text
    with pytest.warns(df.DataflowWarning, match=r"a\.csv .* Windows-1252.* encoding="):
        assert decode_text(text.encode("cp1252"), "a.csv") == text


@pytest.mark.parametrize("text", ["BMW\nCitroën\n", "ID3\ncafé", "cat\ncafé", "Ã©\ncafé", "é"])
def test_windows_1252_may_start_like_a_binary_format_or_end_in_an_accent(text):
    with pytest.warns(df.DataflowWarning, match="Windows-1252"):
        assert decode_text(text.encode("cp1252"), "a.txt") == text


def test_a_given_encoding_is_used_in_silence():
    assert decode_text(b"caf\xe9", "a.txt", "cp1252") == "café"
    assert decode_text("café".encode("utf-8-sig"), "a.txt", "utf-8") == "café"
    assert decode_text(b"", "a.txt") == ""


def test_bytes_that_do_not_fit_the_encoding_are_refused():
    with pytest.raises(PlanError, match=r"a\.txt is not utf-8 text.*position 3"):
        decode_text(b"caf\xe9 noir", "a.txt", "utf-8")
    with pytest.raises(PlanError, match=r"a\.txt is not utf-8 text.*\n.*encoding="):
        decode_text(b"\x00\x01\x02\xff", "a.txt")


@pytest.mark.parametrize("encoding", ["utf-9", "hex", "", 8])
def test_an_unknown_encoding_is_refused_at_once(encoding):
    with pytest.raises(ArgumentError, match=r"Manifest's encoding is .* not a text encoding"):
        df.Manifest("a.csv", encoding=encoding)


def write_shard(file, captions):
    with tarfile.open(file, "w") as shard:
        for number, caption in enumerate(captions):
            member = tarfile.TarInfo(f"{number}.txt")
            member.size = len(caption)
            shard.addfile(member, io.BytesIO(caption))
    return file


def test_every_source_of_text_takes_an_encoding_also_in_yaml(tmp_path):
    (tmp_path / "images" / CAT).mkdir(parents=True)
    (tmp_path / "images" / CAT / "0.jpg").touch()
    image = {"id": 1, "file_name": f"{CAT}/0.jpg", "height": 1, "width": 1}
    coco = {"images": [image], "categories": [{"id": 0, "name": CAT}]}
    for name, text in {
        "classes.txt": CAT,
        "list.csv": f"path,label\nimages/{CAT}/0.jpg,{CAT}",
        "coco.json": json.dumps(coco, ensure_ascii=False),
    }.items():
        (tmp_path / name).write_text(text, "gbk")
    options = {"classes": tmp_path / "classes.txt", "encoding": "gbk"}
    for source in (
        df.ImageFolder(tmp_path / "images", **options),
        df.Manifest(tmp_path / "list.csv", **options),
        df.Coco(tmp_path / "images", tmp_path / "coco.json", **options),
    ):
        (tmp_path / "a.yaml").write_text(source.to_yaml(), "utf-8")
        assert source.classes == df.from_yaml(tmp_path / "a.yaml").classes == [CAT]
    shard = write_shard(tmp_path / "a.tar", [CAT.encode("gbk")])
    assert df.TarShards(shard, encoding="gbk")[0]["txt"] == CAT
    with pytest.raises(df.SampleError, match=r"a\.tar is not ascii text"):
        df.TarShards(shard, encoding="ascii")[0]


def test_shards_say_once_that_they_assumed_windows_1252(tmp_path):
    captions = [b"caf\xe9 noir", "café noir".encode(), b"caf\xe9 noir"]
    shards = df.TarShards(write_shard(tmp_path / "a.tar", captions))
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        assert [shards[index]["txt"] for index in range(3)] == ["café noir"] * 3
    assert ["Windows-1252" in str(warning.message) for warning in caught] == [True]
