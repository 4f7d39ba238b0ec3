"""Deals rows to the parts of `split` and the folds of `kfold`."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from itertools import product

import numpy as np

from dataflow.core.arrays import Array, Indices
from dataflow.plan.order.permutation import permute
from dataflow.plan.order.shares import apportion
from dataflow.plan.selection.scan import index_chunks


def deal_rows(length: int, fractions: Sequence[float], key: int, strata: Array | None) -> Array:
    """Each row's part. The parts have exactly their shares, and so nearly has each stratum."""
    rows = np.empty(length, np.min_scalar_type(length))
    for places in index_chunks(length):
        rows[places] = permute(places, length, key)
    if strata is not None:
        rows = rows[np.argsort(strata[rows], kind="stable")]
    parts = np.empty(length, np.min_scalar_type(len(fractions)))
    for number, count in enumerate(apportion(length, fractions)):
        # Rows at even steps along the strata give each stratum its share.
        taken = slice(count) if strata is None else _even_steps(count, len(rows))
        parts[rows[taken]] = number
        rows = np.delete(rows, taken)
    return parts


def _even_steps(count: int, length: int) -> Indices:
    return np.arange(1, 2 * count, 2) * length // max(1, 2 * count)


def deal_groups(groups: Array, fractions: Sequence[float], key: int, strata: Array | None) -> Array:
    """Each row's part, where the rows of a group stay together. `groups` are numbered from 0.

    Each group in turn goes to the part that is furthest below its share, of all rows and of the
    group's strata. They come in random order, but stratum by stratum, and with the large ones
    first so that the small ones even out.
    """
    sizes = np.bincount(groups)
    order = permute(np.arange(len(sizes)), len(sizes), key)
    # Only powers of four count, since sorting by exact sizes would leave the seed nothing to do.
    order = order[np.argsort(-(np.frexp(sizes[order] / np.median(sizes))[1] // 2), kind="stable")]
    if strata is not None:
        order = order[np.argsort(_rarest_strata(groups, strata)[order], kind="stable")]
    wanted = [part for part, fraction in enumerate(fractions) if fraction]
    counts, total = [0] * len(fractions), 0
    contents = {} if strata is None else _strata_in_groups(groups, strata)
    seen: Counter[int] = Counter()
    held: list[Counter[int]] = [Counter() for _ in fractions]
    parts = np.empty(len(sizes), np.min_scalar_type(len(fractions)))
    for done, (group, size) in enumerate(zip(order.tolist(), sizes[order].tolist(), strict=True)):
        total += size
        empty = [part for part in wanted if not counts[part]]
        choices = empty if len(empty) >= len(sizes) - done else wanted
        mixed = contents.get(group, ())
        for stratum, count in mixed:
            seen[stratum] += count
        need = {n: size * (fractions[n] * total - counts[n]) for n in choices}
        for n, (stratum, count) in product(choices, mixed):
            need[n] += count * (fractions[n] * seen[stratum] - held[n][stratum])
        parts[group] = part = max(need, key=need.__getitem__)
        counts[part] += size
        for stratum, count in mixed:
            held[part][stratum] += count
    return parts[groups]


def _strata_in_groups(groups: Array, strata: Array) -> dict[int, list[tuple[int, int]]]:
    """Each group's strata and their rows. Empty if no group has two: the order is then enough."""
    width = int(strata.max()) + 1
    pairs, counts = np.unique(groups.astype(np.int64) * width + strata, return_counts=True)
    contents: dict[int, list[tuple[int, int]]] = {}
    if len(pairs) > groups.max() + 1:
        for pair, count in zip(pairs.tolist(), counts.tolist(), strict=True):
            contents.setdefault(pair // width, []).append((pair % width, count))
    return contents


def _rarest_strata(groups: Array, strata: Array) -> Array:
    """For each group, the rank by frequency of the rarest stratum among its rows."""
    ranks = np.argsort(np.argsort(np.bincount(strata), kind="stable"))
    rarest = np.full(groups.max() + 1, len(ranks))
    np.minimum.at(rarest, groups, ranks[strata])
    return rarest


def connect(length: int, links: Sequence[tuple[Indices, Array]]) -> Indices:
    """Numbers the rows from 0, so that rows which are linked, directly or not, are equal.

    Each of `links` has some rows and a key for each. Rows with one key in it are linked.
    """
    leader = np.arange(length)
    while True:
        before = leader.copy()
        for rows, keys in links:
            lowest = np.full(keys.max(initial=0) + 1, length)
            np.minimum.at(lowest, keys, leader[rows])
            np.minimum.at(leader, leader[rows], lowest[keys])
            while ((higher := leader[leader]) != leader).any():
                leader = higher
        if (before == leader).all():
            return np.unique(leader, return_inverse=True)[1].astype(np.int64, copy=False)
