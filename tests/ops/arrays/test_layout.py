import itertools

import numpy as np
import pytest

import dataflow as df
from dataflow import ops
from tests.support.chains import assert_equal, images, known, noise, through


@pytest.mark.parametrize("letters", ["HWC", "NHWC"])
def test_every_order_is_a_transpose(letters):
    image = noise(*range(2, 2 + len(letters)))
    for order in map("".join, itertools.permutations(letters)):
        moved = ops.ToLayout(order)(image)
        assert_equal(moved, np.einsum(f"{letters}->{order}", image))
        assert_equal(ops.ToLayout(letters, order)(moved), image)


def test_split_and_combine():
    image = noise(4, 5, 3)
    planes = ops.SplitChannels()(image)
    assert_equal(planes, image.transpose(2, 0, 1))
    assert np.shares_memory(planes, image)
    assert_equal(ops.CombineChannels("rgb")(planes), image)
    assert_equal(ops.SplitChannels()(image[..., 0]), planes[:1])


def test_packing_pads_with_zeros_and_unpacking_drops_them():
    array = np.arange(1, 11).reshape(1, 5, 1, 2)
    packed = ops.ToLayout("NC4HW4", "NCHW")(array)
    assert packed.shape == (1, 2, 1, 2, 4)
    assert packed.ravel("K").tolist() == [1, 3, 5, 7, 2, 4, 6, 8, 9, 0, 0, 0, 10, 0, 0, 0]
    assert_equal(ops.ToLayout("NCHW", "NC4HW4", channels=5)(packed), array)
    with pytest.raises(df.DataflowError, match="true number of channels"):
        ops.ToLayout("NCHW", "NC4HW4")(packed)


@pytest.mark.parametrize("optimize", [False, True])
def test_the_true_channels_travel_through_batching(optimize):
    source = known(2, 3, 5)
    dataset = source.map(ops.ToLayout("C4HW4")).batch(3).map([ops.FlipY(), ops.ToLayout("NHWC")])
    assert_equal(images(dataset, optimize)[0], images(source.batch(3))[0][:, ::-1])


@pytest.mark.parametrize("optimize", [False, True])
@pytest.mark.parametrize("layout", ["CHW", "WCH", "C4HW4"])
def test_image_ops_give_back_the_layout_and_see_no_padding(layout, optimize):
    image = noise(6, 9, 3)
    chain = [ops.FlipX(), ops.Resize((4, 5)), ops.Normalize((1, 2, 3), 2)]
    expected = ops.Compose([*chain, ops.ToLayout(layout)])(image)
    for first in ops.ToLayout(layout), ops.ToLayout(layout, channels=3):
        assert_equal(through(image, [first, *chain], optimize), expected)
    assert_equal(ops.Compose([ops.ToLayout(layout), *chain])(image), expected)


@pytest.mark.parametrize("optimize", [False, True])
def test_channels_that_no_spec_knows_travel_with_the_sample(optimize):
    image, source = noise(2, 3, 5), df.FromSequence([noise(2, 3, 5)] * 2)
    pack, unpack, three = (
        ops.ToLayout("C4HW4"),
        ops.ToLayout("HWC"),
        ops.MapFun(lambda p: p[..., :3]),
    )
    for dataset, expected in [
        (source.map([ops.FlipX(), pack]).map(ops.CacheImage()).map(unpack), image[:, ::-1]),
        (source.map(ops.Compose([pack, three, ops.FlipY()])).map(unpack), image[::-1, :, :3]),
        (
            source.batch(2).map([ops.ToLayout("NC4HW4"), ops.FlipY(), ops.ToLayout("NHWC")]),
            np.stack([image[::-1]] * 2),
        ),
    ]:
        assert_equal(images(dataset, optimize)[0], expected)
    unpack = ops.ToLayout("NHWC")
    assert_equal(images(source.map(pack).batch(2).map(unpack), optimize)[0][1], image)
    mixed = df.FromSequence([noise(2, 3, 3), noise(2, 3, 4)])
    with pytest.raises(df.DataflowError, match="give it as channels"):
        images(mixed.map(pack).batch(2).map(unpack), optimize)


def test_a_source_that_contradicts_the_tracked_layout_is_refused():
    with pytest.raises(df.DataflowError, match="needs the layout HWC, but the array is CHW"):
        known(3, 3, 3).map([ops.SplitChannels(), ops.SplitChannels()]).loader()


def test_a_layout_is_tracked_after_a_callable_and_through_batching():
    dataset = known(2, 4, 3).map([np.negative, ops.ToLayout("CHW")]).batch(3).map(ops.FlipX())
    assert_equal(
        images(dataset)[0], -images(known(2, 4, 3).batch(3))[0].transpose(0, 3, 1, 2)[..., ::-1]
    )


@pytest.mark.parametrize(
    ("order", "shape", "dtype", "at", "values"),
    [
        ("NCHW", (2, 5, 3, 4), np.int32, (1, 2, 3), [71, 83, 95, 107, 119]),
        ("CHNW", (5, 3, 2, 4), np.float32, (1, 0, 2), [6, 30, 54, 78, 102]),
    ],
)
def test_feature_encode_and_decode(order, shape, dtype, at, values):
    array = np.arange(120, dtype=dtype).reshape(shape)
    encoded = ops.FeatureEncode(order)(array)
    assert_equal(encoded, np.einsum(f"{order}->NHWC", array))
    assert encoded.shape == (2, 3, 4, 5) and encoded[at].tolist() == values
    assert_equal(ops.FeatureDecode(order)(encoded), array)
    assert_equal(through(array, [ops.FeatureEncode(order), ops.FeatureDecode(order)]), array)


@pytest.mark.parametrize("optimize", [False, True])
@pytest.mark.parametrize("op", [ops.CenterCrop(2), ops.ToLayout("CHW"), ops.ToLayout("HWC")])
def test_a_users_image_that_looks_like_torchs_needs_its_layout_named(op, optimize):
    planes = noise(3, 16, 20)
    with pytest.raises(df.DataflowError, match=r'ToLayout\("CHW", "CHW"\)'):
        through(planes, [op, ops.FlipX()], optimize)
    for layout, shape in ("CHW", (3, 2, 2)), ("HWC", (2, 2, 20)):
        named = [ops.ToLayout(layout, layout), ops.CenterCrop(2)]
        assert through(planes, named, optimize).shape == shape
    assert op(planes).shape == images(known(3, 16, 20).map(op))[0].shape
