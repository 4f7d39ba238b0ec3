"""Measurements, and how they are printed."""

from __future__ import annotations

import math
import statistics
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

RATE = "images/s"


@dataclass
class Row:
    """One contender's figures: for each measure, a value a round."""

    name: str
    settings: dict[str, Any] = field(default_factory=dict)
    samples: dict[str, list[float]] = field(default_factory=dict)
    failure: str | None = None

    def add(self, figures: dict[str, float]) -> None:
        for measure, value in figures.items():
            self.samples.setdefault(measure, []).append(value)

    def median(self, measure: str = RATE) -> float:
        """NaN for a contender that failed, and so for every ratio that needs it."""
        return math.nan if self.failure else statistics.median(self.samples[measure])


@dataclass
class Table:
    title: str
    rows: list[Row]
    left_out: list[str] = field(default_factory=list)  # The names that --no-peers dropped.

    def median(self, name: str, measure: str = RATE) -> float:
        if name in self.left_out:
            return math.nan
        return next(row for row in self.rows if row.name == name).median(measure)

    def fastest(self, *names: str) -> float:
        """The best rate among `names`; NaN if one failed, since it might have been the best."""
        rates = [self.median(name) for name in names]
        return math.nan if any(map(math.isnan, rates)) else max(rates)

    def __str__(self) -> str:
        """Each measure's median and range, and each rate as a multiple of the first row's."""
        width = max(len(row.name) for row in self.rows)
        lines = [f"\n{self.title}"]
        for row in self.rows:
            cells = [f"NOT RUN: {row.failure}"] if row.failure else self._cells(row)
            lines.append(f"  {row.name:{width}}  {'  '.join(cells)}")
        return "\n".join(lines)

    def _cells(self, row: Row) -> list[str]:
        cells = []
        for measure, values in row.samples.items():
            spread = f"({number(min(values))} to {number(max(values))})"
            cells.append(f"{number(row.median(measure)):>7} {measure} {spread:18}")
            if measure == RATE and not self.rows[0].failure:
                cells.append(f"{row.median() / self.rows[0].median():5.2f}x")
        return cells + [f"{key}={value}" for key, value in row.settings.items()]


@dataclass
class Figure:
    """A derived value, with the bound that it should keep, if it has one."""

    name: str
    value: float
    at_least: float | None = None
    at_most: float | None = None
    by_round: list[float] = field(default_factory=list)  # Its range shows the noise.

    def __str__(self) -> str:
        if math.isnan(self.value):
            return f"  > {self.name}: not measured"
        text = f"  > {self.name}: {number(self.value)}"
        if self.by_round:
            text += f" ({number(min(self.by_round))} to {number(max(self.by_round))} by round)"
        if self.at_least is not None:
            return f"{text} ({_verdict(self.value >= self.at_least)} at least {self.at_least:g})"
        if self.at_most is not None:
            return f"{text} ({_verdict(self.value <= self.at_most)} at most {self.at_most:g})"
        return text


def ratios(row: Row, baseline: Row) -> Iterator[Figure]:
    """For each measure, the ratio of the two medians, and that of each round's two turns."""
    if row.failure or baseline.failure:
        return
    for measure, values in row.samples.items():
        if all(old := baseline.samples[measure]):
            by_round = [ours / theirs for ours, theirs in zip(values, old, strict=True)]
            ratio = row.median(measure) / baseline.median(measure)
            yield Figure(f"{row.name} / baseline, {measure}", ratio, by_round=by_round)


def _verdict(met: bool) -> str:
    return "meets" if met else "MISSES"


def number(value: float) -> str:
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"
