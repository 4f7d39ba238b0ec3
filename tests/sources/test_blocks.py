"""Shuffling, sharding and resuming sources that are read a block at a time."""

import gc
import itertools
import os
import signal
import subprocess
import sys
import threading
import warnings

import numpy as np
import psutil
import pytest

import dataflow as df
from dataflow.sources.blocks import reader
from dataflow.sources.blocks.memory import PrivateBlocks
from dataflow.sources.blocks.shared import SharedBlocks
from tests.support.servers import FileServer
from tests.support.stored import labels, numbered, write_parquet, write_tar

ROWS, WINDOW = 960, 80_000
SOURCES = {"parquet": df.Parquet, "tgz": df.TarShards, "tar": df.TarShards}


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    root = tmp_path_factory.mktemp("stored")
    for name in SOURCES:
        (root / name).mkdir()
    for n, start in enumerate(range(0, ROWS, 240)):
        write_parquet(root / f"parquet/{n}.parquet", range(start, start + 240))
        write_tar(root / f"tar/{n}.tar", numbered(range(start, start + 240)))
    for n, start in enumerate(range(0, ROWS, 20)):
        write_tar(root / f"tgz/{n:02}.tgz", numbered(range(start, start + 20)), "w:gz")
    return root


@pytest.fixture
def server(root, monkeypatch):
    monkeypatch.setattr(reader, "SPARE", 0)  # These datasets would fit in it.
    with FileServer(root) as server:
        yield server


def size(folder):
    return sum(file.stat().st_size for file in folder.iterdir())


@pytest.mark.parametrize("kind", SOURCES)
def test_the_ranks_together_read_the_dataset_about_once(root, server, kind):
    dataset = SOURCES[kind](f"{server.url}/{kind}/").shuffle(window=WINDOW).batch(16)
    loaders = [dataset.loader(num_workers=0, rank=rank, world_size=4) for rank in range(4)]
    server.sent = 0
    found = [label for loader in loaders for label in labels(loader)]
    assert sorted(found) == list(range(ROWS))
    assert 0.95 < server.sent / size(root / kind) <= 1.2


def test_ranks_keep_their_own_blocks_through_mix(root, server):
    first, second = (df.Parquet(f"{server.url}/parquet/{n}.parquet") for n in ("{0..2}", 3))
    dataset = first.mix(second.skip(1), weights=[720, 239]).batch(16)
    loaders = [dataset.loader(num_workers=0, rank=rank, world_size=4) for rank in range(4)]
    server.sent = 0
    found = [labels(loader) for loader in loaders]
    assert sorted(itertools.chain(*found)) == [*range(720), *range(721, ROWS)]
    assert all(0.15 < np.mean(np.greater(mine[:120], 720)) < 0.35 for mine in found)
    assert server.sent <= 1.2 * size(root / "parquet")


@pytest.mark.parametrize("executor", ["process", "thread"])
def test_workers_share_what_they_fetch_and_give_the_same_batches(root, server, executor):
    dataset = df.Parquet(f"{server.url}/parquet/").shuffle(window=1 << 20).batch(16)
    with dataset.loader(num_workers=2, executor=executor) as loader:
        server.sent = 0
        epochs = [labels(loader), labels(loader)]
    assert server.sent <= size(root / "parquet")
    alone = df.Parquet(root / "parquet").shuffle(window=1 << 20).batch(16).loader(num_workers=0)
    assert epochs == [labels(alone), labels(alone)]
    assert epochs[0] != epochs[1]


def test_resuming_is_exact_at_another_world_size_and_reads_a_window_a_lane_again(root, server):
    source = df.Parquet(f"{server.url}/parquet/")
    dataset = source.shuffle(4, WINDOW)
    first = dataset.batch(16).loader(num_workers=0)
    batches = iter(first)
    labels(itertools.islice(batches, 45))
    state = first.state_dict()
    rest = labels(batches)
    server.sent = 0
    for rank in range(2):
        loader = dataset.batch(8).loader(num_workers=0, rank=rank, world_size=2)
        loader.load_state_dict(state)
        assert labels(loader) == rest[rank::2]
    assert server.sent <= size(root / "parquet") / 4 + 4 * WINDOW
    assert state["lanes"] == 4
    with pytest.raises(ValueError, match="lanes=4"):
        source.shuffle(8, WINDOW).batch(16).loader().load_state_dict(state)


STEPS = {
    "map": lambda d: d.rename(label="n").map(lambda n: n, "n").rename(n="label"),
    "take": lambda d: d.skip(15).take(900),
    "split": lambda d: d.split([0.8, 0.2])[0],
    "filter": lambda d: d.filter(lambda label: label % 3, columns=["label"]),
    "concat": lambda d: d.take(500).concat(d.skip(500)),
}


@pytest.mark.parametrize("step", STEPS)
def test_a_shuffle_finds_the_blocks_through_other_steps(root, server, step, monkeypatch):
    expected = labels(STEPS[step](df.Parquet(root / "parquet")).batch(99).loader(num_workers=0))
    monkeypatch.setattr(reader, "SPARE_UNORDERED", 10 * WINDOW)
    dataset = STEPS[step](df.Parquet(f"{server.url}/parquet/")).shuffle(window=WINDOW)
    loader = dataset.batch(16).loader(num_workers=0)
    server.sent = 0
    found = labels(loader)
    assert found != expected == sorted(found)
    assert server.sent <= 1.2 * size(root / "parquet")


