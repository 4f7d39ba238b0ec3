"""The evaluation recipe (resize to 256, centre crop to 224) beside every peer."""

from benchmarks.contenders import ours, peers
from benchmarks.harness.contender import Contender

FIRST = "dataflow, first epoch"


def run(bench):
    options = {"folder": bench.data.linked(), "recipe": "evaluate"}
    table = bench.race(
        "Evaluation recipe", [*peers.everyone(**options), Contender(FIRST, ours.stream, options)]
    )
    bench.figure(
        "first epoch / torch with Pillow", table.median(FIRST) / table.median(peers.PILLOW)
    )
    bench.figure("first epoch / fastest peer", table.median(FIRST) / table.fastest(*peers.ALL))
