"""A batch is the user's."""

import gc
import os
from itertools import islice
from pathlib import Path

import numpy as np
import pytest

import dataflow as df
from dataflow.host import forks, machine
from dataflow.host.memfd import bytes_taken
from dataflow.runtime.transport.memory_check import arena_label
from dataflow.runtime.transport.slots import Slots
from tests.support.pipelines import assert_same, epochs, numbers, run_script, workers

LARGE = df.RandomData(40, {"image": ("uint8", (100, 100, 3)), "label": ("int64", ())}).batch(2)


def in_shared_memory(array):
    while isinstance(array, np.ndarray):
        array = array.base
    return type(getattr(array, "obj", array)).__name__ == "mmap"


@pytest.mark.parametrize("memfd", [True, False])
def test_kept_batches_and_views_are_never_overwritten(monkeypatch, memfd):
    monkeypatch.setattr("dataflow.host.memfd.has_memfd", lambda: memfd)
    expected = epochs(LARGE, num_workers=0)
    with LARGE.loader(num_workers=2) as loader:
        views = [batch["image"][1, ::2] for batch in loader]
        kept = list(loader)
    assert_same(kept, expected)
    assert_same(views, [batch["image"][1, ::2] for batch in expected])


def test_an_ordinary_loop_gets_writable_batches_without_a_copy():
    with LARGE.loader(num_workers=2) as loader:
        labels = []
        for batch in loader:
            assert in_shared_memory(batch["image"])
            assert batch["image"].flags.writeable
            assert batch["image"].flags.c_contiguous
            labels.append(batch["label"])  # Keeping these must hold no slot.


