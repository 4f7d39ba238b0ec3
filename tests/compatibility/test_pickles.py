"""A release's pickles load and give the same batches, and today's hold nothing private."""

import io
import multiprocessing
import pickle
import pickletools
import re
import subprocess
import sys

import numpy as np
import pytest
import torch

import dataflow as df
from dataflow import ops
from dataflow.torch import TorchDataset
from tests.compatibility import pickled, releases
from tests.compatibility.changes import with_released_order

pytestmark = pytest.mark.filterwarnings("ignore::dataflow.DataflowWarning")
PUBLIC_PATHS = {"dataflow", "dataflow.torch"}


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    return pickled.lay_out(tmp_path_factory.mktemp("pickled"))


@pytest.fixture(scope="module")
def archives(root):
    return {f.parent: pickled.read_archive(f, root) for f in releases.files("pickles.tar.xz")}


def modules_named(data):
    """The modules of ours that a pickle names, or one that is nested in it."""
    found = set()
    for _, value, _ in pickletools.genops(data):
        if isinstance(value, bytes) and value.startswith(b"\x80") and value.endswith(b"."):
            found |= modules_named(value) if b"dataflow" in value else set()
        elif isinstance(value, str) and re.fullmatch(r"dataflow[.\w]*", value):
            found.add(value)
    return found


@pytest.mark.parametrize("release, name, entry", releases.entries("pickles.json"))
def test_a_pickle_loads_and_is_saved_again_with_public_paths(release, name, entry, archives, root):
    op_input, expected = entry
    again = pickle.dumps(thing := pickled.load(name, archives[release][name]))
    for loaded in thing, pickle.loads(again):
        loaded = with_released_order(release, name.rpartition("/")[2].partition(".")[0], loaded)
        assert pickled.outcome(loaded, root, op_input) == expected
    if not name.startswith(("passes/", "errors/", "own/03")):  # Those hold values, not pipelines.
        assert modules_named(again) | modules_named(pickle.dumps(thing)) <= PUBLIC_PATHS


@pytest.mark.parametrize(
    "module, name",
    [
        ("sources.coco", "Coco"),
        ("sources.manifest", "Manifest"),
        ("sources.parquet", "Parquet"),
        ("sources.tar_shards", "TarShards"),
        ("sources.image_folder", "ImageFolder"),
    ],
)
def test_a_sources_old_path_leads_to_it_in_a_new_interpreter(module, name):
    data = f"cdataflow.{module}\n{name}\n.".encode()
    code = f"import pickle; k = pickle.loads({data}); import dataflow; assert k is dataflow.{name}"
    subprocess.run([sys.executable, "-c", code], check=True)


@pytest.mark.parametrize("name", ["Either", "RandomApply", "RandomChoice", "RandomOrder"])
def test_a_pickle_of_a_class_that_has_moved_loads(name):
    assert pickle.loads(f"cdataflow.ops.control\n{name}\n.".encode()) is getattr(ops, name)


def test_a_module_that_remains_gains_only_the_names_that_left_it():
    with pytest.raises(ImportError):
        from dataflow.ops.base import Sight  # noqa: F401
    with pytest.raises(ImportError):
        from dataflow.ops.callable import as_op  # noqa: F401


def test_a_source_stays_of_its_class_and_leaves_its_file_list_behind(folder):
    fresh = pickle.dumps(images := df.ImageFolder(folder))
    assert len(images) == 12 and pickle.dumps(images) == fresh
    assert type(pickle.loads(fresh)) is df.ImageFolder


def test_torch_loads_one_with_weights_only_once_restore_is_allowed():
    torch.save(ops.Compose([ops.Resize(8), ops.Rotate([1, 2])]), file := io.BytesIO())
    with torch.serialization.safe_globals([df.restore]):
        loaded = torch.load(io.BytesIO(file.getvalue()), weights_only=True)
    assert loaded == ops.Compose([ops.Resize(8), ops.Rotate([1, 2])])


@pytest.mark.parametrize("version, name", [(3, "ops.FlipX"), (2, "ops.New"), (2, "from_yaml")])
def test_a_pickle_of_a_later_release_is_refused(version, name):
    with pytest.raises(df.DataflowError, match="upgrade dataflow"):
        df.restore(version, name, {})


def test_spawned_workers_get_the_file_list_that_their_parent_has(tmp_path, monkeypatch):
    from tests.support.pipelines import write_folder

    items = TorchDataset(df.ImageFolder(write_folder(tmp_path)))
    next(tmp_path.glob("a/*.jpg")).unlink()
    assert len(pickle.loads(pickle.dumps(items))) == 11
    monkeypatch.setattr(multiprocessing.context._tls, "spawning_popen", object(), raising=False)
    assert len(pickle.loads(pickle.dumps(items))) == 12


def test_an_argument_of_a_later_release_is_not_dropped():
    with pytest.raises(df.DataflowError, match=r"size, future\nTo fix: upgrade"):
        df.restore(2, "ops.Resize", {"size": 3, "future": 1})


def test_a_configs_loader_block_loads_with_weights_only(tmp_path):
    (tmp_path / "a.yaml").write_text("source: {ImageFolder: x}\nloader: {seed: 7}\n")
    torch.save(df.from_yaml(tmp_path / "a.yaml"), tmp_path / "a.pt")
    with torch.serialization.safe_globals([df.restore]):
        assert "seed: 7" in torch.load(tmp_path / "a.pt", weights_only=True).to_yaml()


def test_an_old_subclass_of_a_container_keeps_its_ops():
    class Sometimes(ops.RandomApply):
        pass

    state = {n.replace("_parts", "parts"): v for n, v in vars(Sometimes([ops.FlipX()], 1)).items()}
    (loaded := object.__new__(Sometimes)).__setstate__(state)
    assert loaded(np.array([[1, 2]], np.uint8)).tolist() == [[2, 1]]
