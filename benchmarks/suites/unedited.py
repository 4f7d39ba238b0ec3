"""Unedited torch datasets, in torch's DataLoader and in dataflow.torch.DataLoader.

It runs in the present interpreter, which needs the `test` extra. Both loaders of a workload
take turns in one process, an epoch at a time, and each epoch pays for starting its workers.
"""

import os
import statistics
import time

from benchmarks.contenders import BATCH
from benchmarks.harness.contender import CORES, Contender

# For each function of `contenders/unedited.py`: its title, and the share of the files in an epoch.
WORKLOADS = {
    "torchvision_folder": ("torchvision's ImageFolder", 1),
    "own_dataset": ("A Dataset of one's own, with a Compose", 1),
    "timm_training": ("timm, training with RandAugment", 3 / 4),
    "timm_evaluation": ("timm, evaluation", 3 / 4),
    "open_clip_training": ("open_clip", 3 / 4),
    "hugging_face": ("A Hugging Face processor inside a Dataset", 3 / 4),
    "multi_crop": ("A multi-crop class with its own blur", 1 / 8),
    "albumentations": ("cv2.imread with Albumentations", 1 / 2),
    "no_images": ("A dataset with no images", 1),
}
LEAST_GAIN = {"albumentations": 1.1, "no_images": 0.95}  # The others need 2, and a mean of 3.5.
MOST_ROUNDS = 2  # Each loader goes first once.
MORE_ROUNDS = {"no_images": 8}  # Times as many, where epochs are short and the margin is narrow.
GAIN, CPU_GAIN = "times as fast", "by CPU time"
LATER, MORE = "s later to the first batch", "MB more a worker"


def first_epoch(make_loader, most_batches=None):
    """The loader, the seconds from making it to its first batch, and a worker's private MB."""
    from benchmarks.harness.memory import forked_worker_megabytes

    start = time.perf_counter()
    loader = make_loader()
    batches = iter(loader)
    next(batches)
    seconds = time.perf_counter() - start
    for _ in range(min(most_batches or len(loader), len(loader)) - 1):
        next(batches)
    return loader, seconds, forked_worker_megabytes()


def later_epoch(loader):
    """Its seconds, and the CPU seconds of this process and its workers."""
    start, cpu = time.perf_counter(), sum(os.times()[:4])
    for _ in loader:
        pass
    return time.perf_counter() - start, sum(os.times()[:4]) - cpu


def both_loaders(folder, workload, workers, rounds):
    import torch

    from benchmarks.contenders import unedited

    torch.set_num_threads(1)  # The consumer's idle threads would spin on the workers' cores.
    dataset = getattr(unedited, workload)(folder)
    count = int(len(dataset) * WORKLOADS[workload][1])
    sampler = torch.utils.data.SubsetRandomSampler(range(count))
    options = {"batch_size": BATCH, "sampler": sampler, "num_workers": workers}

    def make_ours():
        from dataflow.torch import DataLoader  # The import counts towards the first batch.

        return DataLoader(dataset, **options)

    # torch's loader learns nothing in its first epoch, so a part of it will do.
    theirs, their_start, their_memory = first_epoch(
        lambda: torch.utils.data.DataLoader(dataset, **options), 4 * workers
    )
    ours, our_start, our_memory = first_epoch(make_ours)
    turns = {theirs: [], ours: []}
    for done in range(rounds * MORE_ROUNDS.get(workload, 1)):
        for loader in list(turns)[:: -1 if done % 2 else 1]:
            turns[loader].append(later_epoch(loader))
    (their_time, their_cpu), (our_time, our_cpu) = (
        map(statistics.median, zip(*times, strict=True)) for times in turns.values()
    )
    return {
        "samples/s in torch's": count / their_time,
        "in ours": count / our_time,
        GAIN: their_time / our_time,
        CPU_GAIN: their_cpu / our_cpu,
        LATER: our_start - their_start,
        MORE: our_memory - their_memory,
    }


def run(bench):
    rounds = min(bench.rounds, MOST_ROUNDS)
    options = {"folder": bench.data.linked(), "workers": CORES, "rounds": rounds}
    titles = {workload: title for workload, (title, _) in WORKLOADS.items()}
    table = bench.repeat(
        f"Unedited datasets, {CORES} workers, later epochs",
        [Contender(t, both_loaders, {**options, "workload": w}) for w, t in titles.items()],
        rounds=1,
    )
    gains = {workload: table.median(title, GAIN) for workload, title in titles.items()}
    for workload, gain in gains.items():
        bench.figure(f"{titles[workload]}, {GAIN}", gain, at_least=LEAST_GAIN.get(workload, 2))
    seven = [gain for workload, gain in gains.items() if workload not in LEAST_GAIN]
    bench.figure(
        "geometric mean of the first seven", statistics.geometric_mean(seven), at_least=3.5
    )
    for measure, most in ((LATER, 1), (MORE, 50)):
        worst = max(table.median(title, measure) for title in titles.values())
        bench.figure(f"{measure}, at worst", worst, at_most=most)
