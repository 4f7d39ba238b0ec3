import numpy as np
import pytest

from dataflow import ops
from tests.support.chains import assert_equal, images, known, noise
from tests.support.pipelines import EXECUTORS, assert_same, epochs, executor_id


def test_permute_dims_moves_the_letters_of_a_tracked_layout():
    image = noise(2, 3, 4)
    assert_equal(ops.PermuteDims(2, 0, 1)(image), image.transpose(2, 0, 1))
    chain = [ops.ToLayout("HWC"), ops.PermuteDims(2, 0, 1), ops.FlipX()]
    assert known(2, 3, 4).map(chain).spec["image"].layout == "CHW"
    for source, result in zip(
        images(known(2, 3, 4)), images(known(2, 3, 4).map(chain)), strict=True
    ):
        assert_equal(result, source.transpose(2, 0, 1)[..., ::-1])


def test_reshape_is_in_c_order_and_forgets_the_layout():
    image = noise(2, 3, 4)
    assert_equal(ops.Reshape(-1, 8)(image[::-1]), image[::-1].reshape(3, 8))
    assert np.shares_memory(ops.Reshape(24)(image), image)
    spec = known(2, 3, 4).map([ops.ToLayout("CHW"), ops.Reshape(4, -1)]).spec["image"]
    assert (spec.shape, spec.layout) == ((4, 6), None)


def test_cache_image_is_contiguous():
    result = ops.CacheImage()(noise(4, 5)[::-1].T)
    assert_equal(result, noise(4, 5)[::-1].T)
    assert result.flags.c_contiguous


def test_alone_the_buffer_is_filled_and_returned():
    buffer = np.zeros((4, 5), np.uint8)
    assert ops.CacheImageInto(buffer)(noise(4, 5)) is buffer
    assert_equal(buffer, noise(4, 5))


@pytest.mark.parametrize(
    "options", [*EXECUTORS, {"num_workers": 0, "optimize": False}], ids=executor_id
)
def test_a_buffer_never_overwrites_a_result(options):
    def dataset(cache):
        return known(6, 6, 3, count=8).map([ops.Rotate(10, expand=False), cache, ops.FlipX()])

    into = ops.CacheImageInto(np.empty((6, 6, 3), np.uint8))
    assert_same(epochs(dataset(into), **options), epochs(dataset(ops.CacheImage()), num_workers=0))


def test_a_buffer_that_is_free_is_used_again():
    into = ops.Compose([ops.FlipX(), ops.CacheImageInto(np.empty((6, 6), np.uint8))])
    held = into(noise(6, 6))
    address = into(noise(6, 6, seed=1)).ctypes.data
    decoy = np.empty((6, 6), np.uint8)
    assert into(noise(6, 6, seed=2)).ctypes.data == address != decoy.ctypes.data
    assert_equal(held, noise(6, 6)[:, ::-1])
