"""A training script that knows only torch's DataLoader. Each rank saves what it saw.

For each framework: the samples' numbers in each epoch, and whether all took the fast path.
"""

import json

import torch
from accelerate import Accelerator
from torch import distributed
from torch.utils.data import DataLoader, DistributedSampler
from transformers import Trainer, TrainingArguments

from tests.torch import frameworks
from tests.torch.dataloader.users import GREY_LEVEL, Witness, evaluation


class Checked(Witness):
    """Gives what `frameworks` trains on. The number is negative if the item came the slow way."""

    def __init__(self, folder):
        super().__init__(folder, evaluation(8))
        self.wanted = torch.stack([Witness.__getitem__(self, i)[0] for i in range(len(self))])

    def __getitem__(self, index):
        image, _, fast = super().__getitem__(index)
        assert (image - self.wanted[index]).abs().max() <= GREY_LEVEL
        return image, index % 3, index if fast else -1 - index


def accelerate(loader):
    accelerator = Accelerator(cpu=True)
    model, batches = accelerator.prepare(frameworks.network(), loader)
    return frameworks.plain_loop(batches, model, accelerator.backward)


def as_inputs(samples):
    images, labels, numbers = zip(*samples, strict=True)
    return {"images": torch.stack(images), "labels": torch.tensor(labels), "numbers": numbers}


def hugging_face(dataset, out):
    class Model(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.network = frameworks.network()

        def forward(self, images, labels, numbers):
            seen.extend(numbers)
            return {"loss": torch.nn.functional.cross_entropy(self.network(images), labels)}

    seen = []
    arguments = TrainingArguments(
        str(out),
        num_train_epochs=2,
        per_device_train_batch_size=1,
        dataloader_num_workers=1,
        use_cpu=True,
        report_to="none",
        save_strategy="no",
        disable_tqdm=True,
    )
    Trainer(Model(), arguments, as_inputs, dataset).train()
    return [seen[: len(seen) // 2], seen[len(seen) // 2 :]]


def main(folder, out):
    distributed.init_process_group("gloo")
    dataset = Checked(folder)
    plain = DataLoader(dataset, 2, sampler=DistributedSampler(dataset), num_workers=1)
    model = torch.nn.parallel.DistributedDataParallel(frameworks.network())
    seen = {"plain": frameworks.plain_loop(plain, model)}
    seen["accelerate"] = accelerate(DataLoader(dataset, shuffle=True, num_workers=1))
    seen["trainer"] = hugging_face(dataset, out)
    train = DataLoader(dataset, 2, shuffle=True, num_workers=1)
    seen["lightning"] = [*frameworks.fit(train, None, out, strategy="ddp", devices=2).seen.values()]
    (out / f"{distributed.get_rank()}.json").write_text(json.dumps(seen))
    distributed.destroy_process_group()
