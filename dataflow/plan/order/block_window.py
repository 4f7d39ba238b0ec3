"""Chooses a shuffle's window by how well it mixes the labels, which may be stored sorted."""

from __future__ import annotations

import math

import numpy as np

from dataflow.core.arrays import Array, Indices
from dataflow.plan.order.block_order import WINDOW, BlockOrder
from dataflow.plan.order.blocks import Blocks
from dataflow.plan.order.permutation import permute
from dataflow.plan.reader import Reader, Request
from dataflow.plan.source import SourceReader, gather

_WINDOWS = (WINDOW, 2 * WINDOW, 4 * WINDOW)
_WELL_MIXED = 0.9
_BATCH, _BATCHES = 256, 8


def fitting_window(child: Reader, blocks: Blocks, lanes: int) -> tuple[int, float]:
    """The smallest window that mixes well, or else the largest, and how well it mixes.

    That is the entropy of a batch's labels, as a share of what a perfect shuffle gives.
    """
    if blocks.sizes.sum() <= lanes * WINDOW or blocks.rows < _BATCH:
        return WINDOW, 1.0
    starts = np.arange(1, 2 * _BATCHES, 2) * (blocks.rows - _BATCH) // (2 * _BATCHES)
    positions = (starts[:, None] + np.arange(_BATCH)).ravel()
    if not (perfect := _entropy(child, permute(positions, blocks.rows, 0))):
        return WINDOW, 1.0
    for window in _WINDOWS:
        rows, _ = BlockOrder(blocks, 0, lanes, window).locate(positions)
        if (mixing := _entropy(child, rows) / perfect) >= _WELL_MIXED:
            break
    return window, mixing


def _entropy(child: Reader, rows: Indices) -> float:
    batches = gather(_labels, child, Request(rows, rows)).reshape(-1, _BATCH)
    counts = (n for batch in batches for n in np.unique(batch, return_counts=True)[1].tolist())
    return math.fsum(n * math.log(_BATCH / n) for n in counts)


def _labels(source: SourceReader) -> Array:
    labels = source.stored_labels()
    return np.broadcast_to(0, len(source)) if labels is None else labels
