from functools import partial
from itertools import product

import numpy as np
import pytest
from PIL import Image

from dataflow.errors import OpError
from dataflow.kernels import native
from dataflow.kernels.resample.resize import Axis, resize, source_span, take
from tests.support import array_views
from tests.support.array_views import assert_writes, mapped, noise, path, pick, restrided  # noqa: F401

PILLOW = {"bilinear": Image.BILINEAR, "bicubic": Image.BICUBIC, "lanczos": Image.LANCZOS}
FILTERS = [*PILLOW, "area"]
SIZES = [((250, 300), (224, 224)), ((7, 9), (40, 31)), ((90, 700), (11, 13)), ((3000, 2), (1, 5))]
on_every_path = pytest.mark.usefixtures("path")


def half_pixel(n, m):
    return Axis(n, n / m, (n / m - 1) / 2, max(1, n / m), 0, m)


def resized(image, size, filter, antialias=True):
    out = np.empty((*size, image.shape[2]), image.dtype)
    resize(image, out, *map(half_pixel, image.shape, size), filter, antialias)
    return out


@on_every_path
@pytest.mark.parametrize(
    ("filter", "antialias", "expected"),
    [
        ("bilinear", False, [15]),
        ("bilinear", False, [5 / 3, 15, 85 / 3]),
        ("bilinear", True, [50 / 7, 160 / 7]),
        ("bilinear", True, [0, 2.5, 7.5, 12.5, 17.5, 22.5, 27.5, 30]),
        ("area", False, [2.5, 15, 27.5]),
    ],
)
def test_worked_values(filter, antialias, expected):
    row, size = np.float32([0, 10, 20, 30]).reshape(1, 4, 1), (1, len(expected))
    assert resized(row, size, filter, antialias).ravel() == pytest.approx(expected, abs=1e-5)
    levels = resized(row.astype(np.uint8), size, filter, antialias)
    assert levels.ravel().tolist() == [int(value + 0.5) for value in expected]


@pytest.mark.parametrize("filter", PILLOW)
@pytest.mark.parametrize(("before", "after"), SIZES)
def test_antialiasing_matches_pillow(filter, before, after):
    def pillow(array):
        wide = Image.fromarray(array).resize((after[1], before[0]), PILLOW[filter])
        return np.array(wide.resize(after[::-1], PILLOW[filter]), float)

    rng = np.random.default_rng(0)
    image, floats = noise(rng, (*before, 3)), noise(rng, (*before, 1), np.float32)
    error = np.abs(resized(image, after, filter) - pillow(image))
    assert error.max() <= (1 if filter == "bilinear" else 2)
    assert error.mean() < 0.03
    assert np.abs(resized(floats, after, filter)[..., 0] - pillow(floats[..., 0])).max() < 1e-5


@pytest.mark.parametrize(
    ("filter", "mode"),
    [("bilinear", "INTER_LINEAR"), ("bicubic", "INTER_CUBIC"), ("area", "INTER_AREA")],
)
@pytest.mark.parametrize("size", [(17, 23), (40, 9), (1, 1)])
@pytest.mark.needs("cv2")
def test_without_antialiasing_it_matches_opencv(filter, mode, size):
    import cv2

    image = noise(np.random.default_rng(0), (41, 30, 3), np.float32)
    expected = cv2.resize(image, size[::-1], interpolation=getattr(cv2, mode))
    assert np.abs(resized(image, size, filter, antialias=False) - expected).max() < 1e-5


@on_every_path
@pytest.mark.parametrize("length", [100, 127, 6554, 40000])
def test_fine_stripes_shrink_to_their_mean(length):
    stripes = np.resize(np.uint8([0, 254]), (1, length, 1))
    assert abs(resized(stripes, (1, 1), "area").item() - stripes.mean()) < 1


@on_every_path
@pytest.mark.parametrize("filter", FILTERS)
def test_an_equal_size_and_a_flat_image_are_unchanged(filter):
    image = noise(np.random.default_rng(0), (9, 11, 3))
    assert np.array_equal(resized(image, (9, 11), filter), image)
    assert (resized(np.full_like(image, 255), (4, 30), filter) == 255).all()


@on_every_path
@pytest.mark.parametrize("filter", PILLOW)
def test_far_outside_the_source_no_weight_runs_wild(filter):
    row, out = np.uint8([100, 120]).reshape(1, 2, 1), np.empty((1, 2, 1), np.uint8)
    for widen in np.linspace(1, 1.5, 51):
        resize(row, out, half_pixel(1, 1), Axis(2, 20.0, -9.0, widen, 0, 2), filter, True)
        assert np.abs(out - row.astype(int)).max() < 10, widen


def random_axis(rng, length):
    count = pick(rng, [1, *rng.integers(1, 40, 5).tolist()])
    if rng.random() < 0.6:
        return half_pixel(length, count)
    scale = pick(rng, [0, 1, -1, *rng.uniform(-3, 6, 5)])
    offset = pick(rng, [0, -1, *rng.uniform(-5, length + 5, 3)])
    return Axis(length, scale, offset, pick(rng, [max(1, abs(scale)), 1, 21, 64, 70]), 0, count)


