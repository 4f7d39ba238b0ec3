import numpy as np
import pytest
from PIL import Image

import dataflow as df
from dataflow import ops
from tests.support.chains import assert_equal, distance, images, known, noise

SQUARE = np.arange(10, 100, 10, dtype=np.uint8).reshape(3, 3)
ROW = np.array([[0, 10, 20, 30]], np.float32)
TURNED = [[0, 0, 30, 0, 0], [0, 20, 36, 60, 0], [10, 22, 50, 78, 90], [0, 40, 64, 80, 0]]


@pytest.mark.parametrize(
    ("image", "op", "expected"),
    [
        (SQUARE, ops.Rotate(45), [*TURNED, [0, 0, 70, 0, 0]]),
        (SQUARE, ops.ShearX(45, expand=False), [[0, 10, 20], [40, 50, 60], [80, 90, 0]]),
        (SQUARE, ops.ShearY(45, expand=False), [[0, 20, 60], [10, 50, 90], [40, 80, 0]]),
        (ROW, ops.Zoom(2), [[7.5, 12.5, 17.5, 22.5]]),
        (ROW, ops.Zoom(0.5, fill=-1), [[-1, 5, 25, -1]]),
        (ROW, ops.Zoom(0.5, border="replicate"), [[0, 5, 25, 30]]),
        (ROW, ops.Zoom(0.5, interpolation="nearest", fill=-1), [[-1, 10, 30, -1]]),
        (ROW, ops.Scale(2), [[0, 2.5, 7.5, 12.5, 17.5, 22.5, 27.5, 30]] * 2),
    ],
)
def test_worked_values(image, op, expected):
    assert_equal(op(image), expected)


@pytest.mark.parametrize(
    ("op", "size"),
    [
        (ops.Rotate(30), (188, 224)),
        (ops.ShearX(20), (100, 238)),
        (ops.ShearY(20), (174, 200)),
        (ops.Rotate(90, expand=False), (100, 200)),
        (ops.Scale(0.125, 1e-6), (13, 1)),
    ],
)
def test_sizes_are_known_in_advance(op, size):
    assert op(noise(100, 200)).shape == known(100, 200).map(op).spec["image"].shape == size


@pytest.mark.parametrize("expand", [False, True])
@pytest.mark.parametrize("degrees", [7, 30, -45.5, 100, 260, 400.1])
def test_rotate_is_within_a_level_of_pillow(degrees, expand):
    image = noise(37, 52, 3)
    expected = Image.fromarray(image).rotate(degrees, Image.BILINEAR, expand, fillcolor=(9, 8, 7))
    assert distance(ops.Rotate(degrees, expand=expand, fill=(9, 8, 7))(image), expected) <= 1


@pytest.mark.parametrize("turns", range(-4, 6))
def test_a_multiple_of_90_degrees_is_a_view(turns):
    image = noise(4, 7, 3)
    result = ops.Rotate(90 * turns)(image)
    assert_equal(result, np.rot90(image, turns))
    assert np.shares_memory(result, image)


def scaled_sizes(op):
    return {image.shape for image in images(known(10, 10, count=120).map(op))}


def test_a_tuple_is_a_range_and_a_list_is_a_choice():
    assert scaled_sizes(ops.Scale((0.5, 1))) == {(n, n) for n in range(5, 11)}
    assert scaled_sizes(ops.Scale([0.5, 1])) == {(5, 5), (10, 10)}
    assert scaled_sizes(ops.Scale([0.5, 1], [2, 3])) == {(5, 20), (10, 30)}
    assert scaled_sizes(ops.Scale([0.5, 1], (2, 2.1))) == {(5, 20), (5, 21), (10, 20), (10, 21)}


@pytest.mark.parametrize(
    "op",
    [ops.Rotate(30), ops.ShearX(70), ops.Zoom(0.3), ops.Scale(3), ops.ElasticDistortion(3)],
    ids=lambda op: op.name,
)
@pytest.mark.parametrize("dtype", [np.uint8, np.uint16, np.float32])
def test_one_pixel_keeps_its_value_at_the_centre(op, dtype):
    result = op(np.full((1, 1, 2), 200, dtype))
    assert_equal(result[len(result) // 2, result.shape[1] // 2], np.full(2, 200, dtype))


def test_listed_columns_share_one_draw():
    image = noise(9, 9)
    pairs = df.FromSequence([{"a": image, "b": image}] * 4)
    results = list(pairs.map(ops.Rotate((0, 90)), columns=["a", "b"]).loader(num_workers=0))
    for row in results:
        assert_equal(row["a"], row["b"])
    assert len({row["a"].tobytes() for row in results}) == 4
