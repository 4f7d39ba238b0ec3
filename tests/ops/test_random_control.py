import itertools

import numpy as np
import pytest

import dataflow as df
from dataflow import ops
from tests.support.colors import assert_shares


def appending(digit, fusable):
    def append(pixels):
        return pixels * 10 + digit

    return ops.MapFun(append) if fusable else append


def outcomes(op, optimize):
    zeros = df.FromSequence([{"image": np.zeros((1, 1, 1), np.int32)}] * 600)
    rows = zeros.map(op).loader(num_workers=0, optimize=optimize)
    return [row["image"].item() for row in rows]


@pytest.mark.parametrize("fusable", [True, False])
def test_random_apply_runs_all_of_its_ops_or_none(fusable):
    op = ops.RandomApply([appending(1, fusable), appending(2, fusable)], p=0.8)
    assert_shares(outcomes(op, True), {12: 0.8, 0: 0.2})
    assert outcomes(op, True) == outcomes(op, False)


@pytest.mark.parametrize("p", [0, 1])
def test_random_apply_can_be_certain(p):
    assert set(outcomes(ops.RandomApply([appending(1, True)], p), True)) == {p}


def test_random_order_makes_every_order_as_likely():
    lazy, eager = (
        outcomes(ops.RandomOrder([appending(digit, fusable) for digit in (1, 2, 3)]), True)
        for fusable in (True, False)
    )
    assert_shares(lazy, {int("".join(order)): 1 / 6 for order in itertools.permutations("123")})
    assert lazy == eager


def test_random_order_knows_only_what_holds_in_every_order():
    images = df.RandomData(1, {"image": ("uint8", (8, 8, 3))})
    colours = ops.RandomOrder([ops.RandomInvert(), ops.ColorJitter(0.1)])
    assert images.map(colours).spec["image"].shape == (8, 8, 3)
    sizes = ops.RandomOrder([ops.Resize((4, 8)), ops.Resize((6, 8))])
    assert images.map(sizes).spec["image"].shape == (None, 8, 3)


def test_the_part_that_fails_is_named():
    image = np.zeros((4, 4, 3), np.uint8)
    for op in (ops.RandomOrder, lambda parts: ops.RandomApply(parts, p=1)):
        rows = df.FromSequence([{"image": image}]).map_samples(lambda row: row)
        with pytest.raises(df.SampleError, match="RandomCrop failed"):
            list(rows.map(op([ops.RandomInvert(), ops.RandomCrop(9)])).loader(num_workers=0))
