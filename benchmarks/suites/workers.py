"""num_workers="auto" against fixed counts, and the driver's share of the CPU time."""

from benchmarks.contenders import ours
from benchmarks.harness.bench import DRIVER_SHARE
from benchmarks.harness.contender import CORES, WORKER_COUNTS, Contender


def run(bench):
    folder = bench.data.linked()
    contenders = [
        Contender(f"num_workers={n}", ours.stream, {"folder": folder, "loader": {"num_workers": n}})
        for n in ["auto", *sorted({max(1, CORES // 2), *WORKER_COUNTS})]
    ]
    auto, *fixed = (contender.name for contender in contenders)
    table = bench.race("Worker counts, training recipe", contenders, driver_share=True)
    bench.figure("auto / best fixed", table.median(auto) / table.fastest(*fixed), at_least=0.9)
    bench.figure(DRIVER_SHARE, table.median(auto, DRIVER_SHARE), at_most=5)
