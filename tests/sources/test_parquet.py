import datetime
import os
import pickle

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import dataflow as df
from dataflow import ops
from dataflow.errors import PlanError
from dataflow.sources.parquet import page_headers
from tests.support.images import encode, picture, pillow_decode
from tests.support.servers import FileServer
from tests.support.stored import blob, labels, write_parquet

JPEGS = [encode(picture(20, 24, seed=seed)) for seed in range(4)]


def rows(dataset, **options):
    return list(dataset.loader(num_workers=0, **options))


@pytest.fixture
def hugging_face(monkeypatch, tmp_path):
    for name in ("HF_HUB_OFFLINE", "HF_DATASETS_OFFLINE", "HF_HUB_DISABLE_TELEMETRY"):
        monkeypatch.setenv(name, "1")
    monkeypatch.setenv("HF_HOME", str(tmp_path / "home"))
    import datasets

    return datasets


def test_a_hugging_face_file_gives_images_masks_and_class_names(hugging_face, tmp_path):
    hf = hugging_face
    mask = np.arange(20 * 24, dtype=np.uint8).reshape(20, 24) % 5
    (tmp_path / "linked.jpg").write_bytes(JPEGS[3])
    columns = {
        "img": [
            *({"bytes": data, "path": None} for data in JPEGS[:3]),
            str(tmp_path / "linked.jpg"),
        ],
        "regions": [{"bytes": encode(mask, "PNG"), "path": "m.png"}] * 4,
        "label": [2, 0, 1, 2],
    }
    features = {"img": hf.Image(), "regions": hf.Image(), "label": hf.ClassLabel(names=[*"xyz"])}
    hf.Dataset.from_dict(columns, hf.Features(features)).to_parquet(tmp_path / "d.parquet")
    dataset = df.Parquet(tmp_path / "d.parquet", masks="regions")
    assert dataset.classes == ["x", "y", "z"]
    (batch,) = rows(dataset.map([ops.Decode(), ops.RandomHorizontalFlip(1.0)]).batch(4))
    np.testing.assert_array_equal(batch["img"], [pillow_decode(data)[:, ::-1] for data in JPEGS])
    np.testing.assert_array_equal(batch["regions"], [mask[:, ::-1]] * 4)
    assert batch["label"].tolist() == [2, 0, 1, 2]


def test_a_pandas_file_gives_each_kind_of_column(tmp_path):
    frame = pd.DataFrame(
        {
            "photo": JPEGS[:2],
            "label": np.array([3, 4], np.uint8),
            "name": pd.Categorical(["007", "NA"]),
            "weight": np.array([0.5, np.nan], np.float32),
            "good": [True, False],
            "tags": [[1], [2, 3]],
            "day": [datetime.date(2020, 1, 2), None],
        },
        index=[9, 2],
    )
    frame.to_parquet(tmp_path / "d.parquet")
    dataset = df.Parquet(tmp_path)
    assert dataset.spec["photo"].role == "image"
    (batch,) = rows(dataset.batch(2))
    assert list(batch) == list(frame)
    assert batch["photo"] == JPEGS[:2]
    assert (batch["label"].dtype, batch["label"].tolist()) == (np.int64, [3, 4])
    np.testing.assert_array_equal(batch["weight"], frame["weight"], strict=True)
    assert batch["good"].tolist() == [True, False]
    assert (batch["name"], batch["tags"]) == (["007", "NA"], [[1], [2, 3]])
    assert batch["day"] == [datetime.date(2020, 1, 2), None]
    dataset[0]["tags"].append(5)
    assert dataset[0]["tags"] == [1]


