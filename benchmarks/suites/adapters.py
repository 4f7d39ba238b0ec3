"""dataflow.torch.Loader beside the NumPy loader, and TorchDataset in the stock DataLoader."""

from benchmarks.contenders import ours, peers, pytorch
from benchmarks.harness.contender import Contender

NUMPY = "dataflow's NumPy loader"
LOADER = "dataflow.torch.Loader"
DATASET = "torch DataLoader, TorchDataset"


def loader_stream(folder):
    import dataflow.torch

    yield from ours.forever(dataflow.torch.Loader(ours.dataset(folder), seek_index=False))


def dataset_stream(folder, workers):
    import dataflow as df
    from dataflow.torch import TorchDataset

    dataset = TorchDataset(df.ImageFolder(folder).map(ours.transforms("train")), seek_index=False)
    for batch in pytorch.batches(dataset, workers):
        yield batch["image"]


def run(bench):
    options = {"folder": bench.data.linked()}
    table = bench.race(
        "PyTorch adapters, training recipe",
        [
            *peers.torchvision(**options, recipe="train"),
            Contender(DATASET, dataset_stream, options, "torch", peers.SWEEP, beside_peer=True),
            Contender(NUMPY, ours.stream, options, "torch", beside_peer=True),
            Contender(LOADER, loader_stream, options, "torch", beside_peer=True),
        ],
    )
    bench.figure("Loader / NumPy loader", table.median(LOADER) / table.median(NUMPY), at_least=0.95)
    ratio = table.median(DATASET) / table.median(peers.PILLOW)
    bench.figure("TorchDataset / torchvision's ImageFolder", ratio, at_least=2)
