import gc
import inspect
import pickle

import numpy as np
import pytest
import torch

import dataflow as df
from dataflow.torch import Loader, TorchDataset, ranks
from dataflow.torch.tensors import as_tensor
from tests.support.pipelines import epochs, eventually, flat, numbers, training_ops, workers, xs

# With a device the loader runs one batch ahead, which the user must not be able to tell.
DEVICES = pytest.mark.parametrize("device", [None, "cpu"])


def small(count=10, size=2, **options):
    return Loader(numbers(count).shuffle().batch(size), num_workers=0, **options)


def launch(monkeypatch, rank, world_size):
    monkeypatch.setenv("RANK", str(rank))
    monkeypatch.setenv("WORLD_SIZE", str(world_size))


def test_tensors_are_the_numpy_loaders_batches_and_stay_the_users(folder):
    dataset = df.ImageFolder(folder, with_path=True).shuffle().map(training_ops()).batch(2)
    with Loader(dataset, num_workers=1, seed=3) as loader:
        batches = [batch for _ in range(2) for batch in loader]
    for batch, wanted in zip(batches, epochs(dataset, 2, num_workers=0, seed=3), strict=True):
        assert batch["image"].dtype == torch.float32 and batch["label"].dtype == torch.int64
        assert np.array_equal(batch["image"].numpy(), wanted["image"])
        assert batch["label"].tolist() == wanted["label"].tolist()
        assert batch["path"] == wanted["path"]


def test_tensors_share_memory_where_torch_can_take_it():
    array = np.arange(12, dtype=np.float32).reshape(3, 4)
    assert as_tensor(array).data_ptr() == array.ctypes.data
    frozen = np.frombuffer(array.tobytes(), np.float32)
    for odd in (array[::-1], array.astype(">f4"), frozen, np.float32(3)):
        assert as_tensor(odd).tolist() == odd.tolist()
    assert isinstance(as_tensor(np.array(["a"])), np.ndarray)


def test_it_has_what_scripts_read_from_a_dataloader(folder):
    dataset = df.ImageFolder(folder).map(training_ops(8)).batch(4, drop_last=True)
    loader = Loader(dataset.rename(label="y"), columns=("y", "image"), num_workers=0)
    assert (len(loader), len(loader.dataset), len(loader.sampler)) == (3, 14, 14)
    assert (loader.batch_size, loader.drop_last, loader.batch_sampler) == (4, True, None)
    assert loader.dataset.classes == ["a", "b", "c"]
    labels, images = next(iter(loader))
    assert (labels.shape, images.shape) == ((4,), (4, 3, 8, 8))
    assert next(iter(Loader(dataset, columns="label", num_workers=0))).shape == (4,)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"columns": ("x", "y")}, "no column 'y'"),
        ({"batch_size": 4}, r"\.batch\(n\)"),
        ({"workers": 4}, "(?s)no option 'workers'.*num_workers"),
        ({"device": "gpu"}, "'gpu' is no device"),
        ({"device": "cuda:99"}, "CUDA devices"),
        ({"dtype": torch.int8}, "floating-point"),
        ({"rank": 1}, "go together"),
    ],
)
def test_bad_options_are_refused_when_it_is_made(options, message):
    with pytest.raises(df.DataflowError, match=message):
        small(**options)


def test_a_torch_dataset_and_a_wrong_path_are_refused(tmp_path):
    with pytest.raises(TypeError, match="FromSequence"):
        Loader(torch.utils.data.TensorDataset(torch.zeros(3)))
    with pytest.raises(df.DataflowError, match="nowhere"):
        Loader(df.ImageFolder(tmp_path / "nowhere").batch(2))


def test_yaml_defaults_hold(folder, tmp_path):
    config = tmp_path / "train.yaml"
    source = f"source:\n  ImageFolder: {{root: '{folder}'}}\n"
    config.write_text(source + "steps: [shuffle, batch: 7]\nloader: {seed: 5, num_workers: 0}\n")
    assert Loader(df.from_yaml(config)).state_dict()["seed"] == 5
    assert Loader(df.from_yaml(config), seed=0).state_dict()["seed"] == 0


@pytest.mark.parametrize("kind", [Loader, TorchDataset])
def test_options_are_spelled_out_as_on_the_core_loader(kind):
    own, core = (inspect.signature(call).parameters for call in (kind, df.Dataset.loader))
    some = ["seed", "optimize", "on_error", "max_errors", "seek_index", "cache_dir"]
    for name in list(core)[1:] if kind is Loader else some:
        assert str(own[name]) == str(core[name])
        assert own[name].kind is inspect.Parameter.KEYWORD_ONLY


@pytest.mark.parametrize("batched", [False, True])
def test_outputs_are_plain_dicts_of_tensors(batched):
    dataset = df.FromArrays(x=np.arange(4))
    dataset = dataset.batch(2) if batched else dataset
    for item in (next(iter(Loader(dataset, num_workers=0))), TorchDataset(dataset)[0]):
        assert type(item) is dict and isinstance(item["x"], torch.Tensor)


@DEVICES
def test_repr_shows_the_position_that_the_user_has_reached(device):
    loader = small(20, device=device, seed=3, rank=1, world_size=2)
    loader.set_epoch(2)
    next(iter(loader))
    wanted = "<dataflow.torch.Loader at epoch 2, position 4, seed 3, rank 1 of 2, on cpu>"
    assert repr(loader) == wanted