def test_columns_that_pandas_stores_as_folders_are_columns(tmp_path):
    frame = pd.DataFrame({"image": JPEGS, "label": [1, 0, 1, 0], "site": ["a b", "007"] * 2})
    frame.to_parquet(tmp_path / "run=1", partition_cols=["label", "site"])
    found = [
        (row["image"], row["label"], row["site"]) for row in rows(df.Parquet(tmp_path / "run=1"))
    ]
    assert sorted(found) == sorted(frame.itertuples(index=False, name=None))
    assert [row["label"] for row in rows(df.Parquet(tmp_path / "run=1", "label"))] == [0, 0, 1, 1]
    listed = df.Parquet(sorted(tmp_path.rglob("*.parquet")))
    assert [row["label"] for row in rows(listed)] == [0, 0, 1, 1]


@pytest.mark.parametrize(
    "kind", [pa.large_binary(), pa.binary(3000), pa.dictionary(pa.int32(), pa.binary())]
)
def test_every_binary_type_is_read(tmp_path, kind):
    vectors = pa.array([[n, n + 1] for n in range(700)], pa.list_(pa.float32(), 2))
    images = pa.array([blob(n) for n in range(700)], kind)
    table = pa.table({"image": images, "label": range(700), "vector": vectors})
    pq.write_table(table, tmp_path / "d.parquet", compression="zstd")
    (batch,) = rows(df.Parquet(tmp_path).batch(700))
    assert labels([batch]) == list(range(700))
    np.testing.assert_array_equal(batch["vector"], np.float32(vectors.to_pylist()), strict=True)


@pytest.mark.filterwarnings("ignore:Going past")
@pytest.mark.parametrize("version", ["1.0", "2.0"])
@pytest.mark.parametrize("codec", ["none", "snappy"])
@pytest.mark.parametrize("dictionary", [0, 30_000, 1 << 20])
@pytest.mark.parametrize("form", ["required", "optional", "struct", "with gaps", "delta"])
def test_images_are_found_where_pyarrow_finds_them(tmp_path, version, codec, dictionary, form):
    # Parts that repeat make Snappy copy, and images that repeat use the dictionary twice.
    parts = [blob(n, n * 977 % 5000) + blob(0, n % 4 * 9) + bytes(n % 3 * 70) for n in range(41)]
    images = [parts[n % 17 if n < 30 else n % 41] + blob(n % 17, n % 17 * 99) for n in range(50)]
    images[7:17] = [blob(7, 140_000), *[images[2]] * 9]
    if form == "with gaps":
        images[3] = images[19] = None
    column = pa.array([{"bytes": i, "path": "p"} for i in images] if form == "struct" else images)
    schema = pa.schema([("label", pa.int64()), pa.field("image", column.type, form != "required")])
    pq.write_table(
        pa.table([range(50), column], schema=schema),
        path := tmp_path / "d.parquet",
        row_group_size=30,
        compression=codec,
        use_dictionary=bool(dictionary) and form != "delta",
        dictionary_pagesize_limit=dictionary or None,
        column_encoding={"image": "DELTA_BYTE_ARRAY"} if form == "delta" else None,
        data_page_version=version,
        data_page_size=5000,
        write_batch_size=3,
    )
    with pa.OSFile(str(path)) as file:
        cells = page_headers.find(file.read_at, pq.read_metadata(path), 0, "image")
    assert (cells is None) == (form in ("with gaps", "delta"))
    assert cells is None or len(pickle.dumps(cells)) < 40_000
    found = rows(df.Parquet(path), on_error="skip")
    assert [(row["label"], row["image"]) for row in found] == [
        (n, image) for n, image in enumerate(images) if image is not None
    ]


@pytest.mark.parametrize("codec", ["none", "snappy"])
def test_a_file_rewritten_while_its_row_group_is_open_is_noticed(tmp_path, codec):
    def write(first):
        images = [blob(n, 3000 + n) for n in range(first, first + 5)]
        pq.write_table(pa.table({"image": images}), tmp_path / "d.parquet", compression=codec)

    write(0)
    dataset = df.Parquet(tmp_path)
    assert dataset[0]["image"] == blob(0)
    write(1)
    with pytest.raises(df.SampleError, match="has changed"):
        dataset[2]


