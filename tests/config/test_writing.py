import dataclasses
from collections.abc import Mapping
from pathlib import Path

import numpy as np
import pytest

import dataflow as df
from dataflow import ops
from dataflow.config import catalog
from dataflow.config.types import objects
from dataflow.dataset import loader_options
from dataflow.optim import TensorOpFusionPass
from dataflow.plan.node import walk
from tests.config import examples


def content(value):
    """A tree's types and fields, for the nodes and ops that compare by identity."""
    if dataclasses.is_dataclass(value):
        fields = (f.name for f in dataclasses.fields(value) if f.init)
        return type(value), {name: content(getattr(value, name)) for name in fields}
    if isinstance(value, np.ndarray):
        return value.dtype, value.shape, value.tolist()
    if isinstance(value, Mapping):
        return {key: content(part) for key, part in value.items()}
    if isinstance(value, list | tuple):
        return isinstance(value, tuple), [content(part) for part in value]
    return value


def test_every_op_source_and_step_has_an_example():
    assert {op.name for op in examples.OPS} == set(catalog.ops())
    nodes = [node for dataset in examples.pipelines() for node in walk(dataset.node)]
    assert set(catalog.sources()) <= {node.name for node in nodes}
    assert set(catalog.steps()) == {node.method for node in nodes} - {""}


def test_every_argument_has_a_type():
    calls = [*catalog.sources().values(), *catalog.steps().values(), *catalog.ops().values()]
    untyped = {
        (call.name, name)
        for call in [*calls, catalog.LOADER]
        for name, parameter in call.parameters.items()
        if isinstance(parameter.type, objects.Anything)
    }
    assert untyped == {("FromSequence", "rows")}


@pytest.mark.parametrize("op", examples.OPS, ids=lambda op: op.name)
def test_ops_come_back(load, op):
    text = df.ImageFolder("/x").map(op).to_yaml()
    dataset = load(text, allow_import="tests.config" in text or "numpy." in text)
    (back,) = dataset.node.ops
    if isinstance(op, ops.CacheImageInto):
        assert (back.buffer.shape, back.buffer.dtype) == (op.buffer.shape, op.buffer.dtype)
    else:
        assert back == op and content(back) == content(op)
    assert dataset.to_yaml() == text


@pytest.mark.parametrize("dataset", examples.pipelines(), ids=lambda dataset: dataset.node.name)
def test_sources_and_steps_come_back(load, dataset):
    assert content(load(dataset.to_yaml(), allow_import=True).node) == content(dataset.node)


def test_version_1_is_read_and_written_as_it_was():
    path = Path(__file__).with_name("version-1.yaml")
    chain = [ops.Decode(), ops.Rotate((-5, 5), expand=False), ops.Either(ops.FlipX(), ops.NoOp())]
    expected = df.ImageFolder("/data/train", ["no", "yes"]).shuffle().map(chain).batch(32)
    dataset = df.from_yaml(path)
    assert dataset.node == expected.node and loader_options(dataset).seed == 3
    assert dataset.to_yaml() == path.read_text()


def test_credentials_become_variables(load):
    url, options = "ftp://me:hunter2@localhost/a", {"password": "hunter2"}
    dataset = df.ImageFolder(url, storage_options=options).zip(df.ImageFolder(url + "b"))
    text = dataset.to_yaml()
    assert "hunter2" not in text
    assert load(text, url=url, url_2=url + "b", storage_options=options).node == dataset.node


def test_what_a_config_cannot_hold_is_refused():
    source = df.ImageFolder("/x")
    fused, _ = TensorOpFusionPass().run(source.map([ops.Decode(), ops.RandomResizedCrop(8)]).node)
    cases = {
        "<lambda> cannot be written.*\n.*top level of a module": source.map(lambda image: image),
        "RandomCropDecodeResize cannot be written": df.Dataset(fused),
        r"array of shape \(200, 200\).*\n.*numpy.save": df.FromSequence(np.zeros((200, 200))),
        "1 MB": df.ImageFolder("/x", [f"{n}{'x' * 9000}" for n in range(120)]),
    }
    for words, dataset in cases.items():
        with pytest.raises(df.ConfigError, match=words):
            dataset.to_yaml()
