import functools

import numpy as np
import pytest
from PIL import Image

import dataflow as df
from dataflow import ops
from tests.support.chains import assert_equal, assert_exact, distance, images, through
from tests.support.images import encode, picture, pillow_decode

TURNED = encode(picture(20, 30), orientation=6)


@pytest.mark.parametrize("mode", ["RGB", "L", "RGBA"])
@pytest.mark.parametrize("exif", [False, True])
def test_pillow_agrees(mode, exif):
    data = encode(picture(20, 30), "PNG", orientation=6)
    assert_equal(ops.Decode(mode, exif)(data), pillow_decode(data, mode, exif=exif))


def test_unchanged_keeps_sixteen_bits():
    ramp = np.linspace(0, 65535, 12).astype(np.uint16).reshape(3, 4, 1)
    chain = [ops.Decode("unchanged"), ops.Normalize(0, 1)]
    assert_equal(through(encode(ramp, "PNG"), chain), ramp / np.float32(65535))


@pytest.mark.parametrize(
    "op",
    [ops.FlipX(), ops.ToLayout("CHW"), ops.CacheImage(), ops.Either(ops.NoOp(), ops.CacheImage())],
    ids=lambda op: op.name,
)
def test_an_op_that_meets_bytes_decodes_them(op):
    expected = op(pillow_decode(TURNED))
    assert_equal(op(TURNED), expected)
    assert_equal(through(TURNED, op), expected)


def test_a_batch_of_files_is_decoded_into_a_list():
    (batch,) = images(df.FromSequence([TURNED] * 2).batch(2).map([ops.Decode(), ops.FlipY()]))
    assert isinstance(batch, list)
    assert_equal(np.array(batch), [pillow_decode(TURNED)[::-1]] * 2)


def test_rows_that_come_decoded_pass_if_they_fit():
    image = picture(4, 5)
    assert_equal(through(Image.fromarray(image), ops.Decode()), image)
    with pytest.raises(df.SampleError, match="Decode failed: it needs the bytes"):
        through("cat.jpg", ops.Decode())


@pytest.mark.parametrize("optimize", [False, True])
def test_a_damaged_file_is_blamed_on_decode(optimize):
    data = encode(picture(90, 90))
    for bad in data[: len(data) // 2], b"not an image":
        with pytest.raises(df.SampleError) as caught:
            through(bad, [ops.Decode(), ops.Resize(8), ops.Normalize(0, 1)], optimize)
        assert caught.value.op == "Decode"
    assert ops.Decode(truncated="fill")(data[: len(data) // 2]).shape == (90, 90, 3)
    with pytest.raises(df.DataflowError, match="max_pixels"):
        ops.Decode(max_pixels=100)(data)


@pytest.mark.parametrize(
    "chain",
    [
        [ops.RandomResizedCrop(16, (0.5, 1))],
        [ops.Resize(24), ops.CenterCrop(20)],
        [ops.Crop(13, 7, 150, 201), ops.Rotate90(), ops.FlipX(), ops.Resize((30, 20))],
    ],
)
def test_reduce_gives_nearly_the_same_image_optimised_or_not(chain):
    y, x = np.mgrid[:203, :251]
    source = df.FromSequence([encode(np.dstack([x, y, x // 2 + y // 2]).astype(np.uint8))] * 3)
    reduced = source.map(ops.Decode(reduce=True)).map(chain)
    assert_exact(reduced)
    error = np.array(images(reduced), float) - images(source.map(chain))
    # On these ramps a shift by one source pixel would show as a mean of one level.
    assert 0 < np.abs(error).max() <= 5 and np.abs(error.mean(axis=(0, 1, 2))).max() < 0.5


@pytest.mark.parametrize("resize", [ops.RandomResizedCrop(16), ops.Resize(16)])
@pytest.mark.parametrize(
    "between",
    [
        [ops.ToLayout("CHW")],
        [ops.ToLayout("HWC")],
        [ops.ToLayout("C4HW4"), ops.ToLayout("WCH")],
        [ops.SplitChannels(), ops.CombineChannels()],
        [ops.ToLayout("CHW"), ops.FlipX()],
        [ops.FlipX(), ops.ToLayout("CHW")],
        [ops.NoOp()],
        [ops.Compose([ops.ToLayout("CHW")]), ops.NoOp()],
        [ops.PermuteDims(0, 1, 2)],
        [ops.ConvertEltype("uint8")],
    ],
)
def test_optimising_does_not_decide_whether_a_decode_is_reduced(between, resize):
    source = df.FromSequence([encode(picture(203, 251))] * 2)
    chain = [ops.Decode(reduce=True), *between, resize]
    assert_exact(source.map(chain))
    assert_exact(functools.reduce(df.Dataset.map, chain, source))


def test_reduce_does_nothing_without_a_shrink():
    for chain in [], [ops.Resize(15)], [ops.CacheImage(), ops.Resize(4)]:
        result = through(TURNED, [ops.Decode(reduce=True), *chain])
        assert distance(result, through(TURNED, [ops.Decode(), *chain])) == 0
