"""A batch is the user's."""

from itertools import islice
from pathlib import Path

import numpy as np
import pytest

import dataflow as df
from dataflow.host import machine, shared_memory
from tests.support.pipelines import assert_same, epochs, numbers, run_script, workers

LARGE = df.RandomData(40, {"image": ("uint8", (100, 100, 3)), "label": ("int64", ())}).batch(2)


def in_shared_memory(array):
    while isinstance(array, np.ndarray):
        array = array.base
    return type(getattr(array, "obj", array)).__name__ == "mmap"


@pytest.mark.parametrize("memfd", [True, False])
def test_kept_batches_and_views_are_never_overwritten(monkeypatch, memfd):
    monkeypatch.setattr(shared_memory, "has_memfd", lambda: memfd)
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
