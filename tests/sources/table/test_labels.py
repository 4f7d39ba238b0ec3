"""Labels in every spelling, through the sources that share them."""

import numpy as np
import pandas as pd
import pytest
import torch

import dataflow as df
from dataflow.errors import PlanError

pytestmark = pytest.mark.filterwarnings("error::dataflow.DataflowWarning")

VECTORS = [[0, 1, 0], [1, 0, 0], [1, 0, 1]]
SETS = [["b"], ["a"], ["a", "c"]]


@pytest.fixture(params=["frame", "csv", "files"])
def labelled(request, tmp_path):
    (tmp_path / "a.jpg").touch()

    def make(labels, **options):
        frame = pd.DataFrame({"path": "a.jpg", "label": pd.Series(list(labels), dtype=object)})
        if request.param == "files":
            return df.ImageFiles([tmp_path / "a.jpg"] * len(labels), labels=labels, **options)
        if request.param == "frame":
            return df.FromTable(frame, root=tmp_path, **options)
        frame.to_csv(tmp_path / "m.csv")
        return df.Manifest(tmp_path / "m.csv", **options)

    return make


def labels(dataset):
    return [dataset[index]["label"].tolist() for index in range(len(dataset))]


SEVERAL = {
    "lists": SETS,
    "tuples": [*map(tuple, SETS)],
    "sets": [*map(set, SETS)],
    "arrays": [*map(np.array, SETS)],
    "numpy's scalars": [list(np.array(one)) for one in SETS],
    "unquoted": ["[b]", "[a]", "[a, c]"],
    "numbers": [[1], [0], [0, 2]],
    "arrays of numbers": [np.array([1.0]), np.array([0.0]), np.array([0.0, 2.0])],
    "vectors": VECTORS,
    "float vectors": list(np.array(VECTORS, "f4")),
    "bool vectors": list(np.array(VECTORS, bool)),
    "rows of a matrix": list(np.array(VECTORS)[:, None]),
    "nested lists": [[row] for row in VECTORS],
    "columns of a matrix": list(np.array(VECTORS)[..., None]),
    "padded": [[1, -1, -1], [0, -1, -1], [0, 2, -1]],
    "tensors": list(torch.tensor(VECTORS)),
    "reprs": [repr(row) for row in np.array(VECTORS, "f4")],
}


@pytest.mark.parametrize("cells", SEVERAL.values(), ids=SEVERAL)
def test_several_labels_in_any_spelling(labelled, cells):
    assert labels(labelled(cells)) == VECTORS
    assert labels(named := labelled(cells, classes=["a", "b", "c"])) == VECTORS
    assert named.classes == ["a", "b", "c"]


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        ([10, 2.0, "10.0", "2"], [10, 2, 10, 2]),
        (["1.000000000000000000e+01", "0.000000000000000000e+00"], [10, 0]),
        ([torch.tensor(10), "np.int64(2)"], [10, 2]),
        ([False, True], [0, 1]),
        (["(other)", "[01]", "[none]"], [0, 1, 2]),
        ([[0, 1], [1, 0]], [[0, 1], [1, 0]]),
        ([[0, 1], [1]], [[1, 1], [0, 1]]),
        ([[0.25, 0.75], [1.0, -1.0]], [[0.25, 0.75], [1, -1]]),
    ],
)
def test_numbers_keep_their_values(labelled, cells, expected):
    assert labels(labelled(cells)) == expected


def test_numbers_are_places_among_named_classes(labelled):
    dataset = labelled([2, 0, -1], classes={0: "x", 1: "y", 2: "z"})
    assert (labels(dataset), dataset.classes) == ([2, 0, -1], ["x", "y", "z"])
    assert labels(labelled(["(1, 2)", "(0, 1)"], classes=["(0, 1)", "(1, 2)"])) == [1, 0]


