import tracemalloc

import numpy as np

from dataflow import ops
from dataflow.optim import PointwiseFusionPass
from tests.support.chains import assert_equal, known, noise, rewrite


def peak_and_result(op, image):
    tracemalloc.start()
    try:
        result = op(image)
        return tracemalloc.get_traced_memory()[1], result
    finally:
        tracemalloc.stop()


def test_a_run_makes_no_full_size_intermediate_and_rounds_each_step():
    chain = [
        ops.ConvertEltype("float32"),
        ops.MapFun(np.sqrt),
        ops.FlipX(),
        ops.Normalize(0.1, 1.5),
        ops.ConvertEltype("uint8"),
        ops.MapFun(np.invert),
        ops.SplitChannels(),
    ]
    image = noise(1000, 1000, 3)
    (op,) = rewrite(PointwiseFusionPass(), known(*image.shape).map(chain)).ops
    fused_peak, result = peak_and_result(op, image)
    eager_peak, expected = peak_and_result(ops.Compose(chain), image)
    assert_equal(result, expected)
    assert fused_peak < 1.5 * image.nbytes and eager_peak > 8 * image.nbytes


def test_nothing_fuses_across_a_barrier():
    tree = known(4, 4).map([ops.MapFun(abs), ops.CacheImage(), ops.MapFun(abs)]).node
    assert PointwiseFusionPass().run(tree) == (tree, False)
