import numpy as np
import pytest

import dataflow as df
from dataflow import ops
from tests.support.chains import assert_equal, assert_exact, images, known, noise


@pytest.mark.parametrize("shape", [(6, 6), (6, 6, 3)])
@pytest.mark.parametrize("op", [ops.FlipX(0.5), ops.Either(ops.FlipX(), ops.NoOp())])
def test_after_batching_each_image_has_its_own_draw(shape, op):
    image = noise(*shape)
    dataset = df.FromSequence([image] * 24).batch(24).map([op, ops.CropSize(4)])
    (batch,) = images(dataset)
    kept = image[1:5, 1:5]
    assert {each.tobytes() for each in batch} == {kept.tobytes(), kept[:, ::-1].tobytes()}
    assert batch.shape == (24, *kept.shape)
    assert_exact(dataset)


@pytest.mark.parametrize("optimize", [False, True])
def test_the_n_axis_may_be_anywhere(optimize):
    source = known(4, 5, 3).batch(3)
    (result,) = images(source.map([ops.ToLayout("CHNW"), ops.Rotate90()]), optimize)
    assert_equal(result, np.rot90(images(source)[0], axes=(1, 2)).transpose(3, 1, 0, 2))


def test_results_of_unequal_size_in_a_batch_are_an_error():
    with pytest.raises(df.SampleError, match=r"Scale failed.*\(\d+, \d+\)(.|\n)*before .batch"):
        images(known(20, 20, count=8).batch(8).map(ops.Scale((0.5, 2))))
