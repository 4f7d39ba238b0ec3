"""A slow opening is shown and reported. Each source here waits until that has happened."""

import io
import sys
import threading
import warnings

import numpy as np
import pytest

import dataflow as df
from dataflow.core import progress


class Screen(io.StringIO):
    def __init__(self, terminal, awaited):
        super().__init__()
        self.terminal, self.awaited, self.seen = terminal, awaited, threading.Event()

    def isatty(self):
        if not self.terminal:
            self.seen.set()
        return self.terminal

    def write(self, text):
        if self.awaited in text:
            self.seen.set()
        return super().write(text)


@pytest.fixture(autouse=True)
def impatient(monkeypatch):
    monkeypatch.setattr(progress, "_SHOW_AFTER", 0)
    monkeypatch.setattr(progress, "_TICK", 0.005)


def source_that_opens_with(monkeypatch, wait):
    dataset = df.FromArrays(label=np.arange(3))
    kind = type(dataset.node.args)
    monkeypatch.setattr(kind, "open", lambda self, usual=kind.open: (wait(), usual(self))[1])
    return dataset


def test_any_source_shows_its_name_in_a_terminal(monkeypatch):
    monkeypatch.setattr(sys, "stderr", screen := Screen(True, "Opening FromArrays"))
    assert len(source_that_opens_with(monkeypatch, lambda: screen.seen.wait(60))) == 3
    assert screen.seen.is_set()
    assert "dataflow-opening" not in [thread.name for thread in threading.enumerate()]


@pytest.mark.parametrize("terminal", [True, False])
def test_counted_work_is_a_bar_in_a_terminal_and_nothing_elsewhere(monkeypatch, terminal):
    monkeypatch.setattr(sys, "stderr", screen := Screen(terminal, "2/4"))
    with progress.opening("Test"):
        for number in progress.tracked(range(4), "Listing", "files"):
            assert number != 2 or screen.seen.wait(60)
    assert "Listing" in screen.getvalue() if terminal else not screen.getvalue()


def test_other_threads_may_count(monkeypatch):
    monkeypatch.setattr(sys, "stderr", screen := Screen(True, "7/9"))
    with progress.progress("Reading", 9, "shards") as advance:
        threading.Thread(target=advance, args=(7,)).start()
        assert screen.seen.wait(60)


def test_a_stalled_opening_is_reported_once_with_its_source_and_stack(monkeypatch):
    monkeypatch.setattr(progress, "WARN_AFTER", 0.01)
    said, heard = [], threading.Event()

    def stalled_server():
        heard.wait(60)
        threading.Event().wait(0.05)

    with warnings.catch_warnings():
        warnings.simplefilter("always")
        warnings.showwarning = lambda message, *rest: (said.append(str(message)), heard.set())
        len(source_that_opens_with(monkeypatch, stalled_server))
    (message,) = [message for message in said if "stalled_server" in message]
    assert message.startswith("FromArrays(") and "is still opening" in message
