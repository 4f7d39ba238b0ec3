import os
import random
import signal
import time
import tracemalloc
import warnings

import numpy as np
import pytest

import dataflow as df
from dataflow import ops
from dataflow.kernels.decode.encoded import EncodedImage
from dataflow.kernels.resample import jobs
from tests.support.chains import assert_exact, known, optimized, rows
from tests.support.images import encode, jpeg_kinds, picture
from tests.support.pipelines import MEAN, STD, assert_same, training_ops

NORMALIZE, FLIP = ops.Normalize(MEAN, STD), ops.RandomHorizontalFlip()


@pytest.mark.parametrize(
    ("chain", "together"),
    [
        ([ops.RandomCrop(8, 4), FLIP, NORMALIZE, ops.ToLayout("CHW")], True),
        ([FLIP, ops.Pad((1, 2, 3, 4), (1, 2, 3)), ops.Rotate180(0.5), ops.RandomCrop(7)], True),
        ([ops.CenterCrop((5, 12)), ops.ConvertEltype("float32"), NORMALIZE, ops.FlipY()], True),
        ([ops.RandomCrop(12, pad_if_needed=True, fill=7), ops.NoOp()], True),
        ([ops.RandomCrop(4), ops.Pad(2)], False),
        ([ops.Pad(1, 1), ops.Pad(1, 2)], False),
        ([NORMALIZE, ops.Pad(1)], False),
        ([ops.RandomCrop(8, 2, padding_mode="reflect"), FLIP], False),
        ([ops.Rotate90(), FLIP], False),
        ([FLIP, ops.AggregateThenMapFun(lambda a: a.max(), lambda a, top: top - a)], False),
    ],
)
def test_small_images_go_together_where_that_gives_the_same_bytes(chain, together):
    dataset = known(8, 9, 3, count=20).map(chain)
    node = optimized(dataset)
    (op,) = node.ops
    assert (op._bind_bulk(node.op_input) is not None) == together
    assert_exact(dataset.batch(16))


@pytest.mark.parametrize("dtype", ["uint8", "float32"])
def test_grey_images_without_a_channel_axis(dtype):
    chain = [ops.RandomCrop(6, 2, fill=1), FLIP]
    assert_exact(known(6, 6, dtype=dtype, count=9).map(chain).batch(9))
    assert_exact(known(6, 6, dtype=dtype, count=9).map([*chain, ops.SplitChannels()]).batch(9))


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    """JPEGs of every kind and of several sizes, among other files."""
    (root := tmp_path_factory.mktemp("bulk") / "a").mkdir()
    contents = [*jpeg_kinds(37, 50).values(), *jpeg_kinds(90, 21).values()]
    contents += [encode(picture(40, 30), orientation=n) for n in (2, 6)]
    contents += [encode(picture(30, 30), "PNG"), encode(picture(1, 70)), encode(picture(16, 16))]
    random.Random(0).shuffle(contents)
    for number, data in enumerate(contents):
        (root / f"{number:02}.jpg").write_bytes(data)
    return df.ImageFolder(root.parent)


@pytest.fixture
def calls(monkeypatch):
    """How many images each call for several of them had."""
    counts, run = [], jobs.run_jobs
    monkeypatch.setattr(
        jobs, "run_jobs", lambda *given: counts.append(len(given[0])) or run(*given)
    )
    return counts


def random_chain(rng):
    def some(*choices):
        return rng.sample(choices, rng.randint(0, len(choices)))

    flips = FLIP, ops.RandomVerticalFlip(0.3)
    how = {"interpolation": rng.choice(["bilinear", "bicubic", "lanczos", "area"])}
    how["antialias"] = rng.random() < 0.7
    resize = rng.choice(
        [
            ops.RandomResizedCrop((16, 23), **how, max_attempts=rng.choice([1, 3, 10])),
            ops.RandomResizedCrop(16, (0.9, 1), **how, pillow_order=True),
            ops.Resize(rng.choice([16, (16, 16), (70, 35)]), **how),
            ops.RandomResize(12, 40, **how),
        ]
    )
    crops = ops.RandomCrop(11), ops.CenterCrop(rng.choice([12, 20]))
    return [
        *some(ops.Decode(rng.choice(["RGB", "L", "unchanged"]), exif=rng.random() < 0.5)),
        *some(*flips, ops.RCropRatio(1.2)),
        resize,
        *some(*flips, rng.choice(crops)),
        *some(ops.Normalize(0.5, 0.2), ops.ToLayout(rng.choice(["CHW", "WHC"]))),
    ]


