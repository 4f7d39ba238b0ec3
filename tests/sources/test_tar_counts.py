"""Shards whose counts are given."""

import json
import pickle
import warnings
from itertools import islice

import numpy as np
import pyarrow as pa
import pytest

import dataflow as df
from dataflow.cli.check import survey
from dataflow.errors import PlanError
from dataflow.sources.blocks import reader as block_reader
from dataflow.storage import locations
from tests.support.images import encode, picture
from tests.support.servers import FileServer
from tests.support.stored import labels, numbered, write_tar

pytestmark = pytest.mark.filterwarnings("ignore:Going past")
COUNTS = [6, 6, 0, 6, 3]


@pytest.fixture
def shards(tmp_path):
    """Five shards with the labels from 0 to 20, and both kinds of counts file."""
    first = 0
    for n, count in enumerate(COUNTS):
        write_tar(tmp_path / f"{n}.tar", numbered(range(first, first := first + count)))
        stats = {"count": 10, "successes": count, "status_dict": {"success": count}}
        (tmp_path / f"{n}_stats.json").write_text(json.dumps(stats))
    sizes = {f"{n}.tar": str(count) if n else count for n, count in enumerate(COUNTS)}
    (tmp_path / "sizes.json").write_text(json.dumps(sizes))
    return f"{tmp_path}/{{0..4}}.tar"


def run(dataset, **options):
    with dataset.batch(4).loader(**{"num_workers": 0, **options}) as loader:
        return labels(loader), loader.errors


@pytest.mark.parametrize(
    "counts",
    [COUNTS, np.array(COUNTS), "sizes.json", "_stats.json", "@/sizes.json", "@/*_stats.json"],
    ids=str,
)
def test_every_form_gives_the_rows_of_an_index(shards, tmp_path, counts):
    with FileServer(tmp_path) as server:
        for root in (str(tmp_path), server.url):
            given = counts.replace("@", root) if isinstance(counts, str) else counts
            pattern = shards.replace(str(tmp_path), root)
            counted = df.TarShards(pattern, with_path=True, counts=given)
            indexed = df.TarShards(pattern, with_path=True)
            assert counted.spec == indexed.spec
            assert [*counted.loader(num_workers=0)] == [*indexed.loader(num_workers=0)]


class Generated(FileServer):
    """Serves one shard under every name."""

    def answer(self, request):
        request.path = "/s.tar"
        return super().answer(request)


def test_ten_thousand_shards_start_after_a_window(tmp_path):
    write_tar(tmp_path / "s.tar", numbered(range(50)))
    with Generated(tmp_path) as server:
        dataset = df.TarShards(f"{server.url}/{{0000..9999}}.tar", counts=50)
        assert len(dataset) == 500_000
        assert set(server.requests) == {"/0000.tar"}
        with dataset.shuffle(window=400_000).batch(16).loader(num_workers=0) as loader:
            assert len(labels([next(iter(loader))])) == 16
        assert len(set(server.requests)) <= 1 + 8 * 2 * 2  # Two windows of two shards a lane.


@pytest.mark.parametrize("executor", ["thread", "process"])
def test_ranks_share_the_epoch_and_resume_at_another_world_size(shards, executor):
    dataset = df.TarShards(shards, counts="sizes.json").shuffle(lanes=2)
    whole, _ = run(dataset, seed=3)
    assert sorted(whole) == list(range(21))
    assert run(dataset, seed=3, executor=executor, num_workers=1)[0] == whole
    for rank in range(2):
        loader = dataset.batch(2).loader(num_workers=0, seed=3, rank=rank, world_size=2)
        assert labels([next(iter(loader))]) == whole[rank:4:2]
    resumed = pickle.loads(pickle.dumps(dataset)).batch(2).loader(num_workers=0)
    resumed.load_state_dict(loader.state_dict())
    assert labels(resumed) == whole[4:]
    other = df.TarShards(shards, counts=[6, 6, 0, 5, 4]).shuffle(lanes=2).batch(2)
    with pytest.raises(ValueError, match="another dataset"):
        other.loader().load_state_dict(loader.state_dict())


def cut(path, size):
    path.write_bytes(path.read_bytes()[:size])


