"""Ctrl-C, errors, forks and collection at awkward moments, and going on afterwards."""

import gc
import itertools
import signal
import sys
import time
import weakref

import numpy as np
import pytest

import dataflow as df
from dataflow import runtime
from dataflow.host import machine
from tests.support.pipelines import (
    EXECUTORS,
    assert_same,
    epochs,
    eventually,
    executor_id,
    finalizers_in_loop,
    flat,
    numbers,
    run_script,
    workers,
    xs,
)

pytestmark = pytest.mark.filterwarnings("ignore::dataflow.DataflowWarning")
LARGE = df.RandomData(16, {"image": ("uint8", (40_000,))}).shuffle().batch(2)


def interrupted(loop, call):
    """`next(loop)`, with Ctrl-C as the runtime enters its `call`th function."""
    calls = itertools.count()

    def trace(frame, event, argument):
        code = frame.f_code
        # Python drops what is raised while a generator is being collected.
        plain = not code.co_flags & 0x20
        if plain and code.co_filename.startswith(runtime.__path__[0]) and next(calls) == call:
            raise KeyboardInterrupt

    before = sys.gettrace()
    sys.settrace(trace)
    try:
        return next(loop, None)
    finally:
        sys.settrace(before)


@pytest.mark.parametrize("options", EXECUTORS[::2], ids=executor_id)
@pytest.mark.parametrize(
    "dataset",
    [
        numbers(5).shuffle().batch(2),
        numbers(8).filter(lambda row: row["x"] % 3).batch(2),
        df.FromIterable(lambda: ({"x": x} for x in range(5))).batch(2),
    ],
    ids=["sized", "filtered", "iterable"],
)
def test_ctrl_c_anywhere_in_next_loses_and_repeats_nothing(dataset, options):
    expected = xs(epochs(dataset, num_workers=0))
    with dataset.loader(**options) as loader:
        for call in itertools.count():
            loader.set_epoch(0)
            loop, batches, hits = iter(loader), [], 0
            for _ in expected:
                try:
                    batches.append(interrupted(loop, call))
                except KeyboardInterrupt:
                    hits += 1
                    batches.append(next(loop))
            assert xs([*batches, *loop]) == expected, call
            if not hits:
                break
    assert call > 10


@pytest.mark.parametrize("options", EXECUTORS, ids=executor_id)
def test_a_loop_runs_no_finalizer_in_which_ctrl_c_would_be_lost(options):
    rows = df.RandomData(40, {"image": ("uint8", (600_000,))})
    with rows.batch(2).loader(**options) as loader:
        assert finalizers_in_loop(loader) == []


def test_ctrl_c_frees_a_worker_that_is_stuck(tmp_path):
    stuck, others = tmp_path / "stuck", set(workers())

    def stick_once(row):
        if row["x"] == 1 and not stuck.exists():
            stuck.touch()
            time.sleep(600)
        return row

    with numbers(3).map_samples(stick_once).batch(1).loader(num_workers=1) as loader:
        loop = iter(loader)
        next(loop)
        assert eventually(stuck.exists)
        assert len(set(workers()) - others) == 1
        with pytest.raises(KeyboardInterrupt):
            interrupted(loop, 3)
        assert set(workers()) <= others
        assert flat(loop) == [1, 2]


def test_a_loop_that_fails_to_start_keeps_the_loaded_position(monkeypatch):
    with LARGE.loader(num_workers=1) as loader:
        loader.set_epoch(0, start_batch=6)
        with monkeypatch.context() as patch, pytest.raises(df.DataflowError, match="MiB"):
            patch.setattr(machine, "free_memory", lambda: 0)
            list(loader)
        assert_same(list(loader), epochs(LARGE, num_workers=0)[6:])


@pytest.mark.parametrize("options", EXECUTORS, ids=executor_id)
def test_an_iterables_failure_waits_for_the_batches_before_it(options):
    def rows(epoch):
        yield from ({"x": x} for x in range(8))
        if epoch:
            raise OSError("gone")

    received = []
    with df.FromIterable(rows).batch(1).loader(**options) as loader:
        assert flat(loader) == list(range(8))
        with pytest.raises(df.DataflowError, match="row 8 of epoch 1"):
            received.extend(loader)
    assert flat(received) == list(range(7))  # Telling the last batch takes one row more.


