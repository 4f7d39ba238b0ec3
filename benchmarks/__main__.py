"""Measure dataflow beside other loaders, on the JPEGs in a folder."""

from __future__ import annotations

import argparse
import importlib
import json
import math
import os
import pkgutil
import platform
import signal
import sys
from dataclasses import asdict
from pathlib import Path
from types import ModuleType

from benchmarks import suites
from benchmarks.harness.bench import Bench
from benchmarks.harness.contender import CORES
from benchmarks.harness.datasets import Datasets, find_jpegs
from benchmarks.harness.environments import PEERS, Environments
from benchmarks.harness.results import Figure, Table

CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "dataflow-benchmarks"
DEFAULT_SUITES = ["train", "evaluate"]


def find_suites() -> dict[str, ModuleType]:
    names = [module.name for module in pkgutil.iter_modules(suites.__path__)]
    return {name: importlib.import_module(f"{suites.__name__}.{name}") for name in names}


def make_parser(known: dict[str, ModuleType]) -> argparse.ArgumentParser:
    listing = [f"  {name:12}  {suite.__doc__.splitlines()[0]}" for name, suite in known.items()]
    parser = argparse.ArgumentParser(
        prog="python -m benchmarks",
        description=__doc__,
        epilog="suites:\n" + "\n".join(listing),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    add = parser.add_argument
    add("folder", type=Path, help="JPEGs, at any depth")
    add("suites", nargs="*", help=f"suites to run, or all (default: {' '.join(DEFAULT_SUITES)})")
    add("--rounds", type=int, default=5, help="turns for each contender (default: 5)")
    add("--seconds", type=float, default=2.0, help="measured time of a turn (default: 2)")
    add("--entries", type=int, default=4000, help="files in the scratch folder (default: 4000)")
    add("--json", type=Path, metavar="FILE", help="write every measurement here too")
    add("--chart", type=Path, metavar="FILE", help="where the train suite draws its SVG chart")
    add("--cache", type=Path, default=CACHE, help=f"peers, scratch data, logs (default: {CACHE})")
    add("--baseline", type=Path, metavar="PATH", help="race a built checkout of dataflow too")
    add("--no-peers", action="store_true", help="run only dataflow, and install nothing")
    add(
        "--python",
        action="append",
        default=[],
        metavar="PEER=PATH",
        help=f"use this interpreter for a peer ({', '.join(PEERS)}) and install nothing for it",
    )
    return parser


def machine() -> str:
    info = Path("/proc/cpuinfo")
    lines = info.read_text().splitlines() if info.exists() else []
    models = [line.partition(": ")[2] for line in lines if line.startswith("model name")]
    model = models[0] if models else platform.machine()
    return f"{CORES} cores of {model}, {platform.system()}, Python {platform.python_version()}"


def as_json(result: Table | Figure) -> dict:
    fields = asdict(result)
    if isinstance(result, Figure) and math.isnan(result.value):
        fields["value"] = None
    return fields


def main() -> int:
    known = find_suites()
    parser = make_parser(known)
    arguments = parser.parse_intermixed_args()
    names = list(known) if arguments.suites == ["all"] else arguments.suites or DEFAULT_SUITES
    if unknown := [name for name in names if name not in known]:
        parser.error(f"there is no suite {unknown[0]!r}; choose from {', '.join(known)}, or all")
    overrides = dict(text.partition("=")[::2] for text in arguments.python)
    if not all(peer in PEERS and path for peer, path in overrides.items()):
        parser.error(f"--python takes PEER=PATH, where PEER is one of {', '.join(PEERS)}")
    if arguments.rounds < 1 or arguments.seconds <= 0 or arguments.entries < 512:
        parser.error("--rounds and --seconds must be positive, and --entries at least 512")
    baseline = arguments.baseline and arguments.baseline.resolve()
    # Without its kernels a checkout would still run, on NumPy, and lose every race.
    if baseline and not any(baseline.glob("dataflow/kernels/*.so")):
        parser.error(f"{baseline} is no built checkout of dataflow; see benchmarks/README.md")
    sources = find_jpegs(arguments.folder, arguments.entries)
    if not sources:
        parser.error(f"there is no .jpg or .jpeg file under {arguments.folder}")

    # Unwinding ends the contenders; a plain kill would leave them frozen for ever.
    for number in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, lambda number, _: sys.exit(128 + number))
    cache = arguments.cache.resolve()
    # Not resolve(): a virtual environment's interpreter is a link that must not be followed.
    overrides = {peer: os.path.abspath(path) for peer, path in overrides.items()}
    bench = Bench(
        Datasets(sources, cache / "data", arguments.entries),
        Environments(cache / "environments", overrides),
        cache,
        arguments.rounds,
        arguments.seconds,
        arguments.chart or cache / "throughput.svg",
        baseline,
        peers=not arguments.no_peers,
    )
    report = {"machine": machine(), "files": len(sources), "results": []}
    print(f"{report['machine']}; {len(sources)} files; medians of {arguments.rounds} rounds")
    for name in names:
        known[name].run(bench)
        if arguments.json:
            report["results"] = [as_json(result) for result in bench.results]
            arguments.json.write_text(json.dumps(report, indent=1))
    tables = [result for result in bench.results if isinstance(result, Table)]
    return int(any(row.failure for table in tables for row in table.rows))


if __name__ == "__main__":
    sys.exit(main())
