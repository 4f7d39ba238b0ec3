"""A batch is the user's, although its memory is used again."""

import os

import numpy as np
import pytest
import torch
from torch.utils import data

from dataflow.host.memfd import has_memfd
from dataflow.torch import DataLoader
from tests.support.pipelines import finalizers_in_loop, run_script

SIZE = 1 << 13


class Filled(data.Dataset):
    def __len__(self):
        return 60

    def __getitem__(self, index):
        return torch.full((SIZE,), float(index))


def file_of(tensor):
    """The name and the inode of the mapping that holds it."""
    with open("/proc/self/maps") as maps:
        for span, _, _, _, inode, *name in map(str.split, maps):
            start, end = (int(edge, 16) for edge in span.split("-"))
            if start <= tensor.data_ptr() < end:
                return " ".join(name), inode
    raise AssertionError


@pytest.mark.skipif(not has_memfd(), reason="slots need memfd")
@pytest.mark.parametrize("collate", [None, torch.stack])
def test_the_memory_of_dropped_batches_is_used_again(collate):
    files = {file_of(batch) for batch in DataLoader(Filled(), 2, num_workers=1, collate_fn=collate)}
    assert len(files) <= 5 and all(name.startswith("/memfd:dataflow") for name, _ in files)


def mapped_slots():
    """The inodes of this process's mappings that hold a batch of `Filled` of 2 to 7 rows."""
    with open("/proc/self/maps") as maps:
        lines = [line.split() for line in maps if "/memfd:dataflow" in line]
    sizes = {p[4]: int(p[0].split("-")[1], 16) - int(p[0].split("-")[0], 16) for p in lines}
    return {inode for inode, size in sizes.items() if 2 <= size // (4 * SIZE) <= 7}


@pytest.mark.skipif(not has_memfd(), reason="slots need memfd")
def test_the_driver_maps_slots_for_as_long_as_the_worker_has_them():
    before, sizes = mapped_slots(), [2] * 6 + [3] * 6 + [5] * 6 + [7] * 12
    batches = iter(DataLoader(Filled(), batch_sampler=[[0] * n for n in sizes], num_workers=1))
    for _ in sizes:
        batch = next(batches)  # Held as in any loop, or a slow worker would need just one slot.
    del batch
    assert 2 <= len(mapped_slots() - before) <= 5
    assert not list(batches) and not mapped_slots() - before


@pytest.mark.parametrize("keep", [lambda b: b, lambda b: b[:, :1], lambda b: b.numpy()])
def test_what_is_kept_is_never_overwritten(keep):
    kept = [keep(batch) for batch in DataLoader(Filled(), 2, num_workers=1)]
    assert [float(row[0]) for batch in kept for row in batch] == list(range(60))


def test_a_batch_that_a_forked_process_holds_is_not_overwritten():
    batches = iter(DataLoader(Filled(), 2, num_workers=1))
    batch, (wait, go) = next(batches).numpy(), os.pipe()
    if not (child := os.fork()):
        os.read(wait, 1)
        os._exit(int(batch[1, 0] != 1))
    del batch
    assert sum(1 for _ in batches) == 29
    os.write(go, b".")
    assert os.waitpid(child, 0)[1] == 0
    os.close(wait), os.close(go)


def test_a_slot_has_no_finalizer_in_which_ctrl_c_would_be_lost():
    """Small tensors, which travel in torch's way, do run one of torch's."""
    assert finalizers_in_loop(DataLoader(Filled(), 2, num_workers=1)) == []


def test_persistent_workers_end_quietly_at_exit(tmp_path):
    result = run_script(
        tmp_path,
        """
        import sys, torch
        from dataflow.torch import DataLoader
        loader = DataLoader([torch.ones(1 << 14)] * 4, 2, num_workers=1, persistent_workers=True)
        torch.kept = loader, dict(sys.modules)  # So that our globals are cleared before it goes.
        assert len(list(loader)) == 2
        """,
    )
    assert result.stderr == ""


def test_a_batch_is_an_ordinary_tensor():
    batch = next(iter(DataLoader(Filled(), 2, num_workers=1)))
    assert batch._base is None and batch.untyped_storage().nbytes() == batch.nbytes
    batch.add_(1).requires_grad_().sum().backward()
    assert batch[:, 0].tolist() == [1, 2] and batch.share_memory_().is_shared()


LARGE = torch.ones(SIZE)


@pytest.mark.parametrize(
    "samples",
    [
        [LARGE, LARGE.half() * 2],
        [LARGE, LARGE[:1]],
        [LARGE, 3],
        [LARGE.numpy(), LARGE.half().numpy()],
        [LARGE.numpy(), LARGE],
        [LARGE.numpy(), LARGE.numpy()[::-1]],
        [(LARGE, 1), (LARGE,)],
        [{"a": LARGE}, {"b": LARGE}],
        [{"a": LARGE, "b": 1}, {"b": 2, "a": LARGE * 2}],
        [LARGE.bfloat16(), LARGE.bfloat16() * 2],
        [np.zeros(SIZE * 4, bool), np.ones(SIZE * 4, bool)],
    ],
)
def test_samples_that_are_unalike_are_stacked_or_refused_as_in_torch(samples):
    def outcome(kind):
        batches = iter(kind(samples, 2, num_workers=1))
        try:
            return next(batches)
        except Exception as error:
            return type(error)
        finally:
            list(batches)  # Left to the garbage collector, torch's workers take seconds to end.

    got, wanted = outcome(DataLoader), outcome(data.DataLoader)
    if isinstance(wanted, type):
        assert got is wanted
    else:
        torch.testing.assert_close(got, wanted, rtol=0, atol=0)


def test_tensors_of_a_batch_that_share_memory_still_do():
    def twice(samples):
        return [batch := torch.stack(samples), batch[0]]

    whole, first = next(iter(DataLoader(Filled(), 2, num_workers=1, collate_fn=twice)))
    whole += 5
    assert first[0] == 5
