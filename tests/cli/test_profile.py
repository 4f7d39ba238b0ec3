import json
import time

import pytest

SLOW = "steps: [map: [Decode, tests.cli.test_profile.dawdle, Resize: [8, 8]], batch: 2]"


def dawdle(image):
    time.sleep(0.05)
    return image


def test_the_slow_op_is_named_and_traced(command, config, tmp_path):
    flags = ["--allow-import", "--num-workers", 2, "--executor", "thread", "--seconds", 0.3]
    result = command("profile", config(SLOW), *flags, "--trace", tmp_path / "t.json", "--json").json
    assert result["ops"][0]["name"] == "dawdle"
    assert result["ops"][0]["seconds"] >= 0.05 * result["samples"]
    assert sum(op["share"] for op in result["ops"]) == pytest.approx(1)
    events = json.loads((tmp_path / "t.json").read_text())["traceEvents"]
    tracks = {event["tid"]: event["args"]["name"] for event in events if event["ph"] == "M"}
    slices = [event for event in events if event["ph"] == "X"]
    assert {tracks[event["tid"]] for event in slices if event["name"] == "wait"} == {"consumer"}
    slow = [event for event in slices if event["name"] == "dawdle"]
    assert slow and all(e["dur"] >= 50_000 and "worker" in tracks[e["tid"]] for e in slow)
    assert min(event["ts"] for event in slices) == 0


def test_the_report(command, config):
    text = command(
        "profile", config(SLOW), "--allow-import", "--num-workers", 0, "--seconds", 0
    ).out
    assert "Bottleneck: dawdle" in text and "waits" in text and "Resize" in text


def test_a_model_step_is_no_wait(command, config):
    path = config("steps: [batch: 2]")
    result = command(
        "profile", path, "--num-workers", 0, "--seconds", 0, "--step-ms", 100, "--json"
    )
    assert result.json["seconds"] - result.json["wait_seconds"] >= 0.1


def test_a_pipeline_without_a_batch_ends(command, config):
    result = command("profile", config("steps: [batch: {n: 99, drop_last: true}]"))
    assert result.status == 2 and "nothing to measure" in result.err


def test_each_worker_makes_several_batches_however_short_the_time(command, config):
    flags = ["--num-workers", 2, "--executor", "thread", "--seconds", 0, "--json"]
    assert command("profile", config("steps: [batch: 2]"), *flags).json["samples"] == 16