@DEVICES
def test_every_call_acts_as_on_the_core_loader(device):
    """Random interleavings of the calls that frameworks make."""
    rng = np.random.default_rng(0)
    dataset = numbers(7).shuffle().batch(2)
    pair = Loader(dataset, device=device, num_workers=0), dataset.loader(num_workers=0)
    loops, saved = [iter(loader) for loader in pair], pair[1].state_dict()

    def step(loop):
        try:
            return xs([next(loop)])
        except (StopIteration, df.DataflowError) as stop:
            return type(stop)

    for call in rng.choice(
        ["next"] * 6 + ["iter", "epoch", "start", "save", "load", "close"], 3000
    ):
        epoch, start = rng.integers(3), rng.integers(5)
        if call == "next":
            assert step(loops[0]) == step(loops[1])
        elif call == "iter":
            loops = [iter(loader) for loader in pair]
        elif call == "save":
            saved = pair[0].state_dict()
        for loader in pair:
            if call == "epoch":
                getattr(loader, "sampler", loader).set_epoch(epoch)
            elif call == "start":
                loader.set_epoch(epoch, start_batch=start)
            elif call == "load":
                loader.load_state_dict(saved)
            elif call == "close":
                loader.close()
        assert pair[0].state_dict() == pair[1].state_dict()


@DEVICES
def test_an_error_comes_when_its_batch_is_due(device):
    dataset = numbers(6).map(lambda x: 1 // (x - 3), columns="x").batch(2)
    loader = Loader(dataset, device=device, num_workers=0)
    loop = iter(loader)
    next(loop)
    with pytest.raises(df.SampleError, match="ZeroDivisionError"):
        next(loop)
    assert loader.state_dict()["position"] == 2
    assert xs(loop) == [[1, 0]]


def test_an_interrupt_while_looking_ahead_loses_no_batch():
    pending = [KeyboardInterrupt()]

    def interrupted(x):
        if x == 2 and pending:
            raise pending.pop()
        return x

    dataset = numbers(4).map(interrupted, columns="x").batch(1)
    loader = Loader(dataset, device="cpu", num_workers=0)
    loop = iter(loader)
    next(loop)
    with pytest.raises(KeyboardInterrupt):
        next(loop)
    assert loader.state_dict()["position"] == 1
    assert flat(loop) == [1, 2, 3]


def test_the_rank_is_found_late(monkeypatch):
    loaders = [small(11), small(11), small(11, rank=0, world_size=1)]
    loops = [iter(loader) for loader in loaders]
    assert len(loaders[0]) == 6
    seen = []
    for rank in range(2):
        launch(monkeypatch, rank, 2)
        seen += flat(loops[rank])
        assert len(loaders[rank]) == 3
    assert sorted(seen) == sorted(flat(loops[2])) == list(range(11))


@pytest.mark.parametrize("travel", [lambda x: x, lambda x: pickle.loads(pickle.dumps(x))])
@pytest.mark.parametrize(
    "calls",
    [
        lambda loader, state: loader.set_epoch(2),
        lambda loader, state: loader.set_epoch(2, start_batch=1),
        lambda loader, state: (loader.set_epoch(2, start_batch=1), loader.set_epoch(2)),
        lambda loader, state: (loader.set_epoch(2, start_batch=1), loader.set_epoch(3)),
        lambda loader, state: (loader.load_state_dict(state), loader.sampler.set_epoch(0)),
        lambda loader, state: next(iter(loader)),
        lambda loader, state: list(loader),
    ],
)
def test_calls_before_the_rank_is_known_hold(monkeypatch, calls, travel):
    earlier = small(21, seed=9)
    next(iter(earlier))
    dataset = numbers(21).shuffle().map(lambda x: x + 1, columns="x").batch(2)
    late = Loader(dataset, device="cpu", num_workers=0)
    known = dataset.loader(num_workers=0, rank=1, world_size=2)
    for loader in (late, known):
        known.sampler = known
        calls(loader, earlier.state_dict())
    late = travel(late)
    launch(monkeypatch, 1, 2)
    assert xs(late) + xs(late) == xs(known) + xs(known)


def test_a_launcher_that_names_no_rank_is_refused(monkeypatch):
    launch(monkeypatch, 2, 2)
    with pytest.raises(df.DataflowError, match="RANK='2'"):
        ranks.detect()


@pytest.mark.filterwarnings("ignore::dataflow.DataflowWarning")
@pytest.mark.parametrize("count", [3, 4])
def test_valid_can_always_be_asked_for(count):
    options = {"columns": ("x", "_valid"), "world_size": 2}
    batches = [batch for rank in (0, 1) for batch in small(count, 1, rank=rank, **options)]
    assert len(batches) == 4
    assert sorted(torch.cat([x[valid] for x, valid in batches]).tolist()) == list(range(count))


def test_workers_go_with_the_loader():
    before = set(workers())
    gc.disable()
    try:
        loader = Loader(numbers(20).batch(2), device="cpu", num_workers=1)
        loader.sampler.set_epoch(1)
        next(iter(loader))
        assert set(workers()) - before
        del loader
        assert eventually(lambda: not set(workers()) - before)
    finally:
        gc.enable()
