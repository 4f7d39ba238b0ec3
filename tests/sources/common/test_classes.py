import pytest

import dataflow as df
from dataflow.sources.common.classes import checked, labels_by_name

NAMES = ["golden retriever", "crème", "007", "NA"]
TEXT = "\n".join(NAMES) + "\n"
SAVED = {
    "plain": TEXT.encode(),
    "mark and crlf": TEXT.replace("\n", "\r\n").encode("utf-8-sig"),
    "cr": TEXT.replace("\n", "\r").encode(),
    "utf-16": TEXT.encode("utf-16"),
    "windows-1252": TEXT.encode("cp1252"),
    "blank lines and spaces": TEXT.replace("\n", " \t\n\n\xa0").encode(),
    "a comment": f"# The classes\n{TEXT}".encode(),
    "joined files": b"".join(f"{name}\n".encode("utf-8-sig") for name in NAMES),
    "ctrl-z": TEXT.encode() + b"\x1a",
    "json list": b'[\n"golden retriever", "cr\\u00e8me",\n"007", "NA"]',
    "json mapping": '{"NA": 3, "007": 2, "crème": 1, "golden retriever": 0}'.encode(),
}


def read(tmp_path, data):
    (tmp_path / "classes.txt").write_bytes(data)
    return labels_by_name(checked(tmp_path / "classes.txt"))


@pytest.mark.parametrize("saved", SAVED)
def test_class_lists_as_people_save_them(tmp_path, saved):
    assert read(tmp_path, SAVED[saved]) == {name: label for label, name in enumerate(NAMES)}


@pytest.mark.parametrize(
    ("data", "words"),
    [
        (b"a\r\n\r\nb\r\na\r\n", "line 4 has the class 'a', which is on line 1 too"),
        (b"\n", "is empty"),
        (b'{"a": "first"}', "whole number"),
        (b'[{"id": 0}]', "entry 1 is not a name"),
        (b'["a", "a"]', "'a' twice"),
    ],
)
def test_a_faulty_list_is_named(tmp_path, data, words):
    with pytest.raises(df.DataflowError, match=rf"classes\.txt.*{words}"):
        read(tmp_path, data)
