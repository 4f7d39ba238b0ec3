import pytest

import dataflow as df
from dataflow import ops
from dataflow.dataset import loader_options

TEXT = """
    variables:
      base: /data
      data: ${base}/images
      size: [8, 12]
    source: {ImageFolder: "${data}/train"}
    steps:
      - map:
          - Resize: ${size}
"""


def expected_node(root, size):
    return df.ImageFolder(root).map(ops.Resize(size)).node


def test_defaults_may_use_each_other(load):
    assert load(TEXT).node == expected_node("/data/images/train", (8, 12))
    assert load(TEXT, base="/b").node == expected_node("/b/images/train", (8, 12))


@pytest.mark.parametrize(
    ("given", "size"), [(5, 5), ("5", 5), ((3, 4), (3, 4)), ([3, 4], (3, 4)), ("[3, 4]", (3, 4))]
)
def test_the_caller_overrides_a_default(load, tmp_path, given, size):
    assert load(TEXT, data=tmp_path, size=given).node == expected_node(tmp_path / "train", size)


def test_a_given_value_is_not_read_as_yaml_or_as_variables(load):
    odd = "/a: b #c ${base} [d]"
    assert load(TEXT, data=odd).node == expected_node(odd + "/train", (8, 12))


def test_python_objects_pass_through(load):
    source, flip = df.RandomData(3, {"image": ("uint8", (4, 4))}), ops.FlipX()
    dataset = load(
        "source: ${rows}\nsteps: [map: '${ops}']\nloader: {seed: 1}", rows=source, ops=[flip]
    )
    assert dataset.node == source.map(flip).node
    load("source: ${rows}\nloader: {seed: 1}", rows=source)
    assert loader_options(source).seed == 0


def test_the_environment(load, refusal, monkeypatch):
    monkeypatch.setenv("PHOTO_ROOT", "/photos")
    assert load("source: {ImageFolder: '${env:PHOTO_ROOT}/a'}").node.args.root == "/photos/a"
    error = refusal("source: {ImageFolder: '${env:PHOTO_ROT}'}")
    assert "no variable 'PHOTO_ROT'" in str(error) and "'PHOTO_ROOT'" in error.remedy


def test_an_escaped_variable_is_text(load):
    assert load("source: {ImageFolder: '/$${a}/$b'}").node.args.root == "/${a}/$b"


@pytest.mark.parametrize(
    ("value", "words"),
    [
        ("${dtaa}", "'dtaa' has no value (the nearest name is 'data')"),
        ("${data", "no closing brace"),
        ("${loop}", "in terms of itself"),
        ("a/${list}", "cannot be part of a text"),
    ],
)
def test_mistakes(refusal, value, words):
    error = refusal(
        f"source: {{ImageFolder: '{value}'}}\nvariables: {{data: x, loop: '${{loop}}', list: [1]}}"
    )
    assert words in str(error)


def test_a_missing_variable_has_its_line_and_key(refusal):
    error = refusal("source:\n  ImageFolder:\n    root: ${data}\n")
    assert (error.line, error.key) == (3, "source.ImageFolder.root")
    assert "--set data=" in error.remedy


def test_an_unused_variable_is_pointed_out(load):
    with pytest.warns(df.DataflowWarning, match="does not use the variable 'sise'.*'size'"):
        load(TEXT, sise=3)