def test_folders_patterns_and_lists_find_the_files(tmp_path):
    (tmp_path / "deep").mkdir()
    (tmp_path / "_SUCCESS").touch()
    first = write_parquet(tmp_path / "a-08.parquet", range(3))
    write_parquet(tmp_path / "a-09.parquet", [])
    last = write_parquet(tmp_path / "a-10.parquet", range(3, 25))
    write_parquet(tmp_path / "deep" / "b[1].parquet", [25])
    for paths, expected in [
        (tmp_path, range(26)),
        (tmp_path / "**/*.parquet", range(26)),
        (tmp_path / "a-*", range(25)),
        (tmp_path / "a-{08..10}.parquet", range(25)),
        (tmp_path / "deep" / "b[1].parquet", [25]),
        ([last, first.as_uri()], [*range(3, 25), 0, 1, 2]),
    ]:
        assert labels(rows(df.Parquet(paths).batch(7))) == list(expected)


def test_only_the_columns_in_use_are_fetched(tmp_path):
    size = write_parquet(tmp_path / "d.parquet", range(60), 20, 20_000).stat().st_size
    with FileServer(tmp_path) as server:
        url = f"{server.url}/d.parquet"
        assert len(rows(df.Parquet(url, columns=["label"]))) == 60
        assert len(rows(df.Parquet(url).select(["label"]).shuffle())) == 60
        assert len(df.Parquet(url).filter(lambda label: label < 7, columns=["label"])) == 7
        assert server.sent < size / 50


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "another format"),
        (b"name,label\n" * 9, "another format"),
        (b"PAR1" + bytes(99), "cut short"),
        (b"PAR1" + b"\xff" * 20 + b"\x14\0\0\0PAR1", "footer is damaged"),
        (b"version https://git-lfs.github.com/spec/v1\n", "git lfs pull"),
    ],
)
def test_what_is_not_parquet_is_refused_by_name(tmp_path, content, message):
    write_parquet(tmp_path / "a.parquet", range(3))
    (tmp_path / "b.parquet").write_bytes(content)
    with pytest.raises(PlanError, match=rf"(?s)b\.parquet.*{message}"):
        df.Parquet(tmp_path).loader()


def test_wrong_paths_and_columns_are_refused_when_a_loader_is_made(tmp_path):
    write_parquet(tmp_path / "a.parquet", range(3))
    pq.write_table(pa.table({"image": JPEGS, "label": [*"abcd"]}), tmp_path / "b.parquet")
    for dataset, message in [
        (df.Parquet(tmp_path / "none.parquet").shuffle(), r"none\.parquet cannot be read"),
        (df.Parquet(tmp_path / "z*"), r"no \.parquet file"),
        (df.Parquet(tmp_path, "lable"), "no column 'lable'"),
        (df.Parquet(tmp_path), r"'label' is int64 .*a\.parquet, but text in .*b\.parquet"),
        (df.Parquet(tmp_path / "b.parquet", image="label"), "not image files"),
    ]:
        with pytest.raises(PlanError, match=message):
            dataset.loader()
    assert len(df.Parquet(tmp_path, "image")) == 7


def test_an_empty_cell_fails_its_own_row(tmp_path):
    table = pa.table({"image": [JPEGS[0], None, JPEGS[2]], "label": [0, 1, None]})
    pq.write_table(table, tmp_path / "d.parquet")
    loader = df.Parquet(tmp_path).loader(num_workers=0, on_error="skip")
    assert [row["label"] for row in loader] == [0]
    assert [(os.path.basename(e.path), e.reason) for e in loader.errors] == [
        ("d.parquet, row 1", "the column 'image' is empty"),
        ("d.parquet, row 2", "the column 'label' is empty"),
    ]


def test_a_damaged_row_group_fails_only_its_rows(tmp_path):
    path = write_parquet(tmp_path / "d.parquet", range(30))
    with open(path, "r+b") as file:
        file.seek(pq.read_metadata(path).row_group(1).column(0).dictionary_page_offset)
        file.write(b"\xff" * 40)
    with df.Parquet(path).batch(4).loader(num_workers=1, on_error="skip") as loader:
        assert labels(loader) == [*range(10), *range(20, 30)]
    assert "row group 1 is damaged" in str(loader.errors[0])


