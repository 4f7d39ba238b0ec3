import numpy as np
import pytest

from dataflow import ops
from dataflow.optim import LayoutPass
from tests.support.chains import assert_exact, images, known, rewrite

CHW, HWC, FLIP, RESIZE = ops.ToLayout("CHW"), ops.ToLayout("HWC"), ops.FlipX(), ops.Resize((8, 8))


@pytest.mark.parametrize(
    ("chain", "expected"),
    [
        ([CHW, FLIP, RESIZE], [FLIP, RESIZE, CHW]),
        ([CHW, HWC], [ops.NoOp()]),
        ([ops.SplitChannels(), ops.CombineChannels("rgb"), FLIP], [FLIP]),
        ([CHW, ops.ToLayout("C4HW4"), ops.ToLayout("WHC")], [ops.ToLayout("WHC")]),
    ],
)
def test_conversions_move_to_the_end_and_cancel(chain, expected):
    dataset = known(4, 5, 3).map(chain)
    assert list(rewrite(LayoutPass(), dataset).ops) == expected
    assert_exact(dataset)


def test_without_cancelling_the_op_is_only_wrapped():
    tree = rewrite(LayoutPass(cancel=False), known(4, 5, 3).map([CHW, FLIP]))
    assert tree.ops == (CHW, HWC, FLIP, CHW)


def test_repacking_an_array_from_outside_zeroes_its_padding():
    chain = [ops.ToLayout("HWC", "C4HW4", channels=3), ops.ToLayout("C4HW4")]
    source = known(1, 2, 2, 4)
    assert LayoutPass().run(source.map(chain).node)[1] is False
    assert np.array(images(source))[..., 3].any()
    assert not np.array(images(source.map(chain)))[..., 3].any()
