import pickle

import numpy as np
import pytest
import torch
from torch.utils.data import DataLoader
from torchvision.transforms import v2

import dataflow as df
from dataflow import ops
from dataflow.torch import TorchDataset
from tests.support.pipelines import MEAN, STD, numbers, training_ops, write_folder


def drawing(count=8):
    return TorchDataset(numbers(count).map_samples(lambda row, rng: {**row, "r": rng.random()}))


def draws(loader, epochs=2):
    return [value for _ in range(epochs) for batch in loader for value in batch["r"].tolist()]


def test_items_are_the_pipelines_rows_as_tensors(folder):
    steps = [ops.Resize(40), ops.CenterCrop(32), ops.Normalize(MEAN, STD), ops.ToLayout("CHW")]
    rows = df.ImageFolder(folder).map(steps)
    dataset = TorchDataset(rows, columns=("image", "label"))
    assert (len(dataset), dataset.classes) == (14, ["a", "b", "c"])
    ((images, labels),) = DataLoader(dataset, 3, sampler=[13, 0, 6])
    assert (labels.tolist(), labels.dtype) == ([2, 0, 1], torch.int64)
    assert np.array_equal(images.numpy(), [rows[index]["image"] for index in (13, 0, 6)])
    assert torch.equal(dataset[-1][0], images[0])
    with pytest.raises(IndexError):
        dataset[14]


def test_a_batched_pipeline_gives_batches(folder):
    dataset = TorchDataset(df.ImageFolder(folder).map(training_ops(8)).batch(4))
    assert [len(batch["image"]) for batch in DataLoader(dataset, batch_size=None)] == [4, 4, 4, 2]


@pytest.mark.parametrize(
    "options", [{}, {"num_workers": 2}, {"num_workers": 2, "persistent_workers": True}]
)
def test_draws_never_repeat_and_follow_the_manual_seed(options):
    def run(seed):
        torch.manual_seed(seed)
        return draws(DataLoader(drawing(), 2, sampler=[0] * 8, **options))

    first = run(0)
    assert first == run(0)
    assert len({*first, *run(1)}) == 32


def test_equally_seeded_ranks_draw_differently():
    seen = []
    for index in range(2):
        torch.manual_seed(0)
        seen.append(drawing()[index]["r"])
    assert seen[0] != seen[1]


def test_it_can_be_pickled_with_a_lambda_and_outlive_its_maker(folder):
    dataset = TorchDataset(df.ImageFolder(folder).map([ops.Decode(), lambda image: image[:2, :3]]))
    data, wanted = pickle.dumps(dataset), dataset[3]["image"]
    assert torch.equal(pickle.loads(data)[3]["image"], wanted)
    del dataset
    assert torch.equal(pickle.loads(data)[3]["image"], wanted)


def test_a_damaged_file_is_named_or_replaced(tmp_path):
    write_folder(tmp_path, 3)
    (tmp_path / "b" / "001.jpg").write_bytes(b"no image")
    rows = df.ImageFolder(tmp_path).map(training_ops(8))
    with pytest.raises(df.SampleError, match=r"001\.jpg") as raised:
        list(DataLoader(TorchDataset(rows), 3, num_workers=1))
    assert "sample -1" not in str(raised.value)
    for on_error in ("skip", "replace"):
        with pytest.warns(df.DataflowWarning, match=r"001\.jpg"):
            assert TorchDataset(rows, on_error=on_error)[1]["label"] in (0, 2)


def test_what_belongs_to_the_dataloader_is_pointed_out():
    with pytest.warns(df.DataflowWarning, match="shuffle=True"):
        dataset = TorchDataset(numbers(9).shuffle())
    assert sorted(dataset[index]["x"] for index in range(9)) == list(range(9))
    with pytest.warns(df.DataflowWarning, match="same rows") as warned:
        TorchDataset(numbers(3).sample([1, 2, 3]))
    assert warned[0].filename == __file__
    with pytest.raises(TypeError, match="give it to the DataLoader"):
        TorchDataset(numbers(3), num_workers=2)


def test_a_cache_outlives_each_epochs_workers(tmp_path):
    rows = df.ImageFolder(write_folder(tmp_path / "images", 3)).map(ops.Resize((4, 4))).cache()
    loader = DataLoader(TorchDataset(rows, "image"), 3, num_workers=1)
    (first,) = loader
    for path in (tmp_path / "images").rglob("*.jpg"):
        path.write_bytes(b"no image")
    assert torch.equal(next(iter(loader)), first)


@pytest.mark.parametrize("crop", [v2.CenterCrop(2), v2.Lambda(lambda image: image[:, :2, :2])])
def test_a_torch_datasets_tensors_need_their_layout_named(crop):
    rows = df.FromSequence(torch.utils.data.TensorDataset(torch.zeros(2, 3, 16, 20)))
    with pytest.raises(df.DataflowError, match="looks like CHW"):
        TorchDataset(rows.map(crop))[0]
    named = rows.map([ops.ToLayout("CHW", "CHW"), crop])
    assert TorchDataset(named, "image")[0].shape == (3, 2, 2)
