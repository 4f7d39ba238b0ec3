"""Opening a manifest of 5 million rows. With --baseline, its speed beside that checkout."""

import time

from benchmarks.harness.contender import Contender

ROWS = 5_000_000
SECONDS = "s"


def write(folder):
    """Rows like ImageNet's. Only the first image exists, which is enough to open the manifest."""
    (folder / "train/n00000000").mkdir(parents=True)
    (folder / "train/n00000000/image_0.JPEG").touch()
    with open(folder / "train.csv", "w") as file:
        file.write("path,label,weight\n")
        file.writelines(
            f"train/n{n % 1000:08d}/image_{n}.JPEG,n{n % 1000:08d},{n % 97 / 8}\n"
            for n in range(ROWS)
        )


def opening(folder):
    import dataflow as df

    manifest = df.Manifest(f"{folder}/train.csv")
    start = time.perf_counter()
    assert len(manifest) == ROWS
    return {SECONDS: time.perf_counter() - start}


def run(bench):
    ours = Contender("dataflow", opening, {"folder": bench.data.made("manifest", write)})
    table = bench.repeat("Opening a manifest of 5 million rows", [ours], rounds=3)
    if bench.baseline:
        speed = table.median(ours.on_baseline().name, SECONDS) / table.median(ours.name, SECONDS)
        bench.figure("speed / baseline (the target is for commit 284d257)", speed, at_least=4.6)
