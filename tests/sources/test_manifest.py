import json
import pickle

import numpy as np
import pandas as pd
import pytest

import dataflow as df
from dataflow.errors import PlanError
from tests.support.pipelines import epochs, fingerprint
from tests.support.servers import FileServer

FILES = ["a/1.jpg", "a/é 2.jpg", "b/3.jpg"]
TEXT = "path,label,score,note\na/1.jpg,007,1.5,x\na/é 2.jpg,NA,2,\nb/3.jpg,café,-3.25,01\n"


@pytest.fixture
def manifest(tmp_path):
    for name in FILES:
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_bytes(name.encode())

    def write(content, **options):
        (tmp_path / "m.csv").write_bytes(content.encode() if isinstance(content, str) else content)
        return df.Manifest(tmp_path / "m.csv", **options)

    return write


def check(dataset):
    (batch,) = epochs(dataset.batch(9), num_workers=0)
    assert dataset.classes == ["007", "NA", "café"]
    assert fingerprint(batch) == fingerprint(
        {
            "image": [name.encode() for name in FILES],
            "label": np.arange(3),
            "score": np.array([1.5, 2, -3.25]),
            "note": ["x", "", "01"],
        }
    )


FORMS = {
    "plain": TEXT,
    "mark": TEXT.encode("utf-8-sig"),
    "utf-16": TEXT.encode("utf-16"),
    "windows-1252": TEXT.encode("cp1252"),
    "semicolons": TEXT.replace(",", ";"),
    "decimal commas": "sep=;\n" + TEXT.replace(",", ";").replace(".5", ",5").replace(".25", ",25"),
    "tabs": TEXT.replace(",", "\t"),
    "crlf": TEXT.replace("\n", "\r\n"),
    "cr": TEXT.replace("\n", "\r"),
    "blank rows": "\n" + TEXT.replace("\n", "\n\n , ,,\n"),
    "title": 'Our "photos; path, by date\n,,,\n' + TEXT,
    "case": TEXT.replace("path,label,score", "Path,LABEL,Score"),
    "spaces": TEXT.replace(",", " , "),
    "backslashes": TEXT.replace("/", "\\"),
    "quotes": "".join('"' + line.replace(",", '", "') + '"\n' for line in TEXT.splitlines()),
    "last commas": TEXT.replace("\n", ",,\n").strip(),
    "joined": TEXT.replace("b/3", "\ufeffpath,label,score,note\nb/3"),
    "minus sign": TEXT.replace("-", "\N{MINUS SIGN}"),
    "decomposed": TEXT.replace("é", "e\u0301"),
}


@pytest.mark.parametrize("content", FORMS.values(), ids=FORMS)
def test_every_spelling_gives_the_same_rows(manifest, content):
    check(manifest(content))


def test_what_pandas_writes(manifest):
    columns = {"label": ["007", "NA", "café"], "score": [1.5, 2, -3.25], "note": ["x", None, "01"]}
    frame = pd.DataFrame({"path": FILES, **columns})
    check(manifest(frame.to_csv()))
    check(manifest(frame.to_csv(sep="\t", index=False)))
    check(manifest(frame.to_csv(sep=";", decimal=",")))
    check(manifest(frame.to_json(orient="records", lines=True)))


def test_several_labels_become_a_vector(manifest):
    frame = pd.DataFrame({"path": FILES, "label": [["dog", "cat"], [], ["dog"]]})
    forms = [
        (frame.to_csv(), {}),
        (frame.to_json(orient="records", lines=True), {}),
        (frame.assign(label=["dog | cat", "", "dog"]).to_csv(), {"separator": "|"}),
        (frame[["path"]].assign(Dog=[1, 0, 1], cat=[1, 0, 0]).to_csv(), {"label": ["cat", "dog"]}),
    ]
    for content, options in forms:
        dataset = manifest(content, **options)
        labels = dataset.batch(3)[0]["label"]
        assert dataset.classes == ["cat", "dog"] and list(dataset.spec) == ["image", "label"]
        assert labels.dtype == np.float32 and labels.tolist() == [[1, 1], [0, 0], [0, 1]]


def test_plain_numbers_are_their_own_labels_unless_classes_are_given(manifest):
    text = "file,y\na/1.jpg,10\nb/3.jpg,2\n"
    assert manifest(text, path="file", label="y").batch(2)[0]["label"].tolist() == [10, 2]
    named = manifest(text, path="file", label="y", classes=["2", "5", "10"])
    assert named.batch(2)[0]["label"].tolist() == [2, 0]