@pytest.mark.parametrize("options", EXECUTORS, ids=executor_id)
@pytest.mark.parametrize("on_error", ["raise", "skip"])
def test_a_loader_dropped_mid_epoch_goes_with_its_loop(options, on_error):
    others = set(workers())
    dataset = numbers(40).map_samples(lambda row: {"x": 1 // row["x"]}).batch(2)
    loader = dataset.loader(on_error=on_error, **options)
    alive, loop = weakref.ref(loader), iter(loader)
    gc.disable()
    try:
        try:
            next(loop)
        except df.SampleError:
            next(loop)
        del loader
        next(loop)
        assert bool(set(workers()) - others) == (options == {"num_workers": 2})
        del loop
        if options != {"num_workers": 2}:
            gc.collect()  # An error that was raised in this process has frames that refer to it.
        assert alive() is None
        assert set(workers()) <= others
    finally:
        gc.enable()


def test_a_skipped_samples_error_keeps_no_pixels():
    kept = []

    def fail(row):
        pixels = np.zeros(10)
        kept.append(weakref.ref(pixels))
        try:
            return {"x": 1 // row["x"]}
        except ZeroDivisionError as error:
            raise ValueError("chained") from error

    loader = numbers(2).map_samples(fail).loader(num_workers=0, on_error="skip")
    assert len(list(loader)) == len(loader.errors) == 1
    assert [pixels() for pixels in kept] == [None, None]


def test_workers_that_died_idle_are_not_blamed_on_the_next_task():
    others = set(workers())
    with numbers(12).batch(1).loader(num_workers=3) as loader:
        list(loader)
        assert eventually(lambda: len(set(workers()) - others) == 3)
        for worker in set(workers()) - others:
            worker.kill()
        assert flat([*loader, *loader]) == 2 * list(range(12))


class SlowToSend:
    def __reduce__(self):
        time.sleep(0.6)
        return int, ()


def test_the_timeout_is_for_one_step_and_not_for_the_batch():
    dataset = numbers(25).map_samples(lambda row: time.sleep(0.1) or row).batch(25)
    dataset = dataset.map_samples(lambda batch: {**batch, "slow": SlowToSend()})
    assert flat(epochs(dataset, num_workers=1, timeout=2.5)) == list(range(25))


def test_a_suspended_job_does_not_time_out(tmp_path):
    result = run_script(
        tmp_path,
        f"""
        import os, subprocess, time
        import dataflow as df
        def suspend(row):
            if row["x"] == 1 and not os.path.exists({str(tmp_path / "once")!r}):
                open({str(tmp_path / "once")!r}, "w").close()
                both = f"{{os.getppid()}} {{os.getpid()}}"
                pause = f"kill -{int(signal.SIGSTOP)} {{both}}; sleep 4; kill -CONT {{both}}"
                subprocess.run(pause, shell=True)
                time.sleep(0.5)
            return row
        rows = df.FromSequence([{{"x": x}} for x in range(2)]).map_samples(suspend)
        print([row["x"] for row in rows.loader(num_workers=1, timeout=3)])
        """,
    )
    assert result.stdout == "[0, 1]\n"


def test_a_forked_child_keeps_its_batch_and_can_finish_the_loop(tmp_path):
    run_script(
        tmp_path,
        """
        import os, warnings
        import dataflow as df
        warnings.simplefilter("ignore", DeprecationWarning)
        dataset = df.RandomData(30, {"x": ("uint8", (40_000,))}).batch(1)
        expected = [batch["x"].tobytes() for batch in dataset.loader(num_workers=0)]
        loop = iter(dataset.loader(num_workers=1))
        batch = next(loop)
        wait, go = os.pipe()
        if (child := os.fork()) == 0:
            os.read(wait, 1)
            os._exit([b["x"].tobytes() for b in (batch, *loop)] != expected)
        del batch
        rest = [batch["x"].tobytes() for batch in loop]
        os.write(go, b"!")
        assert (rest, os.waitpid(child, 0)[1]) == (expected[1:], 0)
        """,
    )
