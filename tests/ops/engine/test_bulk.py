import pytest

from dataflow import ops
from tests.support.chains import assert_exact, known, optimized
from tests.support.pipelines import MEAN, STD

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
