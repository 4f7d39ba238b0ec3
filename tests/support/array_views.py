"""Random images, strides and tables for the geometry kernels' tests."""

import numpy as np
import pytest

from dataflow.kernels import native

MEAN, STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)


@pytest.fixture(params=native.PATHS)
def path(request, use_kernels):
    """Runs a test on the vector, the portable and the NumPy path."""
    use_kernels(request.param)
    assert (native.extension("resample") is None) == (request.param == "python")


def pick(rng, options):
    return options[rng.integers(len(options))]


def noise(rng, shape, dtype=np.uint8):
    if np.dtype(dtype).kind == "f":
        return rng.random(shape).astype(dtype)
    return rng.integers(0, 256, shape).astype(dtype)


def random_shape(rng, longest=45):
    height, width = (pick(rng, [1, 2, 8, *rng.integers(1, longest, 6)]) for _ in range(2))
    return int(height), int(width), pick(rng, [1, 1, 2, 3, 3, 3, 3, 4, 5])


def normalising(mean=MEAN, std=STD):
    levels = np.arange(256, dtype=np.float32) / np.float32(255)
    return (levels - np.float32(mean)[:, None]) / np.float32(std)[:, None]


def random_table(rng, image):
    """None, a normalising table or an arbitrary one."""
    channels, kind = image.shape[2], rng.integers(4)
    if image.dtype != np.uint8 or kind < 2:
        return None
    if kind == 2:
        return normalising(rng.random(channels), rng.uniform(0.1, 1, channels))
    return noise(rng, (channels, 256), pick(rng, [np.uint8, np.float16, np.float32]))


def mapped(image, table):
    return image if table is None else table[np.arange(image.shape[2]), image]


def random_view(rng, shape, dtype):
    """A view with random strides into a larger array of sevens, and that array."""
    order = pick(rng, [(0, 1, 2), (0, 1, 2), (0, 1, 2), (2, 0, 1), (2, 0, 1), (1, 0, 2), (0, 2, 1)])
    steps = [pick(rng, [1, 1, -1]), pick(rng, [1, 1, 1, -1, -1, 2]), pick(rng, [1] * 8 + [-1, 2])]
    pads = [pick(rng, [0, 1]), pick(rng, [0, 0, 3]), pick(rng, [0] * 8 + [1])]
    sizes = [n * abs(step) + 2 * pad for n, step, pad in zip(shape, steps, pads, strict=True)]
    whole = np.full([sizes[axis] for axis in order], 7, dtype)
    view = whole.transpose(np.argsort(order))
    view = view[tuple(slice(pad, size - pad) for pad, size in zip(pads, sizes, strict=True))]
    return view[tuple(slice(None, None, step) for step in steps)], whole


def restrided(rng, image):
    view, _ = random_view(rng, image.shape, image.dtype)
    view[...] = image
    return view


def assert_writes(rng, write, expected, note):
    """`write(out)` puts exactly `expected` in a view of random strides, and nothing around it."""
    out, whole = random_view(rng, expected.shape, expected.dtype)
    write(out)
    assert out.tobytes() == expected.tobytes(), note
    out[...] = 7
    assert (whole == np.array(7).astype(whole.dtype)).all(), note
