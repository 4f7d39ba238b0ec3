from functools import partial

import numpy as np
import pytest

from dataflow.errors import OpError
from dataflow.kernels.resample.copy import copy, copy_past_cache, copy_windows
from tests.support import array_views
from tests.support.array_views import assert_writes, mapped, noise, path, pick, restrided  # noqa: F401

pytestmark = pytest.mark.usefixtures("path")
DTYPES = [np.uint8] * 6 + [np.float32, np.int16, np.int64, np.complex128]


def test_any_strides_dtype_and_table():
    for seed in range(1000):
        rng = np.random.default_rng(seed)
        image = noise(rng, array_views.random_shape(rng), pick(rng, DTYPES))
        table = array_views.random_table(rng, image)
        write = partial(copy, restrided(rng, image), table=table)
        assert_writes(rng, write, mapped(image, table), seed)


@pytest.mark.parametrize("width", [1023, 1024, 1027, 2100])
def test_long_rows_are_normalised_into_planes(width):
    image, table = noise(np.random.default_rng(0), (2, width, 3)), array_views.normalising()
    out = np.empty((3, 2, width), np.float32).transpose(1, 2, 0)
    copy(image, out[:, ::-1], table)
    assert np.array_equal(out, mapped(image[:, ::-1], table))


def test_a_table_that_is_one_bit_from_normalising_is_still_obeyed():
    image = np.arange(256, dtype=np.uint8).repeat(3).reshape(1, 256, 3)
    out = np.empty(image.shape, np.float32)
    for level in range(256):
        table = array_views.normalising()
        table.view(np.int32)[level % 3, level] += 1
        copy(image, out, table)
        assert np.array_equal(out[0].T, table)


def test_empty_arrays_and_objects():
    copy(np.empty((0, 2, 3)), np.empty((0, 2, 3)))
    out = np.empty((1, 2, 1), object)
    copy(np.array([[["a"], [{}]]], object), out)
    assert out.ravel().tolist() == ["a", {}]


def test_windows_match_padding_and_slicing():
    for seed in range(100):
        rng = np.random.default_rng(seed)
        height, width, channels = array_views.random_shape(rng, 20)
        dtype, fill = pick(rng, DTYPES[:-1]), rng.integers(256, size=channels)
        count = pick(rng, [1, 3, 3, 70])
        images = [noise(rng, (*rng.integers(1, 30, 2), channels), dtype) for _ in range(count)]
        windows = np.hstack([rng.integers(-6, 30, (count, 2)), rng.choice([1, -1], (count, 2))])
        table = array_views.random_table(rng, images[0])
        out_dtype = dtype if table is None else table.dtype
        outs = [
            array_views.random_view(rng, (height, width, channels), out_dtype)[0] for _ in images
        ]
        copy_windows([restrided(rng, image) for image in images], outs, windows, fill, table)
        for image, out, (top, left, down, across) in zip(images, outs, windows, strict=True):
            canvas = np.tile(fill.astype(dtype), (100, 100, 1))
            canvas[40 : 40 + image.shape[0], 40 : 40 + image.shape[1]] = image
            expected = canvas[40 + top :: down, 40 + left :: across][:height, :width]
            assert np.array_equal(out, mapped(expected, table)), seed


@pytest.mark.parametrize(("fill", "level"), [(2.5, 3), (-4, 0), (300, 255), (np.float32(7), 7)])
def test_a_fill_is_rounded_and_clipped(fill, level):
    out = np.zeros((1, 2, 2, 3), np.uint8) + 1
    copy_windows(np.zeros_like(out), out, np.array([[9, 9, 1, 1]]), fill)
    assert (out == level).all()


def test_mismatched_arguments_are_refused():
    image = np.zeros((2, 2, 3), np.uint8)
    with pytest.raises(ValueError, match="shape"):
        copy(image, np.zeros((2, 3, 3), np.uint8))
    with pytest.raises(ValueError, match="int8"):
        copy(image, image.astype(np.int8))
    with pytest.raises(ValueError, match="table"):
        copy(image, image.copy(), np.zeros((1, 256), np.uint8))
    with pytest.raises(ValueError, match="steps"):
        copy_windows([image], [image.copy()], np.array([[0, 0, 2, 1]]), 0)
    with pytest.raises(OpError, match="2 values, but the image has 3 channels"):
        copy_windows([image], [image.copy()], np.array([[0, 0, 1, 1]]), (1, 2))


@pytest.mark.parametrize("width", [224, 225])
@pytest.mark.parametrize("skew", [0, 4])
@pytest.mark.parametrize("planar", [False, True])
def test_a_large_normalised_copy_is_right_at_any_alignment(width, skew, planar):
    """Whole cache lines are written past the cache, and all others through it."""
    image, table = noise(np.random.default_rng(0), (101, width, 3)), array_views.normalising()
    expected = mapped(image, table)
    memory = np.zeros(expected.nbytes + 192, np.uint8)
    start = 64 + -memory.ctypes.data % 64 + skew
    items = memory[start : start + expected.nbytes].view(np.float32)
    out = items.reshape(3, 101, -1).transpose(1, 2, 0) if planar else items.reshape(101, -1, 3)
    copy(image, out, table)
    assert np.array_equal(out, expected)
    assert not memory[:start].any() and not memory[start + expected.nbytes :].any()


@pytest.mark.parametrize("dtype", ["uint8", "float32", "datetime64[s]", "object", "i2,f8"])
@pytest.mark.parametrize("step", [1, -1])
def test_a_copy_past_the_cache_is_an_assignment(dtype, step):
    values = np.arange(200_001).astype(dtype)
    for skew in (0, 1, 7):
        memory = np.zeros(len(values) + 8, dtype)
        expected = memory.copy()
        expected[skew : skew + len(values)] = values[::step]
        copy_past_cache(values[::step], memory[skew : skew + len(values)])
        assert np.array_equal(memory, expected)
    expected[3:] = expected[:-3]
    copy_past_cache(memory[:-3], memory[3:])
    assert np.array_equal(memory, expected)