@pytest.mark.parametrize("mode", ["w", "w:gz"])
def test_uneven_shards_give_every_rank_as_many_batches(tmp_path, mode):
    for n, numbers in enumerate([range(50), range(50, 57), range(57, 77)]):
        write_tar(tmp_path / f"{n}.tar", numbered(numbers), mode)
    dataset = df.TarShards(tmp_path).shuffle().batch(4)
    found = []
    for rank in range(4):
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", df.DataflowWarning)
            loader = dataset.loader(num_workers=2, executor="thread", rank=rank, world_size=4)
        with loader:
            batches = list(loader)
        assert len(batches) == len(loader) == 5
        found += labels(batches)
    assert sorted(found) == list(range(77))


def test_orders_that_read_too_much_are_warned_of(root, tmp_path, monkeypatch):
    dataset = df.Parquet(root / "parquet").shuffle()
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        dataset.loader(rank=0, world_size=8)
    with pytest.warns(df.DataflowWarning, match=r"3\.0 times.*shuffle\(lanes=9\)"):
        dataset.loader(rank=0, world_size=3)
    with pytest.warns(df.DataflowWarning, match="too few for 4 ranks"):
        few = df.Parquet(write_parquet(tmp_path / "d.parquet", range(20)))
        few.shuffle().loader(rank=0, world_size=4)
    with pytest.warns(df.DataflowWarning, match="lanes in which sample draws"):
        df.Parquet(root / "parquet").sample(balanced=True).loader(rank=0, world_size=3)
    with pytest.warns(df.DataflowWarning, match="copies to different ranks"):
        dataset.repeat_samples(3).loader(rank=0, world_size=2)
    monkeypatch.setattr(reader, "SPARE_UNORDERED", 0)
    with pytest.warns(df.DataflowWarning, match="again and again"):
        labels(few.shuffle().take(20).shuffle().batch(20).loader(num_workers=0))


def memory_files():
    links = (f"/proc/self/fd/{name}" for name in os.listdir("/proc/self/fd"))
    return {link for link in links if os.path.exists(link) and "memfd:" in os.readlink(link)}


def test_a_worker_killed_while_it_fetches_changes_nothing_and_leaves_nothing(root, server):
    gc.collect()
    before = memory_files()
    others = set(psutil.Process().children())
    dataset = df.TarShards(f"{server.url}/tgz/").shuffle(window=WINDOW).batch(16)
    local = df.TarShards(root / "tgz").shuffle(window=WINDOW).batch(16)
    expected = labels(local.loader(num_workers=0))
    loader = dataset.loader(num_workers=2)
    requests = itertools.count()

    def kill(path):
        if next(requests) == 20:
            for worker in set(psutil.Process().children()) - others:
                worker.kill()

    server.faults = kill
    with loader, pytest.warns(df.DataflowWarning, match="SIGKILL"):
        assert labels(loader) == expected
    shared = loader._prepared.program.reader.child.child._made.handle.name
    assert os.stat(shared).st_blocks * 512 < 20_000
    del loader
    gc.collect()
    assert memory_files() <= before


def load(number):
    return ({"n": number, "data": memoryview(bytes([n]) * 50_000)} for n in range(4))


@pytest.fixture(params=["private", "shared"])
def memory(request):
    if request.param == "private":
        return PrivateBlocks(np.full(50, 200_000))
    return SharedBlocks.create(50)


def test_memory_keeps_what_any_thread_holds_and_the_latest_of_the_rest(memory):
    holding, done = threading.Event(), threading.Event()

    def hold_the_first():
        memory.hold({0}, 0)
        memory.fill(0, load)
        holding.set()
        done.wait()

    thread = threading.Thread(target=hold_the_first)
    thread.start()
    holding.wait()
    for number in range(1, 50):
        memory.hold({number}, 450_000)
        memory.fill(number, load)
        assert memory.row(number, 3) == {"n": number, "data": b"\3" * 50_000}
    kept = [number for number in range(50) if memory.has(number)]
    done.set()
    thread.join()
    assert kept == [0, 47, 48, 49]
    if isinstance(memory, SharedBlocks):
        assert os.stat(memory.handle.name).st_blocks * 512 < 5 * 200_000


DIES_WHILE_LOADING = """
import os, sys
from dataflow.host.shared_memory import Handle
from dataflow.sources.blocks.shared import SharedBlocks

def load(number):
    yield {"data": b"x" * 999_999}
    os.kill(os.getpid(), 9)

memory = SharedBlocks.attach(Handle(sys.argv[1], *map(int, sys.argv[2:])))
memory.hold({1, 2}, 0)
memory.fill(1, load)
"""


def test_a_killed_process_keeps_no_lock_and_its_half_block_is_never_seen():
    memory = SharedBlocks.create(3)
    command = [sys.executable, "-c", DIES_WHILE_LOADING, *map(str, memory.handle)]
    assert subprocess.call(command) == -signal.SIGKILL
    assert not memory.has(1)
    memory.hold({1}, 0)
    memory.fill(1, load, wait=False)
    assert memory.row(1, 0) == {"n": 1, "data": bytes(50_000)}
    memory.hold(set(), 0)
    assert os.stat(memory.handle.name).st_blocks * 512 < 20_000
    assert SharedBlocks.attach(memory.handle._replace(inode=0)) is None
