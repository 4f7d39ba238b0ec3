"""The passes that a loader runs: those that the package exports, each at its `order`."""

from __future__ import annotations

import inspect

from dataflow import optim
from dataflow.optim.base import Pass


def passes(optimize: bool) -> list[Pass]:
    """The passes that rewrite ops. Those that decide what a pipeline means always run."""
    exported = [getattr(optim, name) for name in optim.__all__]
    kinds = [kind for kind in exported if not inspect.isabstract(kind) and kind.order is not None]
    kinds.sort(key=lambda kind: kind.order)
    chosen = (kind() if optimize else kind.unoptimised() for kind in kinds)
    return [each for each in chosen if each is not None]