def test_missing_numbers_are_nan_and_an_empty_column_is_text(manifest):
    text = "path;label;n;e;code\na/1.jpg;x;0,5;;NA\na/1.jpg;x;NA;;NA\nb/3.jpg;x;;;NA"
    batch = manifest(text).batch(3)[0]
    np.testing.assert_array_equal(batch["n"], [0.5, np.nan, np.nan])
    assert (batch["e"], batch["code"]) == ([""] * 3, ["NA"] * 3)


def test_further_columns_keep_their_types(manifest, tmp_path):
    rows = [
        {"path": FILES[0], "n": 1, "ok": True, "id": "5"},
        {"path": FILES[2], "n": 2, "ok": False, "box": [1]},
    ]
    dataset = manifest("\n".join(map(json.dumps, rows)), label=None).select("n", "ok", "id", "box")
    numbers = {"n": np.array([1, 2]), "ok": np.array([True, False])}
    expected = {**numbers, "id": ["5", ""], "box": [None, [1]]}
    assert fingerprint(dataset.batch(2)[0]) == fingerprint(expected)
    chosen = manifest(TEXT, columns=["Note"], with_path=True).filter(lambda n: n == "01", "Note")
    assert len(chosen) == 1
    assert chosen[0] == {
        "image": b"b/3.jpg",
        "label": 2,
        "Note": "01",
        "path": f"{tmp_path}/b/3.jpg",
    }


@pytest.mark.parametrize(
    ("content", "words"),
    [
        ("title\n\npath,label,Label\na/1.jpg,1,2", "line 3: two columns are named 'label'"),
        ("file,label\na/1.jpg,1", "line 1: there is no column 'path' among 'file', 'label'"),
        ("path,label\n\na/1.jpg,cat, big", "line 3: the row has 3 cells"),
        ('path,label,n\na/1.jpg,x,"two\nlines"\nb/3.jpg,,', "line 4: the label is empty"),
        ('path,label,n\na/1.jpg,x,"open\nb/3.jpg,y,z\n', "line 2: a quote is never closed"),
        ("path,label\na/1.jpg,x\n,y", "line 3: the path is empty"),
        ("path;label;n\na/1.jpg;x;7\nb/3.jpg;y;1,234", "line 3: the ',' of '1,234'"),
        ("path;label;x;n\na/1.jpg;x;0,5;1.200", "line 2: the '.' of '1.200'"),
        ('{"path": "a/1.jpg", "label": 1}\n{"path": ', "line 2: not JSON"),
        ('{"path": "a/1.jpg", "label": 1}\n\n{"label": 2}', "line 3: there is no column 'path'"),
        ("path,label\nc/1.jpg,x", r"line 2: there is no image .*c/1.jpg.*\n.*root"),
        ("path,label\n", "has no rows"),
        ("", "has no rows"),
        (b"PK\x03\x04abc", "not a text file"),
    ],
)
def test_a_faulty_file_is_refused_with_its_line(manifest, content, words):
    with pytest.raises(PlanError, match=rf"m\.csv.*{words}"):
        manifest(content).loader()


def test_an_unknown_class_or_a_missing_image_names_its_line(manifest):
    with pytest.raises(PlanError, match="line 3: `classes` lacks the label 'NA'"):
        len(manifest(TEXT, classes=["007", "café"]))
    dataset = manifest(TEXT.replace("b/3", "\nb/4"))
    with pytest.raises(df.SampleError, match=r"b/4.jpg.*No such file.*line 5 of .*m\.csv"):
        epochs(dataset, num_workers=0)
    with pytest.warns(df.DataflowWarning):
        assert len(epochs(dataset, num_workers=0, on_error="skip")) == 2


def test_a_served_manifest_reads_from_its_server_only(manifest, tmp_path):
    with FileServer(tmp_path) as server:
        check(manifest(TEXT, root=server.url))
        check(df.Manifest(f"{server.url}/m.csv"))
        check(manifest(TEXT.replace("b/3", f"{server.url}/b/3")))
        for path in (f"{tmp_path}/b/3.jpg", f"file://{tmp_path}/b/3.jpg"):
            assert manifest(f"path,label\n{path},x")[0]["image"] == b"b/3.jpg"
            with pytest.raises(df.SampleError):
                df.Manifest(f"{server.url}/m.csv")[0]


def test_rows_reach_the_workers_as_shared_arrays(manifest):
    text = "path,label,note\n" + "".join(f"a/1.jpg,c{n % 9},n{n}\n" for n in range(40_000))
    dataset = manifest(text)
    assert len(pickle.dumps(dataset.node.open(), 5, buffer_callback=lambda buffer: None)) < 5000
    assert dataset[39_999] == {"image": b"a/1.jpg", "label": 3, "note": "n39999"}


@pytest.mark.parametrize("classes", [None, [str(n) for n in range(11)]])
def test_whole_labels_that_pandas_wrote_as_floats_keep_their_numbers(manifest, classes):
    text = pd.DataFrame({"path": FILES, "label": [10.0, 2.0, 1.0]}).to_csv()
    assert [row["label"] for row in epochs(manifest(text, classes=classes), num_workers=0)] == [
        10,
        2,
        1,
    ]


