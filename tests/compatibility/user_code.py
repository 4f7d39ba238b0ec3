"""Stands for a user's own module. Stored configs and pickles name these: keep names and results."""

import numpy as np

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