def test_a_file_that_is_rewritten_is_noticed(tmp_path):
    dataset = df.Parquet(write_parquet(tmp_path / "d.parquet", range(5)))
    state = dataset.loader().state_dict()
    write_parquet(tmp_path / "d.parquet", range(1, 6))
    with pytest.raises(df.SampleError, match="has changed"):
        dataset[0]
    with pytest.raises(ValueError, match="another dataset"):
        df.Parquet(tmp_path).loader().load_state_dict(state)


def test_a_remote_file_cannot_name_local_ones(tmp_path):
    (tmp_path / "a.jpg").write_bytes(JPEGS[0])
    kind = pa.struct([("bytes", pa.binary()), ("path", pa.string())])
    cells = pa.array([{"path": "a.jpg"}, {"path": str(tmp_path / "a.jpg")}], kind)
    pq.write_table(pa.table({"image": cells}), tmp_path / "d.parquet")
    assert [row["image"] for row in rows(df.Parquet(tmp_path))] == [JPEGS[0]] * 2
    with FileServer(tmp_path) as server, pytest.raises(df.SampleError, match="only the path"):
        df.Parquet(server.url)[1]


@pytest.mark.parametrize("values", [[0, 1, 2], ["a", "b", "c"], [[0], [1], [2]], [0.0, 1.0, 2.0]])
def test_a_state_is_refused_after_labels_change_places(tmp_path, values):
    def write(name, order):
        table = pa.table({"image": JPEGS[:3], "label": [values[n] for n in order]})
        pq.write_table(table, tmp_path / name, compression="none")
        return df.Parquet(tmp_path / name)

    state = write("a.parquet", [0, 1, 2]).loader().state_dict()
    with FileServer(tmp_path) as server:
        df.Parquet(f"{server.url}/a.parquet").loader().load_state_dict(state)
    with pytest.raises(ValueError, match="another dataset"):
        write("b.parquet", [1, 0, 2]).loader().load_state_dict(state)


def test_remote_labels_are_fetched_side_by_side_and_once(tmp_path):
    write_parquet(tmp_path / "d.parquet", range(200))
    with FileServer(tmp_path) as server:
        server.delay = 0.05
        dataset = df.Parquet(f"{server.url}/d.parquet")
        assert len(dataset.filter(lambda label: label >= 150, "label")) == 50
    assert server.most_at_once > 5
    assert len(server.requests) < 30


def test_concat_renumbers_a_class_column_of_any_name(hugging_face, tmp_path):
    hf = hugging_face
    features = [hf.Features(labels=hf.ClassLabel(names=[*names])) for names in ("ab", "bc")]
    first, second = (hf.Dataset.from_dict({"labels": [0, 1]}, one) for one in features)
    second.to_parquet(tmp_path / "d.parquet")
    joined = df.FromSequence(first).concat(df.Parquet(tmp_path / "d.parquet"))
    assert [joined.classes[row["labels"]] for row in rows(joined)] == [*"abbc"]


def test_numbers_keep_their_types(tmp_path):
    kinds = ["bool", "int8", "uint16", "int32", "uint64", "float16", "float32", "float64"]
    pq.write_table(pa.table({kind: np.ones(1, kind) for kind in kinds}), tmp_path / "a.parquet")
    assert [str(value.dtype) for value in df.Parquet(tmp_path)[0].values()] == kinds