def test_resizes_of_files_and_arrays_give_the_bytes_of_single_ops(files, calls):
    cached = files.map(ops.Decode()).cache()
    for seed in range(60):
        chain = random_chain(random.Random(seed))
        source = files if seed % 3 or isinstance(chain[0], ops.Decode) else cached
        dataset = source.map(chain).batch(40, lists="image")
        assert_same(*(rows(dataset, flag, seed=seed, on_error="skip") for flag in (True, False)))
    assert sum(calls) > 15 * len(files)


class FlipSome(ops.RandomHorizontalFlip):
    def draw(self, rng, size):
        return rng.random() > 0.2


class FlipTall(ops.FlipX):
    def draw(self, rng, size):
        return size.height > size.width


class CropAtTop(ops.RandomCrop):
    def warp(self, size, params):
        return super().warp(size, (0, params[1]))


class CropAtMost(ops.RandomCrop):
    def draw(self, rng, size):
        top, left = super().draw(rng, size)
        return np.min([np.max(top), 3]).item(), left


class Substitute(ops.Decode):
    def open(self, value, *arguments):
        return super().open(encode(picture(70, 70)), *arguments)


@pytest.mark.parametrize(
    "own", [[FlipSome()], [FlipTall()], [FlipTall(), ops.FlipX()], [CropAtTop(5)], [CropAtMost(5)]]
)
def test_a_subclass_keeps_its_own_draw_and_warp(folder, own):
    chain = [ops.RandomResizedCrop((9, 12)), *own, NORMALIZE]
    assert_exact(df.ImageFolder(folder).map(chain).batch(12))
    assert_exact(known(9, 12, 3, count=12).map(chain[1:]).batch(12))


def test_a_flips_own_warp_moves_the_pixels():
    class Upended(ops.FlipX):
        def warp(self, size, params):
            return ops.FlipY().warp(size, params)

    assert np.array_equal(Upended()(pixels := picture(4, 5)), pixels[::-1])


def test_the_file_that_the_decoder_opened_is_the_one_resized(folder):
    assert_exact(df.ImageFolder(folder).map([Substitute(), ops.Resize((8, 8)), FLIP]).batch(12))


def test_a_crop_between_pixels_is_refused(folder):
    class Between(ops.RandomCrop):
        def draw(self, rng, size):
            return 0.5, 0

    with pytest.raises(df.SampleError, match=r"whole pixels|integers"):
        rows(df.ImageFolder(folder).map([ops.Resize(9), Between(4)]).batch(12))


@pytest.mark.parametrize("kind", ["views", "disk cache"])
def test_rows_that_wait_for_a_call_hold_little_memory(tmp_path, kind):
    (tmp_path / "images/a").mkdir(parents=True)
    data = encode(np.zeros((1000, 700, 3), np.uint8))  # Two megabytes of pixels.
    for number in range(16):
        (tmp_path / f"images/a/{number}.jpg").write_bytes(data)
    images = df.ImageFolder(tmp_path / "images").map(ops.Decode())
    if kind == "views":
        images = images.map([ops.CacheImage(), ops.CenterCrop(9)]).rename({"label": "class"})
    else:
        images = images.cache(tmp_path / "cache")
    with images.map([ops.RandomResizedCrop(8), FLIP]).batch(16).loader(num_workers=0) as loader:
        list(loader)
        tracemalloc.start()
        try:
            list(loader)
            assert tracemalloc.get_traced_memory()[1] < 16 << 20
        finally:
            tracemalloc.stop()


