"""Batches that the driver makes of the rows that pass a filter on pixels."""

import contextlib
import itertools
import threading
import time
from types import SimpleNamespace

import numpy as np
import pytest

import dataflow as df
from dataflow.core.notices import notice
from dataflow.runtime.transport import copier
from tests.support.pipelines import epochs, finalizers_in_loop, numbers


def noticing(topic, value):
    notice(topic, f"something {topic} the batch")
    return value


def test_the_batch_and_the_steps_after_it_each_warn_once():
    rows = numbers(12).map_samples(dict).filter(lambda row: row["x"] % 2 == 0)
    batches = rows.batch(2, collate=lambda rows: noticing("in", rows[0]))
    with pytest.warns(df.DataflowWarning) as caught:
        epochs(batches.map(lambda x: noticing("after", x), "x"), num_workers=0)
    said = [str(warning.message).split("something ")[1].split()[0] for warning in caught]
    assert said == ["in", "after"]


def large_rows(count=1100):
    """Rows of 150 KB, whose tasks are worth a thread's copying. Two of three pass the filter."""

    def widen(x):
        return np.full((37, 1001), x, np.int32)

    rows = df.FromArrays(x=np.arange(count)).map(widen, "x").rename(x="image")
    return rows.filter(lambda x: x[0, 0] % 48 < 32, "image").rename(image="x").batch(50)


KEPT = [x for x in range(1100) if x % 48 < 32]


def values_of(batches):
    ends = [(batch["x"].min((1, 2)).tolist(), batch["x"].max((1, 2)).tolist()) for batch in batches]
    assert all(least == most for least, most in ends)
    return [x for least, _ in ends for x in least]


@pytest.fixture
def copying_threads(monkeypatch):
    """Makes the driver's threads slow to copy, and lists for each an event that tells its end."""
    threads, stream_all, driver = [], copier.stream_all, threading.get_ident()

    def slowly(pairs):
        done = threading.Event()
        if threading.get_ident() != driver:
            threads.append(done)
            time.sleep(0.01)
        stream_all(pairs)
        done.set()

    monkeypatch.setattr(copier, "stream_all", slowly)
    return threads


def test_a_batch_and_the_steps_after_it_wait_for_the_threads_that_copy(copying_threads):
    with large_rows().map(np.negative, "x").loader(num_workers=2) as loader:
        assert values_of(list(loader)) == [-x for x in KEPT]
    assert len(copying_threads) > 10 and all(done.is_set() for done in copying_threads)


def test_a_loop_runs_no_finalizer_in_which_ctrl_c_would_be_lost(copying_threads):
    with large_rows().loader(num_workers=1) as loader:
        assert finalizers_in_loop(loader) == [] and copying_threads


def test_ctrl_c_while_threads_copy_loses_no_row(copying_threads, monkeypatch):
    finish, calls = copier.Copier.finish, itertools.count()

    def interrupted(self):
        if next(calls) % 3 == 1:
            raise KeyboardInterrupt
        finish(self)

    monkeypatch.setattr(copier.Copier, "finish", interrupted)
    with large_rows().loader(num_workers=1) as loader:
        loop, batches = iter(loader), []
        while len(batches) < 3:
            with contextlib.suppress(KeyboardInterrupt):
                batches.append(next(loop))
        assert values_of(batches) == KEPT[:150] and copying_threads


@pytest.mark.parametrize("fault", ["start", "copy"])
def test_the_driver_copies_what_a_thread_could_not(monkeypatch, fault):
    stream_all, driver = copier.stream_all, threading.get_ident()

    def refuse(*arguments):
        raise RuntimeError("can't start new thread")

    def copy(pairs):
        (stream_all if threading.get_ident() == driver else refuse)(pairs)

    monkeypatch.setattr(copier, "stream_all", copy)
    if fault == "start":
        monkeypatch.setattr(copier, "_thread", SimpleNamespace(start_new_thread=refuse))
    with large_rows().loader(num_workers=1) as loader:
        assert values_of(loader) == KEPT
