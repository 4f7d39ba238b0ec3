"""The benchmark harness is fair, and reports what it could not measure. Nothing here is timed."""

import itertools
import json
import math
import os
import time
from pathlib import Path
from xml.etree import ElementTree

import psutil
import pytest
from PIL import Image

from benchmarks.__main__ import find_suites
from benchmarks.harness import child
from benchmarks.harness.bench import Bench
from benchmarks.harness.chart import draw_bars
from benchmarks.harness.contender import Contender
from benchmarks.harness.datasets import Datasets, find_jpegs
from benchmarks.harness.environments import Environments


class Batch(list):
    dtype = "uint8"
    shape = property(lambda self: (len(self),))


def steady(size=4, **settings):
    yield from itertools.repeat(Batch(range(size)))


def broken():
    yield from itertools.repeat(Batch(range(4)), 3)
    raise ValueError("out of luck")


def announcing(path):
    Path(path).write_text(str(os.getpid()))
    yield from steady()


def watching(path):
    other = psutil.Process(int(Path(path).read_text()))
    yield Batch(range(4))
    deadline = time.monotonic() + 10  # A signal takes effect when its target is next scheduled.
    while other.status() != psutil.STATUS_STOPPED:
        assert time.monotonic() < deadline
    yield from steady()


def named_speed():
    import dataflow

    return {"speed": getattr(dataflow, "SPEED", 6)}


@pytest.fixture
def bench(tmp_path):
    environments = Environments(tmp_path, {"dali": str(tmp_path / "absent")})
    return Bench(None, environments, tmp_path, rounds=1, seconds=0.01, chart=tmp_path / "c.svg")


@pytest.mark.parametrize("prefetched", [0, 1, 50])
@pytest.mark.parametrize("workers", [1, 2, 3])
def test_neither_prefetched_batches_nor_bursts_move_the_rate(monkeypatch, prefetched, workers):
    now = 0.0

    def stream():
        """Each worker takes 0.25 s for a batch of 10, and all finish together."""
        nonlocal now
        yield from itertools.repeat(range(10), prefetched)
        while True:
            now += 0.25
            yield from itertools.repeat(range(10), workers)

    monkeypatch.setattr(child, "perf_counter", lambda: now)
    assert child.window(stream(), seconds=1.1, period=workers) == pytest.approx(40 * workers)


def test_a_waiting_contender_is_stopped_and_none_outlives_the_race(bench, tmp_path):
    options = {"path": tmp_path / "pid"}
    table = bench.race("", [Contender("a", announcing, options), Contender("b", watching, options)])
    assert [row.failure for row in table.rows] == [None, None]
    assert not psutil.pid_exists(int(options["path"].read_text()))


def test_failures_are_reported_in_place(bench, capsys):
    contenders = [
        Contender("good", steady),
        Contender("raises", broken),
        Contender("other shape", steady, {"size": 5}),
        Contender("absent", steady, environment="dali"),
    ]
    table = bench.race("title", contenders)
    bench.figure("ratio", table.median("good") / table.fastest("good", "absent"), at_least=1)
    good, raises, other_shape, absent, ratio = capsys.readouterr().out.splitlines()[2:]
    assert "1.00x" in good
    assert "NOT RUN: ValueError: out of luck" in raises
    assert "NOT RUN: it yields uint8 (5,), not uint8 (4,)" in other_shape
    assert "cannot be run" in absent
    assert ratio.endswith("not measured")


def test_a_baseline_runs_our_contenders_on_another_checkout(bench, tmp_path, capsys):
    (tmp_path / "other/dataflow").mkdir(parents=True)
    (tmp_path / "other/dataflow/__init__.py").write_text("SPEED = 4")
    bench.baseline = tmp_path / "other"
    peer = Contender("peer", named_speed, environment="dali")
    table = bench.repeat("", [peer, Contender("ours", named_speed)])
    assert [row.name for row in table.rows] == ["peer", "ours", "ours [baseline]"]
    assert [row.samples for row in table.rows[1:]] == [{"speed": [6]}, {"speed": [4]}]
    assert "ours / baseline, speed: 1.5 (1.5 to 1.5 by round)" in capsys.readouterr().out


def test_without_peers_ours_run_in_this_interpreter_and_nothing_fails(bench):
    bench.peers = False
    contenders = [
        Contender("peer", steady, environment="dali"),
        Contender("ours", steady, environment="dali", beside_peer=True),
    ]
    table = bench.race("", contenders)
    assert [(row.name, row.failure) for row in table.rows] == [("ours", None)]
    assert math.isnan(table.fastest("ours", "peer"))


def test_the_best_settings_are_remembered(bench, monkeypatch, tmp_path):
    tried = []

    def rate(process, contender, settings):
        tried.append(settings["workers"])
        return {1: 10, 2: 30, 3: 20}[settings["workers"]]

    monkeypatch.setattr(bench, "_rate", rate)
    for _ in range(2):
        bench.race("", [Contender("peer", steady, sweep={"workers": [1, 2, 3]})])
    assert tried == [1, 2, 3, 2, 2]
    assert list(json.loads((tmp_path / "settings.json").read_text()).values()) == [{"workers": 2}]


def test_distinct_files_differ_in_bytes_but_not_in_pixels(tmp_path):
    Image.radial_gradient("L").save(tmp_path / "a.JPG")
    data = Datasets(find_jpegs(tmp_path, 10), tmp_path / "cache", entries=6)
    linked, distinct = (find_jpegs(folder, 10) for folder in (data.linked(), data.distinct()))
    assert len(linked) == len({path.read_bytes() for path in distinct}) == 6
    assert len({Image.open(path).tobytes() for path in linked + distinct}) == 1


def test_the_chart_keeps_text_as_text_and_bars_to_scale(tmp_path):
    groups = {"<first>": {"a & b": 100, "dataflow": 300, "absent": math.nan}}
    draw_bars(tmp_path / "chart.svg", "title", groups, baseline=100)
    chart = ElementTree.parse(tmp_path / "chart.svg")
    assert {"<first>", "a & b", "not run"} < {text.text for text in chart.iterfind("{*}text")}
    peer, ours = (float(bar.get("width")) for bar in chart.findall("{*}rect")[1:])
    assert ours / peer == pytest.approx(3, abs=0.01)


def test_every_suite_has_a_summary_and_can_be_run():
    suites = find_suites()
    assert "train" in suites
    assert all(suite.__doc__ and callable(suite.run) for suite in suites.values())
