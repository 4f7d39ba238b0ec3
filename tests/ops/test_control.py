import numpy as np
import pytest

import dataflow as df
from dataflow import ops
from tests.support.chains import assert_equal, assert_exact, images, known, noise, through

CORNERS = np.arange(4, dtype=np.uint8).reshape(2, 2)


@pytest.mark.parametrize("second", [ops.FlipX(), np.fliplr])
def test_either_draws_by_weight(second):
    branches, weights = [ops.NoOp(), second, ops.Rotate180(), ops.FlipY()], [1, 3, 0, 4]
    source = df.FromSequence([CORNERS] * 600)
    results = images(source.map(ops.Either(*branches, weights=weights)))
    shares = np.bincount([image[0, 0] for image in results], minlength=4) / 600
    assert shares == pytest.approx([1 / 8, 3 / 8, 4 / 8, 0], abs=0.06) and not shares[3]
    assert_equal(np.array(images(source.map(ops.RandomChoice(branches, weights)))), results)


def test_the_chosen_op_draws_apart_from_the_choice():
    either = ops.Either(ops.FlipX(0.5), ops.Rotate180(0.5))
    results = images(df.FromSequence([CORNERS] * 600).map([either, ops.FlipY(0.5)]))
    shares = np.bincount([image[0, 0] for image in results]) / 600
    assert shares == pytest.approx([0.25] * 4, abs=0.06)


def test_either_knows_what_its_ops_have_in_common():
    spec = known(4, 6, 3).map(ops.Either(ops.CropSize((4, 2)), ops.NoOp())).spec["image"]
    assert (spec.dtype, spec.shape) == (np.uint8, (4, None, 3))
    spec = known(4, 6, 3).map(ops.Either(ops.Normalize(0, 1), ops.NoOp())).spec["image"]
    assert (spec.dtype, spec.shape) == (None, (4, 6, 3))
    with pytest.raises(df.DataflowError, match=r"Either.*one layout"):
        known(4, 6, 3).map(ops.Either(ops.ToLayout("CHW"), ops.NoOp())).loader()


def test_compose_nests_and_draws_as_a_flat_list():
    a, b, c = ops.RandomCrop(5), ops.FlipX(0.5), ops.RCropRatio(2)
    nested = known(9, 9, count=8).map(ops.Compose([a, [b, ops.Compose([c])]]))
    assert_equal(
        np.array(images(nested, False)), images(known(9, 9, count=8).map([a, b, c]), False)
    )
    assert_exact(nested)


@pytest.mark.parametrize("optimize", [False, True])
def test_an_error_names_the_part_at_fault(optimize):
    chain = ops.Compose([ops.FlipX(), ops.Either(ops.Crop(0, 0, 9, 9)), ops.Normalize(0, 1)])
    with pytest.raises(df.SampleError) as caught:
        through(noise(4, 4), chain, optimize)
    assert caught.value.op == "Crop"
