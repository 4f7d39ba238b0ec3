"""Starts, asks, freezes and ends the process of one contender, with all that it starts."""

from __future__ import annotations

import contextlib
import hashlib
import json
import os
import select
import subprocess
import time
from pathlib import Path
from typing import Any

import psutil

from benchmarks.harness.environments import Unavailable

CHECKOUT = Path(__file__).resolve().parents[2]
PATIENCE_SECONDS = 1800
# An installed package has its bytecode, so compiling it must not count as start-up time.
VARIABLES = {"PYTHONDONTWRITEBYTECODE": ""}


def link_baseline(checkout: Path, cache: Path) -> Path:
    """A folder that holds the dataflow of `checkout`, and not its benchmarks."""
    root = cache / "baselines" / hashlib.sha256(bytes(checkout)).hexdigest()[:12]
    root.mkdir(parents=True, exist_ok=True)
    with contextlib.suppress(FileExistsError):
        (root / "dataflow").symlink_to(checkout / "dataflow")
    return root


class ContenderProcess:
    def __init__(self, interpreter: str, log: Path, root: Path = CHECKOUT) -> None:
        """`root` is the folder from which it imports dataflow."""
        self._log = log
        log.parent.mkdir(parents=True, exist_ok=True)
        with log.open("w") as output:
            try:
                self._process = psutil.Popen(
                    [interpreter, "-m", "benchmarks.harness.child"],
                    stdin=subprocess.PIPE,
                    stdout=subprocess.PIPE,
                    stderr=output,
                    text=True,
                    env={**os.environ, **VARIABLES, "PYTHONPATH": f"{root}{os.pathsep}{CHECKOUT}"},
                    cwd=root,
                )
            except OSError as error:
                raise Unavailable(f"{interpreter} cannot be run: {error.strerror}") from error

    def ask(self, method: str, *arguments: Any) -> Any:
        """Call a method of `child.Server`."""
        with contextlib.suppress(BrokenPipeError):
            print(json.dumps([method, *arguments], default=str), file=self._process.stdin)
            self._process.stdin.flush()
        deadline = time.monotonic() + PATIENCE_SECONDS
        # A dead contender's workers can hold the pipe open, so its end of file is not awaited.
        while self._process.poll() is None:
            if time.monotonic() > deadline:
                raise Unavailable(f"no answer in {PATIENCE_SECONDS} s (see {self._log})")
            ready = select.select([self._process.stdout], [], [], 1)[0]
            if ready and (line := self._process.stdout.readline()):
                return json.loads(line)
        lines = self._log.read_text(errors="replace").strip().splitlines()
        last = lines[-1][:200] if lines else f"it died with status {self._process.returncode}"
        raise Unavailable(f"{last} (see {self._log})")

    def _tree(self) -> list[psutil.Process]:
        try:
            return [self._process, *self._process.children(recursive=True)]
        except psutil.NoSuchProcess:
            return []

    def _each(self, action) -> list[Any]:
        results = []
        for process in self._tree():
            with contextlib.suppress(psutil.NoSuchProcess):
                results.append(action(process))
        return results

    def freeze(self) -> None:
        """Stop it in mid-flow, so that it neither uses the CPU nor fills its queues."""
        self._each(psutil.Process.suspend)

    def thaw(self) -> None:
        self._each(psutil.Process.resume)

    def cpu_seconds(self) -> tuple[float, float]:
        """The CPU time so far of the consuming process, and of it with all its workers."""
        times = self._each(lambda process: sum(process.cpu_times()[:2])) or [0.0]
        return times[0], sum(times)

    def end(self) -> None:
        tree = self._tree()
        self.thaw()
        with contextlib.suppress(subprocess.TimeoutExpired, ValueError, BrokenPipeError):
            self._process.communicate('["close"]\n', timeout=5)
        for process in tree:
            with contextlib.suppress(psutil.NoSuchProcess):
                process.kill()
        self._process.wait()
