import json
from pathlib import Path
from typing import Annotated

import pytest
import yaml
from jsonschema import Draft7Validator

import dataflow as df
from dataflow.config.schema import json_schema
from dataflow.config.types.from_annotation import type_for
from tests.config import examples

CONFIGS = sorted((Path(__file__).parents[2] / "configs").glob("*.yaml"))


@pytest.fixture(scope="module")
def validator():
    return Draft7Validator(json.loads(json.dumps(json_schema(), allow_nan=False)))


def test_it_is_a_schema(validator):
    Draft7Validator.check_schema(validator.schema)


def test_descriptions_are_summaries_and_entries_of_docstrings(monkeypatch):
    docstring = """Keep some
    rows.

    More about it.

    Args:
        n, *other: How many: at
            least 0.

    Example:
        >>> n: 3
    """
    monkeypatch.setattr(df.Dataset.take, "__doc__", docstring)
    schema = json_schema()
    take = schema["definitions"]["step"]["anyOf"][2]["properties"]["take"]
    assert take["description"] == "Keep some rows."
    assert take["anyOf"][0]["properties"]["n"]["description"] == "How many: at least 0."
    assert "order" in schema["properties"]["loader"]["properties"]["seed"]["description"]
    assert ">>>" not in json.dumps(schema) and "Args:" not in json.dumps(schema)


def test_a_union_within_a_union_is_flattened():
    inner = Annotated[int | str, "a note"]
    assert type_for(inner | Path).expected == "a whole number or a path"


def test_it_accepts_the_configs_and_all_that_is_written(validator):
    datasets = [df.ImageFolder("/x").map(examples.OPS), *examples.pipelines()]
    for text in [*(d.to_yaml() for d in datasets), *(path.read_text() for path in CONFIGS)]:
        assert validator.is_valid(yaml.safe_load(text)), text


@pytest.mark.parametrize(
    "mistake",
    [
        "steps: [shufle]",
        "steps: [take]",
        "steps: [batch: many]",
        "steps: [map: [Flip]]",
        "steps: [map: [Resize: {sise: 3}]]",
        "steps: [map: [Resize: {size: 3, interpolation: best}]]",
        "steps: [map: [Rotate: [1, 2]]]",
        "steps: [map: [Either: [FlipX: {p: often}]]]",
        "loader: {workers: 2}",
        "version: 2",
    ],
)
def test_it_refuses_what_the_reader_refuses(validator, refusal, mistake):
    text = "source: {ImageFolder: x}\n" + mistake
    assert refusal(text).line == 2
    assert not validator.is_valid(yaml.safe_load(text))
