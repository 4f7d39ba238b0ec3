"""The other loaders, as contenders."""

from benchmarks.contenders import dali, mindspore, pytorch
from benchmarks.harness.contender import CORES, WORKER_COUNTS, Contender

PILLOW = "torch DataLoader, Pillow"
TENSORS = "torch DataLoader, transforms v2"
MINDSPORE = "MindSpore (not antialiased)"
DALI = "DALI on the CPU"
ALL = (PILLOW, TENSORS, MINDSPORE, DALI)
SWEEP = {"workers": WORKER_COUNTS}


def torchvision(function=pytorch.stream, sweep=SWEEP, **options):
    """`function` on torchvision's Pillow path and on its tensor path."""
    return [
        Contender(name, function, {**options, "pillow": name == PILLOW}, "torch", sweep)
        for name in (PILLOW, TENSORS)
    ]


def everyone(**options):
    # MindSpore refuses more workers than there are cores.
    settings = {"workers": sorted({max(1, CORES - 1), CORES}), "layout_first": [False, True]}
    return [
        *torchvision(**options),
        Contender(MINDSPORE, mindspore.stream, options, "mindspore", settings),
        Contender(DALI, dali.stream, options, "dali", SWEEP),
    ]