def test_paths_strides_and_windows_give_the_same_bytes(use_kernels):
    for seed in range(600):
        rng = np.random.default_rng(seed)
        shape = array_views.random_shape(rng, pick(rng, [45, 45, 200]))
        image = noise(rng, shape, pick(rng, [np.uint8, np.uint8, np.float32]))
        axes = [random_axis(rng, length) for length in shape[:2]]
        how = {"filter": pick(rng, FILTERS), "antialias": rng.random() < 0.5}
        whole = np.empty((axes[0].count, axes[1].count, shape[2]), image.dtype)
        use_kernels("portable")
        resize(image, whole, *axes, **how)

        starts = [pick(rng, [0, int(rng.integers(axis.count))]) for axis in axes]
        rows, columns = (
            axis._replace(start=start, count=max(1, axis.count - start - pick(rng, [0, 2])))
            for axis, start in zip(axes, starts, strict=True)
        )
        (top, bottom), (left, right) = source_span(rows, **how), source_span(columns, **how)
        table = array_views.random_table(rng, image)
        window = whole[starts[0] :, starts[1] :][: rows.count, : columns.count]
        for name in native.PATHS:
            use_kernels(name)
            part = restrided(rng, image[top:bottom, left:right])
            place = {"rows": rows, "columns": columns, "origin": (top, left), "table": table}
            write = partial(resize, part, **place, **how)
            assert_writes(rng, write, mapped(window, table), (seed, name))


@on_every_path
def test_take_matches_indexing():
    for seed in range(200):
        rng = np.random.default_rng(seed)
        image = noise(rng, array_views.random_shape(rng), pick(rng, [np.uint8, np.uint8, np.int64]))
        rows, columns = (rng.integers(n, size=rng.integers(1, 30)) for n in image.shape[:2])
        table = array_views.random_table(rng, image)
        write = partial(take, restrided(rng, image), rows=rows, columns=columns, table=table)
        assert_writes(rng, write, mapped(image[np.ix_(rows, columns)], table), seed)


@on_every_path
def test_bad_arguments_are_refused():
    image, out = np.zeros((8, 8, 3), np.uint8), np.zeros((4, 4, 3), np.uint8)
    axis = half_pixel(8, 4)
    with pytest.raises(OpError, match="int32, and only uint8 and float32"):
        resized(image.astype(np.int32), (4, 4), "bilinear")
    with pytest.raises(ValueError, match="lacks pixels"):
        resize(image[1:], out, axis, axis, "bilinear", True, origin=(1, 0))
    for scale in (np.nan, np.inf, 1e300):
        with pytest.raises(ValueError, match="out of range"):
            resize(image, out, axis, axis._replace(scale=scale), "bilinear", True)
    for index in (-1, 8):
        with pytest.raises(ValueError, match="outside the source"):
            take(image, out, np.arange(4), np.array([0, 1, 2, index]))


@pytest.mark.parametrize("width", [224, 232, 225])
@pytest.mark.parametrize("skew", [0, 4, 32])
@pytest.mark.parametrize("planar", [False, True])
@pytest.mark.parametrize("step", [1, -1])
def test_a_large_normalised_output_is_right_at_any_alignment(width, skew, planar, step):
    """Rows of whole cache lines are written past the cache, and all others through it."""
    image, table = noise(np.random.default_rng(0), (130, 300, 3)), array_views.normalising()
    expected = mapped(resized(image, (100, width), "bilinear"), table)
    memory = np.zeros(expected.nbytes + 192, np.uint8)
    start = 64 + -memory.ctypes.data % 64 + skew
    items = memory[start : start + expected.nbytes].view(np.float32)
    out = items.reshape(3, 100, -1).transpose(1, 2, 0) if planar else items.reshape(100, -1, 3)
    axes = half_pixel(130, 100), half_pixel(300, width)
    resize(image, out[:, ::step], *axes, "bilinear", True, table=table)
    assert np.array_equal(out[:, ::step], expected)
    assert not memory[:start].any() and not memory[start + expected.nbytes :].any()


@pytest.mark.parametrize("filter", FILTERS)
@pytest.mark.parametrize("length", [1, 17, 70, 71, 105, 139, 140, 141, 160])
def test_short_sums_hold_the_largest_values_at_any_scale(filter, length, use_kernels):
    """Up to a reduction by two, vectors add up in 16 bits, across and down."""
    image = np.random.default_rng(0).integers(2, size=(length, length, 3), dtype=np.uint8) * 255
    image[:, :3], image[:3] = 0, 255
    use_kernels("python")
    expected = resized(image, (70, 70), filter)
    use_kernels("auto")
    in_planes = np.ascontiguousarray(image.transpose(2, 0, 1)).transpose(1, 2, 0)
    out = np.empty((3, 70, 70), np.uint8).transpose(1, 2, 0)
    for source, view in product([image, in_planes], [out, out[:, ::-1], np.empty_like(expected)]):
        resize(source, view, *[half_pixel(length, 70)] * 2, filter, True)
        assert np.array_equal(view, expected)


def test_short_sums_hold_for_any_four_weights(use_kernels):
    """Stripes are the worst case: they meet all the weights that were rounded the same way."""
    stripes = np.zeros((1000, 3), np.uint8)
    stripes[::2, 0], stripes[1::2, 1], stripes[:, 2] = 255, 255, 255
    across = np.tile(stripes, (32, 1, 1))
    for image, size in [(across, (32, 517)), (across.swapaxes(0, 1).copy(), (517, 32))]:
        use_kernels("python")
        expected = resized(image, size, "bilinear")
        use_kernels("auto")
        assert np.array_equal(resized(image, size, "bilinear"), expected)
