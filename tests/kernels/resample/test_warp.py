import math
from functools import partial

import numpy as np
import pytest
from PIL import Image

from dataflow.errors import OpError
from dataflow.kernels import native
from dataflow.kernels.resample.warp import remap, source_region, warp
from tests.support import array_views
from tests.support.array_views import assert_writes, mapped, noise, path, pick, restrided  # noqa: F401

PILLOW = {"nearest": Image.NEAREST, "bilinear": Image.BILINEAR, "bicubic": Image.BICUBIC}
IDENTITY = (1, 0, 0, 0, 1, 0, 0, 0, 1)
on_every_path = pytest.mark.usefixtures("path")


def shift(x, y):
    return np.array([[1, 0, x], [0, 1, y], [0, 0, 1.0]])


def turning(degrees, before, after, scale=1.0):
    """The matrix that turns an image of size `before` about its centre, onto size `after`."""
    cos, sin = scale * math.cos(math.radians(degrees)), scale * math.sin(math.radians(degrees))
    turn = np.array([[cos, -sin, 0], [sin, cos, 0], [0, 0, 1]])
    to_centre = shift((1 - after[1]) / 2, (1 - after[0]) / 2)
    return shift((before[1] - 1) / 2, (before[0] - 1) / 2) @ turn @ to_centre


def flat(matrix):
    return np.ravel(matrix).tolist()


def warped(image, size, matrix, interpolation="bilinear", fill=0, **options):
    out = np.empty((*size, image.shape[2]), image.dtype)
    warp(image, out, flat(matrix), interpolation, fill=fill, **options)
    return out


@on_every_path
def test_worked_values():
    image = np.arange(10, 100, 10, dtype=np.uint8).reshape(3, 3, 1)
    assert warped(image, (5, 5), turning(45, (3, 3), (5, 5)))[..., 0].tolist() == [
        [0, 0, 30, 0, 0],
        [0, 20, 36, 60, 0],
        [10, 22, 50, 78, 90],
        [0, 40, 64, 80, 0],
        [0, 0, 70, 0, 0],
    ]
    sheared = warped(image, (3, 3), (1, 1, -1, 0, 1, 0, 0, 0, 1))
    assert sheared[..., 0].tolist() == [[0, 10, 20], [40, 50, 60], [80, 90, 0]]
    row = np.float32([0, 10, 20, 30]).reshape(1, 4, 1)
    assert flat(warped(row, (1, 4), turning(0, (1, 4), (1, 4), 0.5))) == [7.5, 12.5, 17.5, 22.5]
    assert flat(warped(row, (1, 4), turning(0, (1, 4), (1, 4), 2), fill=-1)) == [-1, 5, 25, -1]
    assert flat(warped(row, (1, 4), turning(0, (1, 4), (1, 4), 2), fill=None)) == [0, 5, 25, 30]


@on_every_path
@pytest.mark.parametrize("interpolation", PILLOW)
def test_a_quarter_turn_is_exact(interpolation):
    image = noise(np.random.default_rng(0), (20, 31, 3))
    turned = warped(image, (31, 20), turning(90, (20, 31), (31, 20)), interpolation)
    assert np.array_equal(turned, np.rot90(image))


@on_every_path
@pytest.mark.parametrize("error", [-1e-12, 0, 1e-12])
@pytest.mark.parametrize("w", [1, 2])
def test_a_half_rounds_up_despite_float_error(error, w):
    row = np.uint8([1, 2, 3]).reshape(1, 3, 1)
    assert flat(warped(row, (1, 5), w * shift(error - 1.5, 0), "nearest")) == [0, 1, 2, 3, 0]


@pytest.mark.parametrize("interpolation", PILLOW)
@pytest.mark.parametrize("tilt", [0, 0.002])
@pytest.mark.parametrize("dtype", [np.uint8, np.float32])
def test_it_matches_pillow(interpolation, tilt, dtype):
    image = noise(np.random.default_rng(0), (60, 300, 3 if dtype == np.uint8 else 1), dtype)
    matrix = turning(17, (60, 300), (90, 330), 0.93) @ [[1, 0, 0], [0, 1, 0], [tilt, -tilt, 1]]
    # Pillow puts pixel centres on halves. Its perspective form computes in double precision.
    theirs = shift(0.5, 0.5) @ matrix @ shift(-0.5, -0.5)
    expected = Image.fromarray(image.squeeze()).transform(
        (330, 90), Image.PERSPECTIVE, flat(theirs / theirs[2, 2])[:8], PILLOW[interpolation]
    )
    error = warped(image, (90, 330), matrix, interpolation).squeeze() - np.array(expected, float)
    if dtype == np.float32 or interpolation == "nearest":
        assert np.abs(error).max() < 1e-5
    else:
        # Pillow truncates where we round.
        assert set(np.unique(error)) == {0, 1}


@on_every_path
def test_widening_stops_aliasing():
    board = (np.indices((256, 256, 1)).sum(axis=0) % 2 * 255).astype(np.uint8)
    matrix = turning(10, (256, 256), (64, 64), 4)
    assert np.ptp(warped(board, (64, 64), matrix)[16:48, 16:48]) > 200
    middle = warped(board, (64, 64), matrix, widen=(4, 4))[16:48, 16:48]
    assert middle.min() >= 124 and middle.max() <= 131


def test_widening_moves_nothing_and_blends_in_no_fill():
    ramp = (np.indices((90, 120, 1)) * np.reshape([2, 1, 0], (3, 1, 1, 1))).sum(0, np.float32)
    matrix = turning(20, (90, 120), (30, 50)) @ np.diag([2.0, 3.0, 1.0]) @ shift(-12, -10)
    plain = warped(ramp, (30, 50), matrix, fill=-1000)
    wide = warped(ramp, (30, 50), matrix, fill=-1000, widen=(3, 2))
    assert np.array_equal(plain == -1000, wide == -1000)
    assert np.abs(wide - plain).max() < 2
    assert np.abs(wide - plain)[10:20, 15:35].max() < 1e-3


