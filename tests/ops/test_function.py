import functools
import random

import numpy as np
import pytest
import torch
from PIL import Image

import dataflow as df
from dataflow import ops
from tests.support.chains import assert_equal, images, known, noise, rows, through


def draws(image, rng):
    return np.array([rng.random(), random.random(), np.random.rand(), torch.rand(1).item()])


def test_every_generator_is_seeded_for_the_sample():
    dataset = known(1, count=5).map(draws)
    first = np.array(images(dataset))
    assert_equal(np.array(images(dataset, False)), first)
    others = [images(dataset, seed=1), images(dataset.map(draws))]
    assert np.unique([first, *others]).size == 60


def test_the_caller_s_generators_are_left_as_they_were():
    def next_numbers(between):
        random.seed(1), np.random.seed(1), torch.manual_seed(1)
        random.gauss(0, 1), np.random.randn()  # Each keeps a second number for its next call.
        between()
        return random.gauss(0, 1), *np.random.randn(2), torch.rand(1).item()

    assert next_numbers(lambda: images(known(1).map(draws))) == next_numbers(lambda: None)


def test_a_function_may_write_to_its_argument():
    def blacken(image):
        assert image.flags.c_contiguous
        image[0] = 0
        return image

    image = noise(3, 3) | 1
    assert not through(image, [ops.FlipX(), blacken])[0].any()
    assert through(image, [lambda _: image, blacken]).shape == (3, 3) and image.all()


def test_pillow_images_and_tensors_become_arrays():
    image = noise(3, 4, 3)
    assert_equal(through(image, [Image.fromarray, torch.from_numpy, ops.FlipY()]), image[::-1])


def test_listed_columns_are_passed_and_returned_together():
    source = df.FromSequence([{"a": 1, "b": 2, "c": 3}])
    assert rows(source.map(lambda b, a: (a, a + b), columns=["b", "a"])) == [
        {"a": 3, "b": 1, "c": 3}
    ]
    with pytest.raises(df.SampleError, match="did not return 2 values"):
        rows(source.map(max, columns=["a", "b"]))


def test_errors_name_the_function():
    def forgetful(image, unused):
        pass

    with pytest.raises(df.SampleError, match="forgetful failed: the function returned None"):
        through(noise(2, 2), functools.partial(forgetful, unused=0))
    with pytest.raises(TypeError, match=r"write FlipX\(...\)"):
        known(2, 2).map(ops.FlipX)
    with pytest.raises(TypeError, match="not 'FlipX'"):
        known(2, 2).map("FlipX")
