import weakref

import numpy as np
import pytest

import dataflow as df
from dataflow.runtime.transport.recycling import Recycler
from tests.support.pipelines import assert_same, epochs

BATCHES = df.RandomData(60, {"image": ("uint8", (512, 512, 3))}).batch(2)


@pytest.mark.parametrize("workers", [0, 2])
def test_a_batchs_memory_is_used_again_only_once_no_view_of_it_lives(workers):
    corners, places = [], set()
    with BATCHES.loader(num_workers=workers, executor="thread") as loader:
        for number, batch in enumerate(loader):
            places.add(batch["image"].ctypes.data)
            if number % 6 == 0:
                corners.append(np.asarray(memoryview(batch["image"][1:, :2, :2].T)))
    expected = [batch["image"][1:, :2, :2].T for batch in epochs(BATCHES, num_workers=0)[::6]]
    assert_same(corners, expected)
    assert len(places) < 20 and not any(place % 64 for place in places)


def test_at_most_four_unused_blocks_are_kept():
    recycler, blocks = Recycler(), []
    for size in 1 << 20, 3 << 20:  # The second size cannot use the first's blocks.
        arrays = [recycler.allocate((size,), np.dtype("u1")) for _ in range(6)]
        blocks += [weakref.ref(array.base.base.obj) for array in arrays]
        del arrays
    assert sum(block() is not None for block in blocks) == 4
