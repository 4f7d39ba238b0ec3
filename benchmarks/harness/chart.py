"""Draws groups of horizontal bars as SVG."""

from __future__ import annotations

import math
from html import escape
from pathlib import Path

from benchmarks.harness.results import number

WIDTH, LABELS, VALUES, LINE = 760, 250, 110, 26
OURS, PEER, INK = "#0969da", "#afb8c1", "#1f2328"


def draw_bars(path: Path, title: str, groups: dict[str, dict[str, float]], baseline: float) -> None:
    """One bar a rate, on one scale, each marked with its multiple of `baseline`."""
    rates = [rate for group in groups.values() for rate in group.values() if not math.isnan(rate)]
    scale = (WIDTH - LABELS - VALUES - 16) / max(rates, default=1)
    y = LINE
    shapes = [_text(16, y, title, 'font-size="15" font-weight="bold"')]
    for heading, group in groups.items():
        y += LINE + 8
        shapes.append(_text(16, y, heading, 'font-weight="bold"'))
        for name, rate in group.items():
            y += LINE
            shapes.append(_text(LABELS - 8, y, name, 'text-anchor="end"'))
            if math.isnan(rate):
                shapes.append(_text(LABELS, y, "not run"))
                continue
            colour = OURS if name.startswith("dataflow") else PEER
            shapes.append(
                f'<rect x="{LABELS}" y="{y - 14}" width="{rate * scale:.1f}" height="19" '
                f'fill="{colour}"/>'
            )
            multiple = "" if math.isnan(baseline) else f" ({rate / baseline:.1f}\u00d7)"
            shapes.append(_text(LABELS + rate * scale + 6, y, number(rate) + multiple))
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{y + 20}" '
        f'viewBox="0 0 {WIDTH} {y + 20}" font-family="sans-serif" font-size="13" fill="{INK}">\n'
        '<rect width="100%" height="100%" rx="6" fill="#fff"/>\n'
        + "\n".join(shapes)
        + "\n</svg>\n",
        encoding="utf-8",
    )


def _text(x: float, y: float, text: str, attributes: str = "") -> str:
    return f'<text x="{x:.0f}" y="{y}" {attributes}>{escape(text)}</text>'
