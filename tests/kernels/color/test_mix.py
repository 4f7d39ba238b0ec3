import zlib

import numpy as np
import pytest

from dataflow.core.rng import derive
from dataflow.kernels.color.mix import mix_reversed, mix_rolled, normal_noise, normal_quantiles
from tests.support.colors import on_every_path  # noqa: F401

pytestmark = pytest.mark.usefixtures("on_every_path")


@pytest.mark.parametrize("rows", [1, 2, 5])
@pytest.mark.parametrize("length", [1, 77])
def test_mixing_in_place_equals_the_formula(rows, length):
    batch = np.random.default_rng(0).normal(size=(rows, length)).astype(np.float32)
    keep, take = np.float32(0.3), np.float32(0.7)
    rolled, flipped = batch.copy(), batch.copy()
    mix_rolled(rolled, 0.3)
    mix_reversed(flipped, 0.3)
    np.testing.assert_array_equal(rolled, batch * keep + np.roll(batch, 1, 0) * take)
    expected = batch * keep + batch[::-1] * take
    if rows % 2:
        expected[rows // 2] = batch[rows // 2]
    np.testing.assert_array_equal(flipped, expected)


def test_noise_is_standard_normal():
    noise = normal_noise(derive(1, 0), (400, 500)).ravel().astype(np.float64)
    assert abs(noise.mean()) < 0.01
    assert abs(noise.std() - 1) < 0.01
    assert abs((np.abs(noise) > 1.96).mean() - 0.05) < 0.002
    assert all(abs((noise[lag:] * noise[:-lag]).mean()) < 0.01 for lag in range(1, 6))


@pytest.mark.parametrize("count", [0, 1, 4, 7])
def test_noise_is_fixed_by_its_key(count):
    key = 2**64 - 3
    ranks = [derive(key, i // 4) >> 16 * (i % 4) & 0xFFFF for i in range(count)]
    np.testing.assert_array_equal(normal_noise(key, (count,)), normal_quantiles()[ranks])


def test_the_quantiles_are_the_same_on_every_machine():
    assert zlib.crc32(normal_quantiles().astype("<f4").tobytes()) == 311878573
