import pickle
from pathlib import Path

import datasets
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from PIL import Image

import dataflow as df
from dataflow import ops
from dataflow.errors import PlanError
from tests.support.pipelines import epochs, fingerprint, picture
from tests.support.servers import FileServer

COLUMNS = {"path": ["1.png", "0.png"], "label": ["dog", "cat"], "Age": [3, 4], "note": ["x", None]}
MASK = np.arange(12, dtype=np.uint8).reshape(3, 4)


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for n in range(2):
        picture(n, 3, 4).save(f"{n}.png")
        Image.fromarray(MASK + n).save(f"m{n}.png")
        Path(f"{n}.txt").write_bytes(f"café {n}\r\n".encode())


TABLES = {
    "dict": lambda: COLUMNS,
    "paths and arrays": lambda: {**COLUMNS, "path": [Path("1.png"), "0.png"], "Age": np.r_[3, 4]},
    "pandas": lambda: pd.DataFrame(COLUMNS, index=[7, 7]),
    "pandas' index": lambda: pd.DataFrame(COLUMNS).astype({"label": "category"}).set_index("path"),
    "polars": lambda: pl.DataFrame(COLUMNS).cast({"label": pl.Categorical}),
    "arrow": lambda: pa.concat_tables([pa.table(COLUMNS)[:1], pa.table(COLUMNS)[1:]]),
    "a slice": lambda: pa.record_batch({name: cells * 2 for name, cells in COLUMNS.items()})[2:],
    "hugging face": lambda: datasets.Dataset.from_dict(COLUMNS),
}


@pytest.mark.parametrize("make", TABLES.values(), ids=TABLES)
def test_every_kind_of_table_gives_the_same_rows(make):
    dataset = df.FromTable(make())
    images = [Path(path).read_bytes() for path in COLUMNS["path"]]
    expected = {"image": images, "label": np.r_[1, 0], "Age": np.r_[3, 4], "note": ["x", ""]}
    assert dataset.classes == ["cat", "dog"]
    for same in (dataset, pickle.loads(pickle.dumps(dataset))):
        assert fingerprint(same.batch(2)[0]) == fingerprint(expected)


def test_further_columns_keep_their_types_also_through_yaml():
    further = {"f": np.float32([1, 2]), "v": np.eye(2, dtype="u1"), "gap": [1, None]}
    table = {"path": COLUMNS["path"], **further, "any": [{"a": 1}, {"b": "007"}]}
    dataset = df.FromTable(table, label=None).select("f", "v", "gap", "any").batch(2)
    expected = {**further, "gap": np.r_[1, np.nan], "any": table["any"]}
    Path("c.yaml").write_text(dataset.to_yaml())
    for same in (dataset, df.from_yaml("c.yaml")):
        assert fingerprint(same[0]) == fingerprint(expected)


@pytest.mark.parametrize(
    ("path", "ids", "file"),
    [
        ("{id}.jpg", [7], "7.jpg"),
        ("{id}.jpg", [7.0], "7.jpg"),
        ("{ID:03d}.jpg", ["7"], "007.jpg"),
        ("{id[0]}/{id[1:3]}/{id}.jpg", ["abcd"], "a/bc/abcd.jpg"),
        ("./{label}\\{id}.jpg", ["007"], "cat/007.jpg"),
    ],
)
def test_a_template_makes_the_path(tmp_path, path, ids, file):
    Path(file).parent.mkdir(parents=True, exist_ok=True)
    Path(file).touch()
    row = df.FromTable({"id": ids, "label": ["cat"]}, path, with_path=True)[0]
    assert (row["path"], row["id"]) == (f"{tmp_path}/{file}", ids[0])


def test_the_advice_for_ids_without_extensions_works(tmp_path):
    Path("train").mkdir()
    Path("train/a1.PNG").touch()
    Path("m.csv").write_text("image,label\na1,0\n")
    with pytest.raises(PlanError, match=rf"root='{tmp_path}/train' and path='\{{image\}}\.PNG'"):
        len(df.Manifest("m.csv", path="image"))
    assert df.Manifest("m.csv", "train", "{image}.PNG")[0] == {"image": b"", "label": 0}


@pytest.mark.parametrize("executor", ["thread", "process"])
def test_further_files_are_read_and_move_with_the_image(tmp_path, executor):
    table = {"path": ["0.png"], "seg": ["m0.png"], "hint": ["1.png"], "caption": ["0.txt"]}
    kinds = {"seg": "mask", "hint": "image", "caption": "text"}
    with FileServer(tmp_path) as server:
        dataset = df.FromTable(table, label=None, root=server.url, files=kinds)
        (row,) = epochs(dataset.map(ops.RandomHorizontalFlip(1)), num_workers=1, executor=executor)
    assert np.array_equal(row["seg"], MASK[:, ::-1]) and row["caption"] == "café 0"
    assert np.array_equal(row["hint"], np.asarray(Image.open("1.png"))[:, ::-1])


def test_a_cache_notices_another_table_or_a_changed_file():
    def cached(weight):
        table = {"path": ["0.png"], "caption": ["0.txt"], "w": [weight]}
        dataset = df.FromTable(table, label=None, files={"caption": "text"}).cache("kept")
        (row,) = epochs(dataset, num_workers=0)
        return row["caption"], row["w"]

    assert [cached(1), cached(2)] == [("café 0", 1), ("café 0", 2)]
    Path("0.txt").write_text("new")
    assert cached(2) == ("new", 2)


@pytest.mark.parametrize(
    ("table", "options", "words"),
    [
        ("a.csv", {}, "with Manifest"),
        (pl.DataFrame(COLUMNS).lazy(), {}, "collect"),
        ({"path": ["a"], "label": []}, {}, "columns of one length"),
        ({"path": []}, {}, "no rows"),
        ({"path": ["0.png"]}, {}, "no column 'label' among 'path'"),
        ({"path": ["0.png", None], "label": [0, 1]}, {}, "row 1: the path is empty"),
        ({"path": [0], "label": [0]}, {}, r"path='\{path\}\.jpg'"),
        (COLUMNS, {"path": "{}.jpg"}, "not a template"),
        (COLUMNS, {"path": "{Age:99999}"}, "wider than 4,096"),
        (COLUMNS, {"files": {"note": "sound"}}, "'mask'"),
        (COLUMNS, {"files": {"note": "text"}}, "row 1: the path is empty"),
    ],
)
def test_a_refusal_names_its_cause(table, options, words):
    with pytest.raises(df.DataflowError, match=words):
        len(df.FromTable(table, **options))


@pytest.mark.parametrize(
    ("names", "classes", "expected", "labels"),
    [
        (["x", "y", "z"], None, ["x", "y", "z"], [1, 0]),
        (["1", "10", "2"], None, ["1", "10", "2"], [1, 0]),
        (["x", "y"], ["y", "x"], ["y", "x"], [0, 1]),
        (["x", "y"], ["a", "b"], ["a", "b"], [1, 0]),
    ],
)
def test_a_class_label_gives_its_names(names, classes, expected, labels):
    features = datasets.Features(
        path=datasets.Value("string"), label=datasets.ClassLabel(names=names)
    )
    stored = datasets.Dataset.from_dict({"path": COLUMNS["path"], "label": [1, 0]}, features)
    for table in (stored, stored.data.table):
        dataset = pickle.loads(pickle.dumps(df.FromTable(table, classes=classes)))
        assert (dataset.classes, [dataset[n]["label"] for n in range(2)]) == (expected, labels)