@pytest.mark.parametrize("other", ["Cat", "cat.", "\N{FULLWIDTH LATIN SMALL LETTER C}at"])
def test_labels_that_look_alike_are_warned_of(manifest, other):
    with pytest.warns(df.DataflowWarning, match="counted as two classes"):
        assert len(manifest(f"path,label\na/1.jpg,cat\nb/3.jpg,{other}\n").classes) == 2


@pytest.mark.parametrize(
    "content",
    [
        "a/1.jpg 2\nb/3.jpg 0\n",
        "# the list\na/é 2.jpg  2\n\nb/3.jpg 0",
        "a/1.jpg\t2\nb/3.jpg\t0\n",
        '"a/1.jpg",2\nb/3.jpg,0\n',
        '# notes\n{"path": "a/1.jpg", "label": 2}\n{"path": "b/3.jpg", "label": 0.0}\n',
        '[\n {"path": "a/1.jpg",\n "label": 2},\n {"path": "b/3.jpg", "label": 0}\n]',
        '{"file_name": "a/1.jpg", "label": 2}\n{"file_name": "b/3.jpg", "label": 0}\n',
    ],
)
def test_other_layouts_of_a_list(manifest, content):
    batch = manifest(content).batch(9)[0]
    assert batch["label"].tolist() == [2, 0] and batch["image"][1] == b"b/3.jpg"


def test_hugging_faces_metadata_needs_no_arguments(manifest, tmp_path):
    (tmp_path / "metadata.jsonl").write_text('{"file_name": "a/1.jpg", "text": "2020-01-01"}\n')
    assert df.Manifest(tmp_path / "metadata.jsonl")[0] == {
        "image": b"a/1.jpg",
        "text": "2020-01-01",
    }


def test_no_row_vanishes_between_stray_quotes(manifest):
    captions = ['"the long way', "a door", 'a 24" screen']
    text = "path\tnote\n" + "".join(f"{f}\t{c}\n" for f, c in zip(FILES, captions, strict=True))
    assert manifest(text, label=None).batch(9)[0]["note"] == captions
    with pytest.raises(PlanError, match=r"line 2: a quote takes in .* down to line 4"):
        len(manifest(text.replace("\t", ","), label=None))
    with pytest.warns(df.DataflowWarning, match="line 2: .* look like rows"):
        assert len(manifest(text.replace(" screen", ""), label=None)) == 1


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ('{"path": "a/1.jpg", "label": 1},', "trailing comma"),
        ('{"path": "a/1.jpg", "label": 1,}', "trailing comma"),
        ("{'path': 'a/1.jpg', 'label': 1}", "json.dumps"),
        ('{"path": "a/1.jpg", "label": ' + "[" * 600 + "]" * 600 + "}", "more than 32 deep"),
        ('{"path": "a/1.jpg", "label": ' + "[" * 99_999, "nested too deeply"),
    ],
    ids=range(5),
)
def test_faulty_json_is_refused_with_its_cause(manifest, line, words):
    with pytest.raises(PlanError, match=f"(?s)line 2: .*{words}"):
        len(manifest(f"// notes\n{line}\n"))


def test_keys_of_single_rows_cost_nothing_unless_they_are_kept(manifest):
    text = "".join(f'{{"path": "a/1.jpg", "label": 1, "k{n}": 1}}\n' for n in range(45_000))
    assert manifest(text, columns=["k7"])[7]["k7"] == 1
    with pytest.raises(PlanError, match="more than 2,000,000,000 cells"):
        len(manifest(text))


@pytest.mark.filterwarnings("ignore::dataflow.DataflowWarning")
def test_arrow_and_python_parse_alike(manifest, monkeypatch):
    def outcome(text):
        try:
            dataset = manifest(text)
            return fingerprint(dataset.batch(9)[0]), dataset.node.open().lines.tolist()
        except df.DataflowError as error:
            return str(error)

    cells = ["1", "2.5", " x ", "", "NA", '"a,b"', '"a\n\nb"', '"q""" ', 'x"', ' "y"', "\xa0é", '"']
    rng = np.random.default_rng(0)
    rows = [f"a/1.jpg,c{a},{b}\n" for a in cells for b in cells] + ["\n", ",,\n", "PATH,,\n"] * 9
    texts = ["path,label,n\n" + "".join(rng.choice(rows, 3)) for _ in range(150)]
    quick = list(map(outcome, texts))
    monkeypatch.setattr("dataflow.sources.manifest.delimited._parse_with_arrow", lambda *_: None)
    assert list(map(outcome, texts)) == quick
