import albumentations as A
import numpy as np
from albumentations.pytorch import ToTensorV2
from PIL import Image

import dataflow as df
from dataflow import ops
from tests.support.pipelines import MEAN, STD, assert_same, epochs, picture


def test_it_gives_what_it_gives_alone(folder):
    steps = [A.Resize(20, 30), A.HorizontalFlip(p=1), A.Normalize(MEAN, STD)]
    pixels = np.asarray(Image.open(folder / "a" / "000.jpg"))
    for pipeline in (steps[0], A.Compose(steps), A.Compose([*steps, ToTensorV2()])):
        dataset = df.ImageFolder(folder).map(pipeline)
        wanted = np.asarray(pipeline(image=pixels)["image"])
        np.testing.assert_array_equal(dataset[0]["image"], wanted, strict=True)
        assert "[Albumentations, as it is]" in dataset.explain()
    # Later ops know that the channels now come first.
    np.testing.assert_array_equal(dataset.map(ops.FlipX())[0]["image"], wanted[..., ::-1])


def test_its_own_generator_is_seeded_for_each_sample():
    pipeline = A.Compose([A.OneOf([A.GaussNoise(p=1), A.PixelDropout(0.5, p=1)], p=1)], seed=1)
    dataset = df.FromSequence([np.asarray(picture(0, 8, 8))] * 6).map(pipeline).batch(2)
    batches = epochs(dataset, 2, num_workers=0)
    assert len({image.tobytes() for batch in batches for image in batch["image"]}) == 12
    for executor in ("process", "thread"):
        assert_same(batches, epochs(dataset, 2, num_workers=2, executor=executor))
    assert pipeline.seed == 1


def test_each_image_of_a_batch_has_its_own_draw():
    rows = df.FromSequence([np.asarray(picture(0, 8, 8))] * 4)
    batch = rows.batch(4).map(A.GaussNoise(p=1))[0]["image"]
    assert batch.shape == (4, 8, 8, 3) and len({image.tobytes() for image in batch}) == 4