@on_every_path
@pytest.mark.parametrize("w", [1, 3])
def test_what_a_canvas_cut_off_stays_cut_off(w):
    image = noise(np.random.default_rng(0), (20, 30, 3))
    expected = np.tile(np.uint8([1, 2, 3]), (20, 30, 1))
    expected[5:12, 4:25] = image[5:12, 4:25]
    bounds = [(flat(w * shift(-4, -5)), (7, 99)), (IDENTITY, (99, 25))]
    assert np.array_equal(
        warped(image, (20, 30), IDENTITY, fill=(1, 2, 3), bounds=bounds), expected
    )


def random_matrix(rng, before, after):
    kind = rng.integers(8)
    if kind == 0:
        return shift(*rng.integers(-6, 6, 2) / pick(rng, [1, 1, 2]))
    if kind == 1:
        return rng.choice([0, 0, 1, -1, 0.5, 1e-30, 1e30], (3, 3))
    matrix = turning(
        pick(rng, [0, 90, *rng.uniform(0, 360, 4)]), before, after, rng.uniform(0.2, 2)
    )
    if kind < 4:
        matrix[2, :2] = rng.normal(0, 0.02, 2)
    return matrix


def test_paths_strides_and_windows_give_the_same_bytes(use_kernels):
    for seed in range(700):
        rng = np.random.default_rng(seed)
        shape, interpolation = array_views.random_shape(rng), pick(rng, list(PILLOW))
        masks = [np.int16, np.int64] if interpolation == "nearest" else []
        image = noise(rng, shape, pick(rng, [np.uint8, np.uint8, np.float32, *masks]))
        size = int(rng.integers(1, 20)), pick(rng, [*rng.integers(1, 60, 7).tolist(), 259])
        matrix = flat(random_matrix(rng, shape, size))
        options = {
            "fill": pick(rng, [None, 9, noise(rng, shape[2], image.dtype)]),
            "widen": pick(rng, [(1.0, 1.0)] * 4 + [(1.0, 2.5), (1.7, 1.2)]),
            "bounds": [(flat(random_matrix(rng, size, size)), size)] * pick(rng, [0, 0, 1]),
        }
        use_kernels("portable")
        whole = warped(image, size, matrix, interpolation, **options)

        start = tuple(pick(rng, [0, int(rng.integers(n))]) for n in size)
        window = whole[start[0] :, start[1] :][: pick(rng, [3, 99]), : pick(rng, [9, 999])]
        top, left, height, width = source_region(
            matrix, interpolation, shape[:2], start, window.shape[:2], options["widen"]
        )
        table = array_views.random_table(rng, image)
        options |= {"size": shape[:2], "origin": (top, left), "start": start, "table": table}
        for name in native.PATHS:
            use_kernels(name)
            part = restrided(rng, image[top : top + height, left : left + width])
            write = partial(warp, part, matrix=matrix, interpolation=interpolation, **options)
            assert_writes(rng, write, mapped(window, table), (seed, name))


def test_the_source_region_is_tight():
    matrix = flat(shift(10.25, 20.25))
    assert source_region(matrix, "nearest", (99, 99), (1, 2), (5, 6)) == (21, 12, 5, 6)
    assert source_region(matrix, "bilinear", (99, 99), (1, 2), (5, 6)) == (21, 12, 6, 7)
    assert source_region(matrix, "bicubic", (99, 99), (1, 2), (5, 6)) == (20, 11, 8, 9)
    assert source_region(matrix, "bicubic", (4, 4), (1, 2), (5, 6)) == (3, 3, 1, 1)


@on_every_path
@pytest.mark.parametrize("interpolation", PILLOW)
def test_remap_agrees_with_a_matrix(interpolation):
    for seed in range(40):
        rng = np.random.default_rng(seed)
        image = noise(rng, array_views.random_shape(rng), pick(rng, [np.uint8, np.float32]))
        # Sixteenths are exact in float32, so both forms name the same positions.
        (a, b, c), (d, e, f) = rng.integers(-8, 24, (2, 3)) / 16
        y, x = np.indices((9, pick(rng, [5, 21, 270])), np.float32)
        expected = warped(image, y.shape, (a, b, c, d, e, f, 0, 0, 1), interpolation, None)
        maps = {"ys": d * x + e * y + f, "xs": a * x + b * y + c}
        write = partial(remap, restrided(rng, image), **maps, interpolation=interpolation)
        assert_writes(rng, write, expected, seed)


@on_every_path
def test_wild_coordinates_read_the_edge():
    row, out = np.uint8([1, 2, 3]).reshape(1, 3, 1), np.zeros((1, 12, 1), np.uint8)
    xs = np.float32([[np.nan, -np.inf, np.inf, 1e30] * 3])
    remap(row, out, xs, xs)
    assert flat(out) == [1, 1, 3, 3] * 3


@on_every_path
def test_bad_arguments_are_refused():
    image = np.zeros((4, 4, 1), np.uint8)
    with pytest.raises(OpError, match="int64"):
        warped(image.astype(np.int64), (4, 4), IDENTITY)
    with pytest.raises(ValueError, match="not finite"):
        warped(image, (4, 4), shift(np.nan, 0))
    with pytest.raises(ValueError, match="out of range"):
        warped(image, (4, 4), IDENTITY, start=(0, 2**40))
    with pytest.raises(OpError, match="shrinks by 1e\\+06"):
        warped(image, (4, 4), IDENTITY, widen=(1e6, 1e6))