@pytest.mark.filterwarnings("error")
def test_what_spark_leaves_in_a_folder_is_not_read(tmp_path):
    for name in ("part-0", "_temporary/0/part-0", "_delta_log/0.checkpoint", "_id=1/part-1"):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        write_parquet(tmp_path / f"{name}.parquet", range(3))
    assert len(df.Parquet(tmp_path)) == len(df.Parquet(tmp_path / "**/*.parquet")) == 6
    assert len(df.Parquet(tmp_path / "_temporary")) == 3
    write_parquet(tmp_path / "_old.parquet", range(5))
    with pytest.warns(df.DataflowWarning, match=r"left out, such as _old\.parquet"):
        assert len(df.Parquet(tmp_path)) == 6
    assert len(df.Parquet(tmp_path / "_*.parquet")) == 5


@pytest.mark.filterwarnings("ignore:Going past")
def test_the_folder_of_empty_cells_leaves_the_other_labels_numbers(tmp_path):
    table = pa.table({"image": [b"a", b"b", b"c"], "label": [1, None, 2], "by": ["x", "x", None]})
    pq.write_to_dataset(table, tmp_path, partition_cols=["label", "by"])
    loader = df.Parquet(tmp_path).batch(3).loader(num_workers=0, on_error="skip")
    (batch,) = loader
    assert (batch["label"].tolist(), batch["by"]) == ([1, 2], ["x", None])
    assert "'label' is empty" in loader.errors[0].reason


@pytest.mark.parametrize("codec", ["none", "snappy", "zstd"])
def test_the_sums_of_pages_are_checked(tmp_path, codec):
    path, images = tmp_path / "a.parquet", [blob(n) for n in range(16)]
    options = {"compression": codec, "write_page_checksum": True, "write_statistics": False}
    pq.write_table(pa.table({"image": images}), path, row_group_size=2, **options)
    data, metadata = path.read_bytes(), pq.read_metadata(path)
    for group in range(8 * (codec != "zstd")):
        assert page_headers.find(lambda size, at: data[at : at + size], metadata, group, "image")
    at = data.index(images[5][1000:1020])
    path.write_bytes(data[:at] + bytes([data[at] ^ 1]) + data[at + 1 :])
    assert df.Parquet(path)[3]["image"] == images[3]
    with pytest.raises(df.SampleError, match="row group 2 is damaged"):
        df.Parquet(path)[5]


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("name", ["{}-00000-of-00001", "{}/0000", "cifar_{}"])
def test_splits_that_lie_side_by_side_are_warned_of(tmp_path, name):
    for split, count in [("train", 6), ("test", 2)]:
        (path := tmp_path / f"{name.format(split)}.parquet").parent.mkdir(exist_ok=True)
        write_parquet(path, range(count))
    with pytest.warns(df.DataflowWarning, match=r"several splits \(test, train\)") as said:
        assert len(df.Parquet(tmp_path)) == 8
    advised = str(said[0].message).split("'")[1]
    assert len(df.Parquet(tmp_path / advised)) == 6
    assert len(df.Parquet(f"{tmp_path / advised}::{path}")) == 8


def test_a_footer_is_parsed_once_for_all_its_row_groups(tmp_path, monkeypatch):
    dataset = df.Parquet(write_parquet(tmp_path / "a.parquet", range(40), group=2)).batch(4)
    calls, read = [], pq.read_metadata
    monkeypatch.setattr(pq, "read_metadata", lambda source: calls.append(1) or read(source))
    assert labels(rows(dataset)) == list(range(40))
    assert len(calls) == 2  # One finds the row groups.


@pytest.mark.parametrize("count", [b"\x80\x80\x80\x80\x80\x40", b"\x05"], ids=["2**40", "-3"])
def test_a_count_of_rows_that_cannot_be_true_is_refused(tmp_path, count):
    data = write_parquet(path := tmp_path / "a.parquet", range(3)).read_bytes()
    start = len(data) - 8 - int.from_bytes(data[-8:-4], "little")
    footer = data[start:-8].replace(b"\x16\x06", b"\x16" + count)
    path.write_bytes(data[:start] + footer + len(footer).to_bytes(4, "little") + b"PAR1")
    with pytest.raises(PlanError, match=r"a\.parquet.*(250,000,000 rows|footer is damaged)"):
        len(df.Parquet(path))