@pytest.mark.parametrize("attempts", [1, 4, 10])
@pytest.mark.parametrize("scale", [(0.08, 1), (0.9, 1), (0, 1e-4), (0.5, 1e30)])
def test_windows_that_are_drawn_at_once_are_those_drawn_singly(scale, attempts):
    op, rng = ops.RandomResizedCrop(8, scale, max_attempts=attempts), np.random.default_rng(0)
    keys, sizes = rng.integers(0, 1 << 64, 2000, np.uint64), rng.integers(1, 900, (2000, 2))
    singly = [
        [*op.draw(ops.Rng(key, 3), ops.Size(*size))[:4]]
        for key, size in zip(keys.tolist(), sizes.tolist(), strict=True)
    ]
    assert op._draw_all(keys, 3, sizes).tolist() == singly


def test_a_side_that_lies_on_a_half_is_rounded_as_when_drawn_singly():
    """A quarter of 5 by 5 pixels has sides of 2.5, which Python rounds to the even 2."""
    op = ops.RandomResizedCrop(8, (0.25, 0.25), (1, 1))
    windows = op._draw_all(np.arange(2, dtype=np.uint64), 0, np.array([[5, 5], [7, 7]]))
    assert windows[:, 2:].tolist() == [[2, 2], [4, 4]]


def test_a_batch_of_the_usual_recipes_is_one_call(folder, calls):
    for chain in training_ops(), [ops.Resize(32), ops.CenterCrop(24), NORMALIZE]:
        rows(df.ImageFolder(folder).map(chain).batch(12))
    assert calls == [12, 12]


def test_a_lone_files_rows_go_from_the_decoder_to_the_resize(folder, monkeypatch):
    dataset = df.ImageFolder(folder).map([ops.RandomResizedCrop(16), ops.ColorJitter(0.4)])
    expected = rows(dataset, optimize=False)
    monkeypatch.setattr(EncodedImage, "decode", None)
    assert_same(rows(dataset), expected)


def test_a_damaged_file_among_others_is_named(tmp_path, calls):
    (tmp_path / "a").mkdir()
    for number in range(6):
        data = encode(picture(60, 60, seed=number))
        (tmp_path / f"a/{number}.jpg").write_bytes(data[: {2: -200, 4: 30}.get(number)])
    dataset = df.ImageFolder(tmp_path).map(training_ops()).batch(6)
    with dataset.loader(num_workers=0, on_error="skip") as loader:
        assert_same(list(loader), rows(dataset, False, on_error="skip"))
    assert [(e.path[-5:], e.op) for e in loader.errors] == [
        ("2.jpg", "Decode"),
        ("4.jpg", "Decode"),
    ]
    assert calls == [5]


@pytest.mark.parametrize("fault", ["crash", "stall"])
def test_a_sample_that_stops_a_call_for_many_is_found(tmp_path, fault):
    class Trap(ops.RandomResizedCrop):
        def draw(self, rng, size):
            if size.height == 23:
                os.kill(os.getpid(), signal.SIGSEGV) if fault == "crash" else time.sleep(60)
            return super().draw(rng, size)

    (tmp_path / "a").mkdir()
    for number in range(6):
        (tmp_path / f"a/{number}.jpg").write_bytes(encode(picture(20 + number, 30)))
    dataset = df.ImageFolder(tmp_path).map([Trap(8), FLIP]).batch(6)
    with warnings.catch_warnings(record=True) as said:
        warnings.simplefilter("always")
        with dataset.loader(num_workers=1, on_error="skip", timeout=1) as loader:
            assert len(next(iter(loader))["image"]) == 5
    assert [error.path[-5:] for error in loader.errors] == ["3.jpg"]
    assert fault == "stall" or any("0.jpg or one of the 5 after" in str(w.message) for w in said)