def compress(path, codec, change):
    path.write_bytes(change(pa.compress(path.read_bytes(), codec, asbytes=True)))


def flip(data):
    return data[:5000] + bytes([data[5000] ^ 1]) + data[5001:]


# What is done to the second shard, which has the labels 6 to 11, and those that are lost.
FAULTS = {
    "does not exist|No such file": (lambda path: path.unlink(), range(6, 12)),
    "cut short, so 4 of its 6": (lambda path: cut(path, 2 * 4608 + 1000), range(8, 12)),
    "cut short, so 3 of its 6": (lambda path: cut(path, 3 * 4608), range(9, 12)),
    "cut short, so 5 of its 6": (lambda path: cut(path, 4608 + 3584), range(7, 12)),
    "cut short, so 2 of": (lambda path: compress(path, "gzip", lambda d: d[:14_000]), (10, 11)),
    "damaged.*6 of its 6": (lambda path: compress(path, "gzip", flip), range(6, 12)),
    "not a tar file": (lambda path: path.write_text("<html>" * 200), range(6, 12)),
    "4 samples, but counts says 6": (
        lambda path: write_tar(path, numbered(range(6, 10))),
        (10, 11),
    ),
    "so 3 are never read": (lambda path: write_tar(path, numbered(range(6, 15))), ()),
}


@pytest.mark.parametrize("message", FAULTS)
def test_a_bad_shard_fails_only_its_samples_and_counts_once(shards, tmp_path, message):
    damage, lost = FAULTS[message]
    damage(tmp_path / "1.tar")
    dataset, kept = df.TarShards(shards, counts=COUNTS), [n for n in range(21) if n not in lost]
    with pytest.raises(df.SampleError, match=rf"1\.tar: read failed: .*({message})"):
        run(dataset)
    with warnings.catch_warnings(record=True) as said:
        warnings.simplefilter("always")
        found, errors = run(dataset.shuffle(), on_error="skip", max_errors=1)
    assert (sorted(found), len(errors), len(said)) == (kept, 1, 1)
    found, errors = run(dataset, on_error="replace", max_errors=1)
    assert (len(found), set(found), len(errors)) == (21, set(kept), 1)


def test_worker_processes_agree_on_bad_shards(shards, tmp_path):
    (tmp_path / "0.tar").unlink()
    dataset = df.TarShards(shards, counts=[6, 7, 0, 5, 3]).shuffle()
    found, errors = run(dataset, on_error="skip", num_workers=2, max_errors=3)
    assert sorted(found) == [n for n in range(6, 21) if n != 17]
    assert sorted(error.path for error in errors) == [f"{tmp_path}/{n}.tar" for n in (0, 1, 3)]


def test_replacements_for_a_missing_shard_cost_few_other_shards(tmp_path, monkeypatch):
    for name in ("SPARE", "SPARE_UNORDERED"):  # As if each shard were larger than these.
        monkeypatch.setattr(block_reader, name, 0)
    write_tar(tmp_path / "s.tar", numbered(range(200), 10))
    with Generated(tmp_path) as server:
        dataset = df.TarShards(f"{server.url}/{{000..999}}.tar", counts=200)
        dataset = dataset.shuffle(lanes=2, window=1).batch(20)
        missing = dataset.loader(num_workers=0, on_error="replace")
        server.requests.clear()
        server.faults = lambda path: 404 if path == server.requests[0] else None
        assert len(labels(islice(missing, 20), 10)) == 400
    assert len(missing.errors) == 1
    assert len(server.requests) <= 2 * 8  # A size and the data, for each shard that is read.


def test_later_samples_may_have_other_files_than_the_first(tmp_path):
    write_tar(tmp_path / "0.tar", [("a.jpg", b"a"), ("a.txt", b"text")])
    write_tar(
        tmp_path / "1.tar", [("b.webp", b"b"), ("b.npz", b""), ("c.png", b""), ("c.jpg", b"c")]
    )
    with pytest.warns(df.DataflowWarning, match=r"\.(npz|png) are left out") as said:
        (batch,) = df.TarShards(tmp_path, counts=[1, 2]).batch(3).loader(num_workers=0)
    assert batch == {"image": [b"a", b"b", b"c"], "txt": ["text", None, None]}
    assert len(said) == 2


