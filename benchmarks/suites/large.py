"""12-megapixel JPEGs, with and without Decode(reduce=True), and the error that it brings."""

import itertools

from benchmarks.contenders import STD, ours, peers
from benchmarks.harness.contender import CORES, Contender

EXACT = "dataflow, first epoch"
REDUCED = "dataflow, first epoch, reduce=True"
BATCH = 4  # A batch of 32 would take torch longer than a whole turn.


def pixel_error(folder):
    """Between the same crops of the exact and the reduced decode, in grey levels."""
    import numpy as np

    def images(reduce):
        with ours.dataset(folder, batch=BATCH, reduce=reduce).loader() as loader:
            return np.concatenate([batch["image"] for batch in itertools.islice(loader, 12)])

    error = np.abs(images(True) - images(False)) * 255 * np.reshape(STD, (3, 1, 1))
    return {
        "mean": float(error.mean()),
        "at the 99th percentile": float(np.percentile(error, 99)),
        "at most": float(error.max()),
    }


def run(bench):
    folder = bench.data.large()
    options = {"folder": folder, "recipe": "train", "batch": BATCH}
    table = bench.race(
        "Training recipe on 12-megapixel JPEGs",
        [
            *peers.torchvision(sweep={"workers": [CORES, 2 * CORES]}, **options),
            Contender(EXACT, ours.stream, options),
            Contender(REDUCED, ours.stream, {**options, "reduce": True}),
        ],
    )
    ratio = table.median(REDUCED) / table.median(peers.PILLOW)
    bench.figure("reduce=True / torch with Pillow", ratio, at_least=6)
    contender = Contender("reduce=True", pixel_error, {"folder": folder})
    bench.repeat("Pixel error, in grey levels of 255", [contender], rounds=1)