@pytest.mark.parametrize(
    ("cells", "expected", "words"),
    [
        ([10, "NA", 2], [10, -1, 2], "'NA' among numbers is read as -1"),
        ([10, "?", 2], [0, 2, 1], "renumbered"),
        ([10, 2.5, 2], [0, 2, 1], "regression"),
        (["a", "a;b", "b"], [0, 1, 2], "separator=';'"),
        (["35", "(25, 32)", "(0, 2)"], [2, 1, 0], "range of ages"),
        ([10, "none", 2], [0, 2, 1], "renumbered"),
        ([1, "2,0", "3,0"], [0, 1, 2], "decimal comma, write it as 2. If it is a class"),
        ([[2], [-1, 2]], [[0, 1], [1, 1]], "'-1' is counted as a class"),
        ([[0, 1], [1, 0], []], [[1, 1], [1, 1], [0, 0]], "read as a list of classes"),
        (["a", "{1}"], [[0, 1], [1, 0]], "If it is one name"),
        (["a", "nan", "b"], [0, 2, 1], "'nan' is counted as a class"),
    ],
)
def test_a_doubtful_reading_is_warned_of_with_its_row(labelled, cells, expected, words):
    with pytest.warns(df.DataflowWarning, match=f"(row 1|line 3): .*{words}"):
        assert labels(labelled(cells)) == expected


@pytest.mark.parametrize(
    ("cells", "options", "words"),
    [
        ([1, None], {}, "the label is empty"),
        ([1, np.nan], {}, "the label is empty"),
        ([[0, 1, 0], [1, 0], [0, 0, 1]], {}, "has 2 numbers, and others are vectors of 3"),
        (["[0 1]", "[0 0 ... 1]"], {}, "cut short"),
        ([0, 2], {"classes": ["x", "y"]}, "lacks the label '2'"),
    ],
)
def test_a_faulty_label_is_refused_with_its_row(labelled, cells, options, words):
    with pytest.raises(PlanError, match=f"(row 1|line 3): .*{words}"):
        len(labelled(cells, **options))


@pytest.mark.parametrize(
    ("text", "cells"),
    [
        ("0 dog\n1 sea lion\n", ["dog", "sea lion"]),
        ("1: sea lion\n0: dog\n", [0, 1]),
        ("id,name\n0,dog\n1,sea lion\n", ["dog", "sea lion"]),
        ("name\tid\ndog\t0\nsea lion\t1\n", ["dog", "sea lion"]),
        ("name\ndog\nsea lion\n", [0, 1]),
        ("#\ndog  # good\n#\nsea lion\n", ["dog", "sea lion"]),
        ("dog, sea lion", ["dog", "sea lion"]),
        ('["dog", "sea lion",]', ["dog", "sea lion"]),
        ('{"1": "sea lion", "0": "dog"}', ["dog", "sea lion"]),
        ("{0: 'dog',\n 1: 'sea lion'}", [0, 1]),
        ('{"id2label": {"0": "dog", "1": "sea lion"}}', [0, 1]),
        ('[{"id": 1, "name": "sea lion"}, {"id": 0, "name": "dog"}]', [0, 1]),
        ('[[1, "sea lion"], [0, "dog"]]', ["dog", "sea lion"]),
        ("0\ndog\nsea lion\n", [0, 1]),
        ("---\nsea lion: 1\ndog: 0\n", ["dog", "sea lion"]),
        ("nc: 2\nnames:\n  0: dog\n  1: sea lion\n", [0, 1]),
    ],
)
def test_class_lists_as_datasets_ship_them(tmp_path, text, cells):
    file = tmp_path / ("data.yaml" if text.startswith(("nc", "---")) else "classes.txt")
    file.write_text(text)
    dataset = df.ImageFiles(["a.jpg", "b.jpg"], labels=cells, classes=file)
    assert dataset.classes == ["dog", "sea lion"]
    assert dataset.select("label").batch(2)[0]["label"].tolist() == [0, 1]


def test_the_folders_settle_what_a_class_list_means(tmp_path):
    for name in ("2 b", "1 a"):
        (tmp_path / "x" / name).mkdir(parents=True)
        (tmp_path / "x" / name / "a.jpg").touch()
    (file := tmp_path / "classes.txt").write_text("2 b\n1 a\n")
    assert df.ImageFolder(tmp_path / "x", file).classes == ["2 b", "1 a"]
    file.write_text("name\n2 b\n1 a\n")
    with pytest.warns(df.DataflowWarning, match="line 1: 'name' is"):
        assert df.ImageFolder(tmp_path / "x", file).classes == ["name", "2 b", "1 a"]