def test_results_of_unknown_and_growing_size_come_to_travel_in_slots():
    dataset = numbers(60).map_samples(
        lambda row: {"a": np.full((200, 100 * (1 + row["x"] // 20)), row["x"]).T}
    )
    with dataset.loader(num_workers=1) as loader:
        for index, row in enumerate(loader):
            assert row["a"].shape == (100 * (1 + index // 20), 200)
            assert (row["a"] == index).all()
        assert in_shared_memory(row["a"])


def sized(sizes):
    sizes = np.array(sizes)
    return (
        numbers(len(sizes)).map_samples(lambda row: {"a": np.ones(sizes[row["x"]], "u1")}).batch(1)
    )


def taken():
    return bytes_taken(arena_label(), "self")


@pytest.mark.parametrize("place", [0, 20])
def test_one_large_batch_does_not_enlarge_the_slots_for_good(place):
    sizes = [100_000] * 70
    sizes[place] = 8 << 20
    before = taken()
    with sized(sizes).loader(num_workers=1) as loader:
        for batch, size in zip(islice(loader, 60), sizes, strict=False):
            assert batch["a"].sum() == size
        assert in_shared_memory(batch["a"])
        assert taken() - before < 1 << 20


def test_slots_follow_lasting_changes_of_size_up_and_down():
    sizes = [100_000] * 20 + [2 << 20] * 20 + [200_000] * 60
    before = taken()
    with sized(sizes).loader(num_workers=1) as loader:
        shared = [in_shared_memory(batch["a"]) for batch in loader]
        assert all(shared[5:20] + shared[26:])
        assert taken() - before < 2 << 20


def test_a_kept_batch_keeps_no_other_arena_of_a_closed_loader():
    before = taken()
    gc.disable()
    try:
        with sized([100_000] * 10 + [2 << 20] * 20).loader(num_workers=1) as loader:
            (kept,) = (batch["a"] for number, batch in enumerate(loader) if number == 6)
        assert in_shared_memory(kept) and kept.sum() == 100_000
        assert taken() - before < 1 << 20
    finally:
        gc.enable()


@pytest.mark.parametrize("seed", range(3))
def test_sizes_that_vary_seldom_replace_the_arena_or_miss_their_slot(seed):
    rng, slots = np.random.default_rng(seed), Slots(3, 0)
    sizes = rng.integers(40_000, 160_000, 3000) * np.where(np.arange(3000) % 200 < 2, 10, 1)
    arenas, misses = set(), 0
    for size in sizes.tolist():
        lease = slots.lease()
        arenas.add(lease and lease.slot.arena.inode)
        misses += lease is None or size > lease.slot.size
        slots.note_result(size)
    assert len(arenas) < 15 and misses < 60


def test_forks_keep_their_batches_and_take_no_second_arena(tmp_path):
    run_script(
        tmp_path,
        """
        import mmap, os, warnings
        import numpy as np
        import dataflow as df
        from dataflow.host.memfd import bytes_taken
        from dataflow.runtime.transport.memory_check import arena_label
        warnings.simplefilter("ignore", DeprecationWarning)
        size = 1 << 20
        rows = df.FromArrays(x=np.arange(1, 100))
        dataset = rows.map_samples(lambda row: {"x": np.full(size, row["x"], "u1")}).batch(1)
        wait, go = os.pipe()
        children, copied = [], 0
        loader = dataset.loader(num_workers=1)
        for step, batch in enumerate(loader, 1):
            assert (batch["x"] == step).all()
            copied += batch["x"].ctypes.data % mmap.PAGESIZE != 0
            # Six slots, a quarter too large, and those that children hold in an earlier arena.
            assert bytes_taken(arena_label(), "self") < 9.1 * 1.25 * size
            if step % 10 == 0:
                if (child := os.fork()) == 0:
                    os.close(go)
                    os.read(wait, 1)
                    loader.close()
                    os._exit(int((batch["x"] != step).any()))
                children.append(child)
        os.close(go)
        assert [os.waitpid(child, 0)[1] for child in children] == [0] * 9
        assert copied <= 3  # Until the size is known.
        """,
    )


def test_an_arena_that_is_replaced_gives_back_all_but_the_slots_in_use():
    before, slots = taken(), Slots(3, 1 << 20)
    leases = [slots.lease() for _ in range(6)]
    kept, inherited = leases[0].memory, leases[1]
    size, segment = inherited.slot.size, inherited.arena.segment
    kept[:] = 7
    assert inherited.hand_out()
    forks._note()
    del leases, inherited
    slots.note_result(2 << 20)
    slots.prepare()
    assert taken() - before == 2 * size
    assert (kept == 7).all()
    del kept
    slots.prepare()
    assert os.fstat(segment.descriptor).st_blocks * 512 == size


def test_a_shortage_of_memory_is_an_error_with_the_size_and_the_remedy(monkeypatch):
    monkeypatch.setattr(machine, "free_memory", lambda: 64 << 20)
    dataset = df.RandomData(512, {"image": ("float32", (3, 224, 224))}).batch(256)
    with pytest.raises(
        df.DataflowError, match=r"(?s)need [\d,]+ MiB.*64 MiB are free.*smaller batch"
    ):
        epochs(dataset, num_workers=1)


def test_5000_batches_can_be_kept_with_256_descriptors(tmp_path):
    run_script(
        tmp_path,
        """
        import resource
        import dataflow as df
        resource.setrlimit(resource.RLIMIT_NOFILE, (256, 256))
        dataset = df.RandomData(5000, {"image": ("uint8", (33_000,))}).batch(1)
        kept = list(dataset.loader(num_workers=2))
        assert len(kept) == 5000
        for index in 0, 1, 2, 3, 2500, 4999:
            assert (kept[index]["image"] == dataset[index]["image"]).all()
        """,
    )


def test_a_worker_holds_no_copy_of_a_long_list_of_files(tmp_path):
    (tmp_path / f"{0:060}.jpg").touch()

    def private_bytes(count):
        rows = "".join(f"{n:060}.jpg,{n % 10}\n" for n in range(count))
        (manifest := tmp_path / f"{count}.csv").write_text("path,label\n" + rows)
        dataset = df.Manifest(manifest).select("label").shuffle().batch(256)
        others = set(workers())
        with dataset.loader(num_workers=1) as loader:
            assert len(list(islice(loader, 4))) == 4
            (worker,) = set(workers()) - others
            status = Path(f"/proc/{worker.pid}/status").read_text()
        return int(status.split("RssAnon:")[1].split()[0]) << 10

    assert private_bytes(200_000) - private_bytes(2_000) < 5 << 20  # The paths take 13 MB.
