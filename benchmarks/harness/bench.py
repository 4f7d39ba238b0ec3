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
from benchmarks.harness.environments import OWN, Environments, Unavailable
from benchmarks.harness.process import CHECKOUT, ContenderProcess, link_baseline
from benchmarks.harness.results import RATE, Figure, Row, Table, ratios

DRIVER_SHARE = "% of CPU time in the driver"


@dataclass
class Bench:
    data: Datasets
    environments: Environments
    cache: Path
    rounds: int
    seconds: float
    chart: Path
    baseline: Path | None = None  # Another checkout, on which each of our contenders runs too.
    peers: bool = True
    results: list[Table | Figure] = field(default_factory=list)

    def race(
        self, title: str, entered: Sequence[Contender], *, driver_share: bool = False
    ) -> Table:
        """Compare endless streams of batches. Ratios are to the first contender.

        Each is started once and is frozen between its turns. All must yield one dtype and shape.
        """
        contenders = self._line_up(entered)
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
        return self._report_table(": ".join([title, *outputs[:1]]), entered, rows)

    def repeat(
        self, title: str, entered: Sequence[Contender], *, rounds: int | None = None
    ) -> Table:
        """Compare functions that return figures, each call in a fresh process.

        `rounds` caps the number of rounds, for what is slow or does not vary.
        """

        def turn(contender: Contender) -> dict[str, float]:
            with self._process(contender) as process:
                return process.ask("call", contender.target, dict(contender.options))

        contenders = self._line_up(entered)
        rows = {contender.name: Row(contender.name) for contender in contenders}
        self._interleave(contenders, rows, turn, min(rounds or self.rounds, self.rounds))
        return self._report_table(title, entered, rows)

    def figure(self, name: str, value: float, **bound: float) -> None:
        """Report a value, with its target as `at_least=` or `at_most=`."""
        self._report(Figure(name, value, **bound))

    def _line_up(self, entered: Sequence[Contender]) -> list[Contender]:
        """Those that run. Each baseline follows its contender, so both meet the same machine."""
        contenders = []
        for contender in entered:
            if contender.is_ours or self.peers:
                contenders.append(contender)
            if contender.is_ours and self.baseline:
                contenders.append(contender.on_baseline())
        return contenders

    def _report_table(
        self, title: str, entered: Sequence[Contender], rows: dict[str, Row]
    ) -> Table:
        left_out = [contender.name for contender in entered if contender.name not in rows]
        table = self._report(Table(title, list(rows.values()), left_out))
        for contender in entered:
            if baseline := rows.get(contender.on_baseline().name):
                for figure in ratios(rows[contender.name], baseline):
                    self._report(figure)
        return table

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
        root = link_baseline(self.baseline, self.cache) if contender.baseline else CHECKOUT
        log = self.cache / "logs" / f"{name}.log"
        process = ContenderProcess(self._interpreter(contender), log, root)
        try:
            yield process
        finally:
            process.end()

    def _interpreter(self, contender: Contender) -> str:
        return self.environments.interpreter(contender.environment if self.peers else OWN)

    def _rate(self, process: ContenderProcess, contender: Contender, settings: dict) -> float:
        options = {**contender.options, **settings}
        workers = options.get("workers", options.get("num_workers"))
        return process.ask("measure", self.seconds, workers if workers in range(1, 999) else 1)

    def _best_settings(self, contender: Contender) -> dict[str, Any]:
        """The fastest of the contender's candidates, which is remembered for later runs."""
        candidates = contender.candidates()
        if len(candidates) == 1:
            return candidates[0]
        interpreter = self._interpreter(contender)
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
