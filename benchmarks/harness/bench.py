"""What a suite is given: datasets, two ways to compare contenders, and the report."""

from __future__ import annotations

import contextlib
import json
import re
import sys
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from benchmarks.harness.contender import CORES, Contender
from benchmarks.harness.datasets import Datasets
from benchmarks.harness.environments import Environments, Unavailable
from benchmarks.harness.process import ContenderProcess
from benchmarks.harness.results import RATE, Figure, Row, Table

DRIVER_SHARE = "% of CPU time in the driver"


@dataclass
class Bench:
    data: Datasets
    environments: Environments
    cache: Path
    rounds: int
    seconds: float
    chart: Path
    results: list[Table | Figure] = field(default_factory=list)

    def race(
        self, title: str, contenders: Sequence[Contender], *, driver_share: bool = False
    ) -> Table:
        """Compare endless streams of batches. Ratios are to the first contender.

        Each is started once and is frozen between its turns. All must yield one dtype and shape.
        """
        rows = {contender.name: Row(contender.name) for contender in contenders}
        running: dict[str, ContenderProcess] = {}
        outputs: list[str] = []

        def turn(contender: Contender) -> dict[str, float]:
            process = running[contender.name]
            process.thaw()
            driver_before, all_before = process.cpu_seconds()
            figures = {RATE: self._rate(process, contender, rows[contender.name].settings)}
            if contender.freeze:
                process.freeze()
            if driver_share:
                driver, total = process.cpu_seconds()
                figures[DRIVER_SHARE] = 100 * (driver - driver_before) / (total - all_before)
            return figures

        with contextlib.ExitStack() as stack:
            for contender in contenders:
                with _noting_failure(row := rows[contender.name]):
                    row.settings = self._best_settings(contender)
                    process = stack.enter_context(self._process(contender))
                    options = {**contender.options, **row.settings}
                    outputs.append(process.ask("open", contender.target, options))
                    if outputs[-1] != outputs[0]:
                        raise Unavailable(f"it yields {outputs[-1]}, not {outputs[0]}")
                    running[contender.name] = process
                    if contender.freeze:
                        process.freeze()
            self._interleave(contenders, rows, turn, self.rounds)
        return self._report(Table(": ".join([title, *outputs[:1]]), list(rows.values())))

    def repeat(
        self, title: str, contenders: Sequence[Contender], *, rounds: int | None = None
    ) -> Table:
        """Compare functions that return figures, each call in a fresh process.

        `rounds` caps the number of rounds, for what is slow or does not vary.
        """

        def turn(contender: Contender) -> dict[str, float]:
            with self._process(contender) as process:
                return process.ask("call", contender.target, dict(contender.options))

        rows = {contender.name: Row(contender.name) for contender in contenders}
        self._interleave(contenders, rows, turn, min(rounds or self.rounds, self.rounds))
        return self._report(Table(title, list(rows.values())))

    def figure(self, name: str, value: float, **bound: float) -> None:
        """Report a value, with its target as `at_least=` or `at_most=`."""
        self._report(Figure(name, value, **bound))

    def _report(self, result):
        self.results.append(result)
        print(result, flush=True)
        return result

    @staticmethod
    def _interleave(contenders, rows, turn: Callable[[Contender], dict], rounds: int) -> None:
        for done in range(rounds):
            # Every other round runs backwards, so that a drifting machine favours nobody.
            for contender in contenders[:: -1 if done % 2 else 1]:
                row = rows[contender.name]
                if not row.failure:
                    with _noting_failure(row):
                        row.add(turn(contender))

    @contextlib.contextmanager
    def _process(self, contender: Contender) -> Iterator[ContenderProcess]:
        name = re.sub(r"\W+", "-", f"{len(self.results)} {contender.name}")
        interpreter = self.environments.interpreter(contender.environment)
        process = ContenderProcess(interpreter, self.cache / "logs" / f"{name}.log")
        try:
            yield process
        finally:
            process.end()

    def _rate(self, process: ContenderProcess, contender: Contender, settings: dict) -> float:
        options = {**contender.options, **settings}
        workers = options.get("workers", options.get("num_workers"))
        return process.ask("measure", self.seconds, workers if workers in range(1, 999) else 1)

    def _best_settings(self, contender: Contender) -> dict[str, Any]:
        """The fastest of the contender's candidates, which is remembered for later runs."""
        candidates = contender.candidates()
        if len(candidates) == 1:
            return candidates[0]
        interpreter = self.environments.interpreter(contender.environment)
        key = repr(
            (contender.target, contender.options, candidates, interpreter, CORES, self.seconds)
        )
        path = self.cache / "settings.json"
        known = json.loads(path.read_text()) if path.exists() else {}
        if key not in known:
            rates = []
            with self._process(contender) as process:
                for settings in candidates:
                    process.ask("open", contender.target, {**contender.options, **settings})
                    rates.append(self._rate(process, contender, settings))
                    print(f"sweep: {contender.name} {settings} {rates[-1]:.0f}", file=sys.stderr)
            known[key] = candidates[rates.index(max(rates))]
            path.write_text(json.dumps(known, indent=1))
        return known[key]


@contextlib.contextmanager
def _noting_failure(row: Row) -> Iterator[None]:
    try:
        yield
    except Unavailable as error:
        row.failure = str(error)