def test_a_shard_without_its_stats_is_left_out_as_unfinished(shards, tmp_path):
    (tmp_path / "4_stats.json").unlink()
    with pytest.warns(df.DataflowWarning, match=r"1 of 5 shards.*4_stats\.json"):
        assert run(df.TarShards(shards, counts="_stats.json"))[0] == list(range(18))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('{"0.tar": 6,}', "trailing comma at or before line 1"),
        ("// counts\n{}", "comment at line 1"),
        ("```json\n{}\n```", "Markdown"),
        ("", "empty"),
        ("[" * 100_000, "nested too deeply"),
        ("[6]", "not a JSON object"),
        ('{"0": 6}', "no count for '0.tar', only names such as '0'"),
        ('{"0.tar": 6, "0.tar": 5}', "two counts"),
        ('{"0.tar": 6.5}', "6.5 for '0.tar'"),
        ('{"0.tar": 1e30}', "at most 10,000,000"),
    ],
    ids=lambda value: value[:20],
)
def test_a_bad_counts_file_is_refused_with_its_cause(shards, tmp_path, text, message):
    (tmp_path / "sizes.json").write_text(text)
    with pytest.raises(PlanError, match=rf"(?s)sizes\.json.*{message}"):
        len(df.TarShards(shards, counts="sizes.json"))


def test_counts_that_cannot_be_right_are_refused(shards, tmp_path):
    for counts in (0, True, 1.5, 10**30, [], [1, -1], {"0.tar": 1}):
        with pytest.raises(df.DataflowError, match="counts"):
            df.TarShards(shards, counts=counts)
    with pytest.raises(PlanError, match="2 numbers, but there are 5 shards"):
        len(df.TarShards(shards, counts=[1, 2]))
    with pytest.raises(PlanError, match="None of the first 16 shards"):
        len(df.TarShards(f"{tmp_path}/x{{00..99}}.tar", counts=1))
    with pytest.raises(PlanError, match="have one name"):
        len(df.TarShards(f"{shards}::{tmp_path}/b/0.tar", counts=tmp_path / "sizes.json"))


def test_a_config_joins_patterns_and_finds_counts_from_its_folder(shards, tmp_path):
    (tmp_path / "configs").mkdir()
    for counts in ("sizes.json", "../sizes.json", "[6, 6, 3]"):
        config = tmp_path / "configs/a.yaml"
        arguments = f'pattern: "../{{0,1}}.tar::../4.tar", counts: {counts}'
        config.write_text(f"source:\n  TarShards: {{{arguments}}}\n")
        dataset = df.from_yaml(config)
        assert run(dataset)[0] == [*range(12), 18, 19, 20]
        assert "counts=" in dataset.explain()


def test_a_cache_on_disk_follows_the_counts(shards, tmp_path_factory):
    folder = tmp_path_factory.mktemp("cache")
    for counts, first in [(COUNTS, 0), ([0, *COUNTS[1:]], 6)]:
        assert run(df.TarShards(shards, counts=counts).cache(folder))[0] == list(range(first, 21))


def test_check_names_a_bad_shard_once(tmp_path):
    write_tar(tmp_path / "0.tar", [(f"{n}.jpg", encode(picture(8, 8, seed=n))) for n in range(3)])
    found = survey("shards", df.TarShards(f"{tmp_path}/{{0,1}}.tar", counts=3))
    assert [entry["path"] for entry in found.damaged] == [f"{tmp_path}/1.tar"]
    assert found.samples == 6


@pytest.mark.parametrize(
    "parts",
    [
        ["a-{0..9}.tar", "b/*.tar", "/c", "s3://d/e", "s3://d/f"],
        ["a/", "b"],
        ["https://[::1]/a.tar?x=y::z", "https://host/b.tar", "c.tar"],
        ["simplecache::s3://a/b.tar", "simplecache::s3://a/c.tar"],
        ["zip://a.tar::simplecache::s3://b/all.zip"],
        ["zip://*.tar::all.zip"],
        ["data/std::vector/a.tar"],
    ],
)
def test_two_colons_join_patterns_except_in_chains_and_names(parts):
    assert locations.split_joined("::".join(parts)) == parts
