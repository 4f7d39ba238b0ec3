"""Real training runs. Each returns the samples that it saw, as a list for each epoch.

As a script, under torchrun, it does those for several ranks and saves what this rank saw.
"""

import json
import sys
from collections import defaultdict
from pathlib import Path

import lightning
import torch
from accelerate import Accelerator
from lightning.pytorch.callbacks import ModelCheckpoint
from torch import distributed
from torch.nn.functional import cross_entropy
from torch.utils.data import DataLoader

import dataflow as df
from dataflow.torch import Loader, TorchDataset
from tests.support.pipelines import training_ops

COLUMNS = ("image", "label", "number")


def samples(folder):
    rows = df.ImageFolder(folder)
    return rows.zip(df.FromSequence([{"number": number} for number in range(len(rows))]))


def loader(folder, sized=True, **options):
    rows = samples(folder).shuffle().map(training_ops(8))
    dataset = (rows if sized else rows.filter(bool)).batch(2)
    return Loader(dataset, COLUMNS, **{"num_workers": 0, **options})


def network():
    torch.manual_seed(0)
    return torch.nn.Sequential(torch.nn.Flatten(), torch.nn.Linear(3 * 8 * 8, 3))


def plain_loop(batches, model, backward=torch.Tensor.backward):
    optimizer, seen = torch.optim.SGD(model.parameters(), lr=0.01), []
    for _ in range(2):
        seen.append([])
        for images, labels, numbers in batches:
            optimizer.zero_grad()
            backward(cross_entropy(model(images), labels))
            optimizer.step()
            seen[-1] += numbers.tolist()
    return seen


def accelerate_loop(folder):
    accelerator = Accelerator(cpu=True)
    dataset = TorchDataset(samples(folder).map(training_ops(8)), COLUMNS)
    model, batches = accelerator.prepare(network(), DataLoader(dataset, 1, shuffle=True))
    return plain_loop(batches, model, accelerator.backward)


class Module(lightning.LightningModule):
    def __init__(self, estimates):
        super().__init__()
        self.estimates = estimates
        self.network = network()
        self.seen, self.validated = defaultdict(list), []

    def training_step(self, batch, index):
        images, labels, numbers = batch[0] if isinstance(batch[1], dict) else batch
        self.seen[self.current_epoch] += numbers.tolist()
        return cross_entropy(self.network(images), labels)

    def validation_step(self, batch, index):
        if not self.trainer.sanity_checking:
            self.validated += batch[2].tolist()

    def configure_optimizers(self):
        if self.estimates:  # This sets the loader up before the checkpoint is read.
            assert self.trainer.estimated_stepping_batches
        return torch.optim.SGD(self.parameters(), lr=0.01)


def fit(train, validate, out, resume=None, estimates=True, **options):
    """Two epochs, with a checkpoint `step=N.ckpt` after every step."""
    module = Module(estimates)
    trainer = lightning.Trainer(
        accelerator="cpu",
        max_epochs=2,
        logger=False,
        enable_progress_bar=False,
        enable_model_summary=False,
        callbacks=[ModelCheckpoint(out, "{step}", save_top_k=-1, every_n_train_steps=1)],
        **options,
    )
    trainer.fit(module, train, validate, ckpt_path=resume)
    return module


def main(folder, out):
    early = loader(folder, device="cpu")  # Made before the process group, as scripts often do.
    distributed.init_process_group("gloo")
    model = torch.nn.parallel.DistributedDataParallel(network())
    seen = {"plain": plain_loop(early, model), "accelerate": accelerate_loop(folder)}
    ddp = {"strategy": "ddp", "devices": 2}
    first = fit(loader(folder), None, out, max_steps=2, **ddp).seen
    rest = fit(loader(folder), None, out / "resumed", out / "step=2.ckpt", **ddp).seen
    seen["lightning"] = [first[0] + rest[0], rest[1]]
    (out / f"{distributed.get_rank()}.json").write_text(json.dumps(seen))
    distributed.destroy_process_group()


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