@pytest.mark.parametrize("form", [list, np.array])
@pytest.mark.parametrize(
    "vectors",
    [
        [[1, np.nan, 0], [0, 1, 1]],
        [[np.nan, 1, 0], [0, 1, np.nan]],
        [[1, 0, np.nan], [0, 1, np.nan]],
        [[np.nan, np.nan, np.nan], [-1, 1, 0]],
    ],
)
def test_a_missing_value_keeps_its_place_in_a_vector(labelled, vectors, form):
    with pytest.warns(df.DataflowWarning, match="(row 0|line 2): .*missing value"):
        found = labels(labelled([*map(form, vectors)], classes=["a", "b", "c"]))
    np.testing.assert_array_equal(found, vectors)


def test_separated_zeros_and_ones_are_lists_unless_they_repeat(tmp_path):
    (tmp_path / "a.jpg").touch()

    def read(*cells):
        table = {"path": ["a.jpg"] * 2, "label": cells}
        return labels(df.FromTable(table, root=tmp_path, separator=";"))

    with pytest.warns(df.DataflowWarning, match=r"row 0: .*as in \[0, 1\]"):
        assert read("0;1", "1;0") == [[1, 1], [1, 1]]
    assert read("[0, 1]", "[1, 0]") == [[0, 1], [1, 0]]
    assert read("0;1;0;", "1;0;0;") == [[0, 1, 0], [1, 0, 0]]


@pytest.mark.parametrize("names", [["('a', 'x')", "('b', 'x')"], ["{1}", "{2}"], ["[1]", "[2]"]])
def test_listed_names_are_never_split(labelled, tmp_path, names):
    with pytest.warns(df.DataflowWarning, match="list"):
        assert np.ndim(labels(labelled(names))) == 2
    (file := tmp_path / "classes.txt").write_text("\n".join(names))
    for classes in (names, file):
        assert labels(labelled(names, classes=classes)) == [0, 1]


def test_an_array_of_one_column_gives_single_labels(tmp_path):
    (image := tmp_path / "a.jpg").touch()
    for column in (np.array([[3], [1]], np.uint8), torch.tensor([[3], [1]])):
        assert labels(df.FromTable({"path": [image] * 2, "label": column})) == [3, 1]
        assert labels(df.ImageFiles([image] * 2, labels=column)) == [3, 1]


@pytest.mark.parametrize(
    "names",
    [
        ["Audi A4 2012", "BMW M3 2009"],
        ["1 cent", "2 euro", "5 pence"],
        ["Boeing 747", "Boeing 737"],
        ["Class 1", "Class 2"],
        ["Class 0", "Class 1"],
        ["Class #1", "Class #2"],
        ["speed limit 20", "speed limit 30", "stop"],
        ["label", "bottle"],
    ],
    ids=str,
)
@pytest.mark.parametrize("joint", ["\n", ","])
def test_a_number_may_be_part_of_a_name(tmp_path, names, joint):
    (file := tmp_path / "classes.txt").write_text(joint.join(names))
    images = [tmp_path / "x" / name / "a.jpg" for name in names]
    for image in images:
        image.parent.mkdir(parents=True)
        image.touch()
    places = [*range(len(names))]
    for cells in (places, names):
        dataset = df.ImageFiles(images, labels=cells, classes=file)
        assert (dataset.classes, labels(dataset)) == (names, places)
    assert df.ImageFolder(tmp_path / "x", file).classes == names


@pytest.mark.parametrize(
    ("text", "cells", "classes", "words"),
    [
        ("breed\ncat\ndog", [0, 1], ["breed", "cat", "dog"], "no row has the last class"),
        ("breed\ncat\ndog", ["cat", "dog"], ["breed", "cat", "dog"], "no other class is unused"),
        ("1 cat\n2 dog", [0, 1], ["1 cat", "2 dog"], "none has the number 0"),
        ("1 a\n2 b\n4 c", [1, 2], ["0", "a", "b", "3", "c"], "may be its name's"),
    ],
)
def test_a_doubtful_class_list_is_warned_of(tmp_path, text, cells, classes, words):
    (file := tmp_path / "classes.txt").write_text(text)
    with pytest.warns(df.DataflowWarning, match=f"line 1: .*{words}"):
        assert df.ImageFiles(["a.jpg", "b.jpg"], labels=cells, classes=file).classes == classes
