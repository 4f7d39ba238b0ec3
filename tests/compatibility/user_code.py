"""Stands for a user's own module. Stored configs and pickles name these: keep names and results."""

from dataclasses import dataclass

import numpy as np

from dataflow import ops
from tests.compatibility.data import noise


def same(value, *others):
    return value


def invert(image):
    return 255 - image


def add_noise(image, rng):
    return image ^ np.uint8(int(rng.random() * 256))


def add_parity(row):
    return {**row, "odd": int(row["id"]) % 2}


def is_not_one(label):
    return label != 1


def has_even_corner(image):
    return image[0, 0, 0] % 2 == 0


def gather(rows):
    return {"id": [int(row["id"]) for row in rows], "image": [row["image"] for row in rows]}


def stream(epoch):
    for number, image in enumerate(noise(23, 12, 16, 3)):
        yield {"image": image, "label": (number + epoch) % 3, "id": 300 + number}


@dataclass(frozen=True)
class RandomFade(ops.PixelOp):
    per_channel = True
    most: float = 0.5

    def infer(self, spec):
        return spec.require(dtype=np.uint8)

    def draw(self, rng, size):
        return rng.uniform(0, self.most)

    def apply(self, image, share):
        return image + ((255 - image) * share).astype(np.uint8)


@dataclass(frozen=True)
class RandomShift(ops.GeometricOp):
    pixels: float = 8

    def infer(self, spec):
        return spec

    def draw(self, rng, size):
        return [rng.uniform(-self.pixels, self.pixels) for _ in "xy"]

    def warp(self, size, shift):
        return ops.Warp(ops.Affine.translation(*shift), size)


@dataclass(frozen=True)
class Transpose(ops.ImageOp):
    def apply(self, image, params):
        return image.transpose(1, 0, 2)


@dataclass(frozen=True)
class FixedWarp(ops.GeometricOp):
    """Holds the public value types, so that pickles of it do."""

    given: ops.Warp
    output: ops.ImageSpec

    def infer(self, spec):
        return self.output

    def warp(self, size, params):
        return self.given
