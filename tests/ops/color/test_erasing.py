import numpy as np
import pytest
import torch
from torchvision.transforms import v2

import dataflow as df
from dataflow import ops
from tests.support.colors import (
    assert_same_distribution,
    assert_shares,
    draw_of,
    from_tensor,
    noise_image,
    to_float,
    to_tensor,
)


@pytest.mark.parametrize("value", [0, (1, 2, 3)])
def test_a_patch_equals_torchvisions(value):
    op, fill = ops.RandomErasing(p=1, value=value), torch.tensor(value).reshape(-1, 1, 1)
    for image in (noise_image(), to_float(noise_image())):
        for seed in range(10):
            expected = v2.functional.erase(to_tensor(image), *draw_of(op, seed).region, fill)
            np.testing.assert_array_equal(op(image, seed=seed), from_tensor(expected))


def test_patches_are_drawn_as_torchvision_draws_them():
    torch.manual_seed(0)
    op, reference, image = ops.RandomErasing(p=0.6), v2.RandomErasing(), torch.zeros(3, 40, 90)
    drawn = [draw_of(op, seed, (40, 90)) for seed in range(3000)]
    assert_shares([bool(patch) for patch in drawn], {True: 0.6, False: 0.4})
    theirs = [reference.make_params([image]) for _ in range(1500)]
    for index, name in enumerate("ijhw"):
        ours = [patch.region[index] for patch in drawn if patch]
        assert_same_distribution(ours, [params[name] for params in theirs])


@pytest.mark.parametrize(
    ("dtype", "mean", "spread"), [("float32", 0, 1), ("float16", 0, 1), ("uint8", 127.5, 73.9)]
)
def test_random_values_fill_the_patch_and_nothing_else(dtype, mean, spread):
    op = ops.RandomErasing(p=1, scale=(0.3, 0.3), value="random")
    result = op(np.full((200, 200, 3), 7, dtype), seed=0)
    top, left, height, width = draw_of(op, 0, (200, 200)).region
    patch = result[top : top + height, left : left + width]
    assert patch.mean(dtype=float) == pytest.approx(mean, abs=0.03 * spread)
    assert patch.std(dtype=float) == pytest.approx(spread, rel=0.03)
    patch[...] = 7
    assert (result == 7).all()


@pytest.mark.parametrize("optimize", [True, False])
def test_it_erases_the_normalised_image_in_its_final_layout(optimize):
    plain = df.RandomData(8, {"image": ("uint8", (20, 30, 3))})
    plain = plain.map([ops.Normalize(0.5, 0.2), ops.ToLayout("CHW")])
    erased = plain.map(ops.RandomErasing(p=1))
    (before,), (after,) = (
        list(ds.batch(8).loader(num_workers=0, optimize=optimize)) for ds in (plain, erased)
    )
    for old, new in zip(before["image"], after["image"], strict=True):
        rows, columns = (old != new).any(0).nonzero()
        window = new[:, rows.min() : rows.max() + 1, columns.min() : columns.max() + 1]
        assert not window.any()


@pytest.mark.parametrize("arguments", [{"scale": (0.5, 2)}, {"ratio": (0, 1)}, {"value": "noise"}])
def test_a_bad_argument_is_refused(arguments):
    with pytest.raises(ValueError, match=f"RandomErasing's {next(iter(arguments))}"):
        ops.RandomErasing(**arguments)
