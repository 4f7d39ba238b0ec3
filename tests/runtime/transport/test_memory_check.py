import subprocess

import pytest

import dataflow as df
from dataflow.host import machine
from dataflow.host.memfd import bytes_taken
from dataflow.runtime.transport import memory_check
from dataflow.runtime.transport.slots import Slots
from tests.support.pipelines import epochs, script

pytestmark = pytest.mark.filterwarnings("error::dataflow.DataflowWarning")
MIB = 1 << 20


@pytest.fixture
def free(monkeypatch):
    """Sets the free memory. Tests that run beside this one are not taken for other ranks."""
    monkeypatch.setattr(memory_check, "bytes_taken", lambda label, *_: bytes_taken(label, "self"))
    monkeypatch.setenv("LOCAL_WORLD_SIZE", "3")
    return lambda size: monkeypatch.setattr(machine, "free_memory", lambda: size)


def test_ranks_that_start_together_count_each_other(free):
    free(10 * MIB)
    dataset = df.RandomData(12, {"x": ("uint8", (MIB,))}).batch(1)
    with pytest.raises(df.DataflowError, match=r"host's 3 ranks need 18 MiB.* 10 MiB are free"):
        epochs(dataset, num_workers=1, rank=0, world_size=6)
    free(19 * MIB)
    Slots(3, MIB, 6).prepare()


def test_what_other_ranks_have_taken_is_not_needed_again(free, tmp_path, monkeypatch):
    monkeypatch.setattr(memory_check, "bytes_taken", bytes_taken)
    text = """
        from dataflow.runtime.transport.slots import Slots
        ranks = Slots(3, 1 << 20), Slots(3, 1 << 20)
        leases = [slots.lease() for slots in ranks for _ in range(6)]
        print(flush=True)
        input()
    """
    pipe = subprocess.PIPE
    with subprocess.Popen(script(tmp_path, text), stdin=pipe, stdout=pipe) as others:
        others.stdout.readline()
        free(7 * MIB)
        Slots(3, MIB, 3).prepare()
        free(5 * MIB)
        with pytest.raises(df.DataflowError):
            Slots(3, MIB, 3).prepare()
        others.kill()


@pytest.mark.parametrize("launcher", [True, False], ids=["not sharded", "a guess"])
def test_ranks_that_may_not_be_there_give_a_warning(free, monkeypatch, launcher):
    free(10 * MIB)
    if not launcher:
        monkeypatch.delenv("LOCAL_WORLD_SIZE")
    with pytest.warns(df.DataflowWarning, match="If 3 ranks .* need 18 MiB"):
        assert Slots(3, MIB, 1 if launcher else 3).lease()


def test_growth_may_use_the_memory_of_the_slots_that_it_replaces(free, monkeypatch):
    monkeypatch.delenv("LOCAL_WORLD_SIZE")
    slots = Slots(3, MIB)
    leases = [slots.lease() for _ in range(6)]
    del leases
    slots.note_result(2 * MIB)
    free(8 * MIB)
    with pytest.raises(df.DataflowError, match="need 15 MiB"):
        slots.lease()
    free(10 * MIB)
    assert slots.lease().slot.size > 2 * MIB
