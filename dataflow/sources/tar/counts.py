"""How many samples each shard has, as the user or the files beside the shards say."""

from __future__ import annotations

import json
import os
import re
from collections.abc import Sequence
from typing import Any

from dataflow.core import checks
from dataflow.core.progress import tracked
from dataflow.errors import ArgumentTypeError, PlanError, printable, warn
from dataflow.ops.arguments import several
from dataflow.sources.common.json_errors import not_json
from dataflow.storage import locations
from dataflow.storage.files import Storage, concurrently, opening
from dataflow.storage.locations import shown
from dataflow.storage.text_encoding import decode_text

Counts = int | tuple[int, ...] | str

SIZES, STATS = "sizes.json", "_stats.json"
MOST_SAMPLES = 10_000_000  # In one shard, which is held in memory whole.
_AT_ONCE = 64
_FORMS = 'give a file such as {"00000.tar": 10000}, or the counts as a list'


def checked(what: str, value: Any) -> Counts:
    if isinstance(value, str | os.PathLike):
        return value if value in (SIZES, STATS) else locations.checked(what, value)
    value = value.tolist() if hasattr(value, "tolist") else value
    if isinstance(value, Sequence) and not isinstance(value, bytes):
        return several(lambda w, n: checks.whole_number(w, n, 0, MOST_SAMPLES))(what, list(value))
    if isinstance(value, int | float):
        return checks.whole_number(f"{what}, the samples in each shard,", value, 1, MOST_SAMPLES)
    raise ArgumentTypeError(
        f"{what} must be a number, a list of numbers or a file's name, not {type(value).__name__}"
    )


def read_counts(storage: Storage, counts: Counts, shards: list[str]) -> list[int]:
    if isinstance(counts, int):
        return [counts] * len(shards)
    if isinstance(counts, tuple):
        if len(counts) != len(shards):
            raise PlanError(
                f"counts has {len(counts):,} numbers, but there are {len(shards):,} shards, from "
                f"{shown(shards[0])} to {shown(shards[-1])}",
                "give one for each shard, in that order",
            )
        return list(counts)
    if locations.name(counts).endswith(STATS):
        return _from_stats(storage, counts, shards)
    files = [_beside(shard, SIZES) if counts == SIZES else counts for shard in shards]
    tables = {file: _sizes(storage, file) for file in dict.fromkeys(files)}
    _check_distinct(shards, files)
    return [_look_up(tables[file], file, shard) for shard, file in zip(shards, files, strict=True)]


def _beside(shard: str, name: str) -> str:
    return locations.join(locations.parent(shard), name)


def _check_distinct(shards: list[str], files: list[str]) -> None:
    """Sets in different folders number their shards alike, so a name alone can mean two."""
    seen: dict[tuple[str, str], str] = {}
    for shard, file in zip(shards, files, strict=True):
        if (other := seen.setdefault((file, locations.name(shard)), shard)) != shard:
            raise PlanError(
                f"{shown(other)} and {shown(shard)} have one name, so {shown(file)} cannot count "
                "both",
                f"pass counts={SIZES!r} or {STATS!r}, for the files that lie beside each shard",
            )


def _sizes(storage: Storage, file: str) -> dict[str, Any]:
    """open_clip's sizes.json has each shard's count under the name of its file."""
    with opening("the counts file", file):
        return _parse(storage.read(file), file)


def _look_up(table: dict[str, Any], file: str, shard: str) -> int:
    if (name := locations.name(shard)) not in table:
        example = f", only names such as {printable(next(iter(table)))[:80]!r}" if table else ""
        raise PlanError(
            f"{shown(file)} has no count for {printable(name)!r}{example}",
            "add it, or leave that shard out of the pattern",
        )
    return _count(table[name], file, name)


def _from_stats(storage: Storage, given: str, shards: list[str]) -> list[int]:
    """img2dataset writes 00000_stats.json once it has finished 00000.tar."""
    names = [re.sub(r"(\.tar)?\.\w+$", "", locations.name(shard)) + STATS for shard in shards]
    if given == STATS:
        files = list(map(_beside, shards, names))
    else:
        found = {locations.name(file): file for file in storage.find(given, (STATS,))}
        files = [found.get(name) or _beside(given, name) for name in names]
        _check_distinct(shards, files)

    def read(file: str) -> int | None:
        with opening("the counts file", file):
            try:
                data = storage.read(file)
            except FileNotFoundError:
                return None
        if "successes" not in (stats := _parse(data, file)):  # "count" includes failed downloads.
            raise PlanError(f"{shown(file)} has no 'successes', as img2dataset's has", _FORMS)
        return _count(stats["successes"], file, "successes")

    threads = _AT_ONCE if locations.is_url(files[0]) else 1
    counts = list(tracked(concurrently(read, files, threads), "Counting", "shard", len(files)))
    missing = [file for file, count in zip(files, counts, strict=True) if count is None]
    if len(missing) == len(files):
        raise PlanError(f"the counts file {shown(files[0])} does not exist", "check the path")
    if missing:
        warn(
            f"{len(missing):,} of {len(files):,} shards are left out as unfinished, since files "
            f"such as {shown(missing[0])} do not exist."
        )
    return [count or 0 for count in counts]


def _parse(data: bytes, file: str) -> dict[str, Any]:
    def without_conflicts(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        table = dict(pairs)
        for name, value in pairs:
            if isinstance(value, int) and table[name] != value:
                raise PlanError(f"{shown(file)} has two counts for {name!r}", "remove one")
        return table

    text = decode_text(data, shown(file), None)
    try:
        table = json.loads(text, object_pairs_hook=without_conflicts)
    except (ValueError, RecursionError) as error:
        raise not_json(shown(file), error, _FORMS) from None
    if not isinstance(table, dict):
        raise PlanError(f"{shown(file)} is not a JSON object", _FORMS)
    return table


def _count(value: Any, file: str, name: str) -> int:
    """Scripts that make these files from a shell's output write the numbers as text."""
    is_digits = isinstance(value, str) and re.fullmatch(r"\s*[0-9]{1,20}\s*", value)
    count = int(value) if is_digits or (isinstance(value, float) and value.is_integer()) else value
    if type(count) is not int or not 0 <= count <= MOST_SAMPLES:
        raise PlanError(
            f"{shown(file)} has {printable(repr(value))[:80]} for {printable(name)!r}",
            f"give the samples in the shard, as a whole number of at most {MOST_SAMPLES:,}",
        )
    return count
