import copy
import pickle
import random

import albumentations as A
import cv2
import numpy as np
import pytest
import torch
from albumentations.pytorch import ToTensorV2
from PIL import Image

import dataflow as df
from dataflow import ops
from dataflow.ops.engine.lazy_image import LazyImage
from dataflow.ops.foreign.drop_in import drop_in
from dataflow.torch import DataLoader
from tests.support.pipelines import MEAN, STD, assert_same, epochs, picture

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning:albumentations")

ONE_LEVEL = 1.001 / 255 / min(STD)  # After Normalize.
FILTERS = (cv2.INTER_NEAREST, cv2.INTER_CUBIC, cv2.INTER_AREA, cv2.INTER_LANCZOS4)


class Darken(A.ImageOnlyTransform):
    """A user's step, which writes to its input and draws from a global generator."""

    def apply(self, img, **params):
        img //= np.random.randint(2, 200)
        return img


class Unflipped(A.HorizontalFlip):
    def apply(self, img, **params):
        return img


def bilinear_steps():
    return [
        A.Resize(20, 30),
        A.Resize(70, 9, area_for_downscale="image"),
        A.RandomResizedCrop((16, 24)),
        A.RandomResizedCrop((30, 30), area_for_downscale="image_mask"),
        A.RandomSizedCrop((4, 8), (12, 12)),
        A.SmallestMaxSize([17, 64]),
        A.LongestMaxSize(max_size_hw=(33, 40), area_for_downscale="image"),
    ]


def exact_steps():
    return [
        *(A.RandomResizedCrop((19, 23), interpolation=kind) for kind in FILTERS),
        A.LongestMaxSize(31, interpolation=cv2.INTER_CUBIC),
        A.CenterCrop(9, 11),
        A.RandomCrop(10, 9),
        A.RandomCrop(40, 40, pad_if_needed=True, pad_position="random", fill=7, fill_mask=9),
        A.Crop(1, 2, 9, 9),
        A.PadIfNeeded(30, 30, border_mode=cv2.BORDER_REFLECT_101),
        A.Pad(2, fill=(1, 2, 3)),
        *(kind(p=0.7) for kind in (A.HorizontalFlip, A.VerticalFlip, A.Transpose)),
        *(kind() for kind in (A.RandomRotate90, A.D4, A.SquareSymmetry)),
        A.RandomBrightnessContrast(0.6, 0.6, p=1),
        A.RandomBrightnessContrast(brightness_by_max=False, p=1),
        A.RandomBrightnessContrast(0.6, 0.6, ensure_safe_range=True, p=1),
        A.ColorJitter(0.5, 0.5, 0.5, 0.3, p=1),
        A.ColorJitter((0, 0), 0, 0, 0, p=0.3),
        A.ColorJitter(0, (0, 0), (0, 0), 0, p=1),
        A.HueSaturationValue(p=1),
        A.HueSaturationValue(0, 0, 30, p=1),
        A.HueSaturationValue(0, 0, 0, p=1),
        *(kind(p=0.8) for kind in (A.RGBShift, A.RandomGamma, A.InvertImg, A.Solarize)),
        A.Posterize([(2, 3), (4, 5), (6, 7)], p=1),
        A.ToGray(p=0.5),
        A.CoarseDropout(fill="random", fill_mask=5),
        A.GaussianBlur(),
        A.OneOf([A.VerticalFlip(p=0.2), A.RandomGamma(p=0.6), A.Blur(3)], p=0.8),
        A.Sequential([A.Transpose(), A.RGBShift()], p=0.7),
        A.Compose([A.HorizontalFlip(), A.InvertImg()], p=0.7),
        A.SomeOf([A.HorizontalFlip(), A.InvertImg()], 1),
        Unflipped(p=1),
    ]


def endings():
    return [
        [],
        [ToTensorV2()],
        [A.Normalize(MEAN, STD), ToTensorV2(transpose_mask=True)],
        [A.Normalize(0.5, 0.5), A.HorizontalFlip(), A.RandomBrightnessContrast(), ToTensorV2()],
        [A.Normalize(normalization="min_max")],
        [A.ToFloat(), A.Resize(8, 8)],
    ]


def noise(seed, shape=None):
    rng = np.random.default_rng(seed)
    return rng.integers(0, 256, shape or (*rng.integers(20, 60, 2), 3), dtype=np.uint8)


def seeded(pipeline, seed):
    pipeline.set_random_state(np.random.default_rng(seed), random.Random(seed))
    return pipeline


def assert_agrees(pipeline, seed, tolerance=0, **data):
    """The drop-in gives what the library gives for the same draws, and spares its input."""
    data = {"image": noise(seed), **data}
    given = copy.deepcopy(data)
    wanted = seeded(pipeline, seed)(**copy.deepcopy(data))
    got = drop_in(seeded(pipeline, seed))(**given)
    message = f"seed {seed}: {[type(step).__name__ for step in pipeline]}"
    assert list(got) == list(wanted), message
    for name, value in wanted.items():
        assert type(got[name]) is type(value), message
        ours, theirs = np.asarray(got[name]), np.asarray(value)
        if name == "image" and tolerance:
            assert ours.dtype == theirs.dtype, message
            ours, theirs = ours.astype(float), theirs.astype(float)
            np.testing.assert_allclose(ours, theirs, 0, tolerance, err_msg=message, strict=True)
        else:
            np.testing.assert_array_equal(ours, theirs, err_msg=message, strict=True)
    assert not isinstance(got["image"], np.ndarray) or got["image"].flags.c_contiguous
    np.testing.assert_array_equal(given["image"], data["image"])


def test_each_step_gives_the_librarys_bytes():
    for step in exact_steps():
        pipeline = A.Compose([step, A.VerticalFlip(p=0)])
        for seed in range(16):
            assert_agrees(pipeline, seed)


def test_a_bilinear_resize_is_within_one_level_and_its_mask_is_exact():
    for step in bilinear_steps():
        for seed in range(12):
            assert_agrees(A.Compose([step]), seed, 1, mask=noise(seed)[..., 0])
        tail = [A.CenterCrop(8, 8), A.Normalize(MEAN, STD), ToTensorV2()]
        assert_agrees(A.Compose([step, *tail]), 0, ONE_LEVEL)


def test_random_pipelines_give_the_librarys_bytes():
    """A step that could enlarge a resize's difference makes the resize OpenCV's own."""
    steps, ends, chooser = exact_steps() + bilinear_steps(), endings(), random.Random(0)
    for seed in range(200):
        chosen = [
            part for step in chooser.sample(steps, 4) for part in (A.PadIfNeeded(12, 12), step)
        ]
        pipeline = A.Compose([*chosen, A.RandomGamma(), *chooser.choice(ends)], p=0.95)
        assert_agrees(pipeline, seed, mask=noise(seed)[..., 0])


def test_boxes_keypoints_and_added_targets_move_as_in_the_library():
    steps = [
        A.RandomResizedCrop((20, 20)),
        A.D4(),
        A.CoarseDropout(),
        A.ColorJitter(),
        ToTensorV2(),
    ]
    pipeline = A.Compose(
        steps,
        bbox_params=A.BboxParams("pascal_voc", ["labels"], min_visibility=0.3),
        keypoint_params=A.KeypointParams("xy"),
        additional_targets={"other": "image"},
    )
    boxes = {"bboxes": [[1, 2, 9, 9], [8, 8, 19, 18]], "labels": [4, 5], "keypoints": [(9, 12)]}
    for seed in range(20):
        assert_agrees(pipeline, seed, **boxes, other=noise(seed), masks=[noise(seed)[..., 0]] * 2)


def test_inputs_that_are_not_known_go_to_the_original():
    pipeline = A.Compose([A.Resize(9, 9), A.HorizontalFlip(), ToTensorV2()], p=0.5)
    for seed in range(4):
        for image in noise(0, (20, 20)), noise(0, (20, 20, 4)), noise(0).astype(np.float32):
            assert_agrees(pipeline, seed, image=image)
        assert_agrees(pipeline, seed, force_apply=True)
        assert_agrees(pipeline, seed, name="cat")


@pytest.mark.parametrize(
    "step, args, data",
    [
        (A.RandomCrop(99, 99), (), {"image": noise(0)}),
        (A.Crop(0, 0, 99, 99), (), {"image": noise(0)}),
        (A.VerticalFlip(), (), {"image": noise(0), "mask": noise(0, (3, 3))}),
        (A.VerticalFlip(), (), {"image": None, "mask": "cat"}),
        (A.VerticalFlip(), (noise(0),), {}),
    ],
)
def test_errors_are_the_librarys(step, args, data):
    errors = []
    for call in A.Compose([step]), drop_in(A.Compose([step])):
        with pytest.raises(Exception) as caught:
            call(*args, **data)
        errors.append((caught.type, str(caught.value)))
    assert errors[0] == errors[1]


def test_the_drop_in_sees_changes_to_the_pipeline():
    pipeline = A.Compose([A.CenterCrop(8, 8), A.VerticalFlip(p=0)])
    ours, image = drop_in(pipeline), noise(0, (10, 10, 3))
    pipeline[0].height, pipeline[1].p = 10, 1
    np.testing.assert_array_equal(ours(image=image)["image"], image[::-1, 1:9])


class Crops(torch.utils.data.Dataset):
    """Each item has crops by several pipelines. The last two are copies, and one is hidden."""

    def __init__(self):
        self.pipelines = [A.Compose([A.RandomCrop(2, 2)], seed=seed) for seed in (7, None, None)]
        self.pipelines.append(copy.deepcopy(self.pipelines[1]))
        hidden = copy.deepcopy(self.pipelines[0])
        self.pipelines.append(lambda image: hidden(image=image))

    def __len__(self):
        return 4

    def __getitem__(self, index):
        return np.stack([one(image=noise(0, (50, 50, 3)))["image"] for one in self.pipelines])


def seed_third(worker):
    torch.utils.data.get_worker_info().dataset.pipelines[2].set_random_seed(worker + 5)


def test_a_worker_draws_as_torchs_does():
    options = {"num_workers": 1, "multiprocessing_context": "fork", "worker_init_fn": seed_third}
    dataset, kinds = Crops(), (DataLoader, torch.utils.data.DataLoader)
    assert torch.equal(*(next(iter(kind(dataset, 4, **options))) for kind in kinds))


def test_compare_leaves_the_librarys_generators_alone():
    dataset = Crops()
    untouched = copy.deepcopy(dataset.pipelines[:4])
    DataLoader(dataset, 2).compare(2)
    got, dataset.pipelines = dataset[0], untouched
    np.testing.assert_array_equal(got, dataset[0][[0, 1, 2, 3, 0]])


def test_a_map_gives_what_the_pipeline_gives_alone(folder):
    steps = [A.Resize(20, 30), A.HorizontalFlip(p=1), A.Normalize(MEAN, STD)]
    pixels = np.asarray(Image.open(folder / "a" / "000.jpg"))
    for pipeline in (steps[0], A.Compose(steps), A.Compose([*steps, ToTensorV2()])):
        dataset = df.ImageFolder(folder).map(pipeline)
        got, wanted = dataset[0]["image"], np.asarray(pipeline(image=pixels)["image"])
        assert got.dtype == wanted.dtype and "[Albumentations, fused]" in dataset.explain()
        tolerance = 1 if pipeline is steps[0] else ONE_LEVEL
        np.testing.assert_allclose(
            got.astype(float), wanted.astype(float), 0, tolerance, strict=True
        )
    # Later ops know that the channels now come first.
    np.testing.assert_array_equal(dataset.map(ops.FlipX())[0]["image"], got[..., ::-1])


@pytest.mark.parametrize("mode", ["RGB", "L", "RGBA"])
def test_a_map_keeps_the_layout_and_dtype_of_the_wrapped_pipeline(folder, monkeypatch, mode):
    grey = A.ToGray(1, "average", p=1)
    ends = [[], [ToTensorV2()], [A.ToFloat()], [grey], [grey, ToTensorV2()], [ToTensorV2(p=0)]]
    for before in [], [ops.ToLayout("CHW")]:
        for end in ends:
            steps = [ops.Decode(mode), *before, A.Compose([A.CenterCrop(8, 9), *end])]
            fused = df.ImageFolder(folder).map(steps)
            with monkeypatch.context() as patch:
                patch.setattr(A, "__version__", "3.0.0")
                wrapped = df.ImageFolder(folder).map(steps)
            assert "fused]" not in wrapped.explain() and "Albumentations, fused" in fused.explain()
            np.testing.assert_array_equal(fused[0]["image"], wrapped[0]["image"], strict=True)


@pytest.mark.parametrize("unknown", [A.CLAHE(p=0.5), Darken(p=0.5), Unflipped()])
def test_an_unknown_step_costs_only_itself(folder, monkeypatch, unknown):
    steps = [A.RandomCrop(8, 8), unknown, A.Normalize(MEAN, STD), ToTensorV2()]
    dataset = df.ImageFolder(folder).map(A.Compose(steps)).batch(4)
    assert f"fused; as it is: {type(unknown).__name__}]" in dataset.explain()
    regions, read = [], LazyImage._read
    monkeypatch.setattr(LazyImage, "_read", lambda *given: regions.append(given[1]) or read(*given))
    monkeypatch.setattr(A.Normalize, "apply", None)
    batches = epochs(dataset, 1, num_workers=0)
    assert {region[2:] for region in regions} == {(8, 8)}
    assert_same(batches, epochs(dataset, 1, num_workers=0, optimize=False))
    assert_same(batches, epochs(pickle.loads(pickle.dumps(dataset)), 1, num_workers=0))


def test_subclasses_and_logging_pipelines_run_as_they_are(folder):
    class Mine(A.Compose):
        pass

    flip = [A.HorizontalFlip()]
    kept = Mine(flip), Unflipped(), A.ReplayCompose(flip), A.Compose(flip, save_applied_params=True)
    for pipeline in kept:
        assert "[Albumentations, as it is]" in df.ImageFolder(folder).map(pipeline).explain()
        assert drop_in(pipeline) is None


def test_a_map_knows_its_results_shape_and_dtype_or_says_nothing(folder):
    chooser, known = random.Random(1), 0
    steps, ends = (
        exact_steps() + bilinear_steps(),
        [*endings(), [A.ToFloat(p=0.5)], [A.Normalize(0.5, 0.5)]],
    )
    rows = df.ImageFolder(folder)
    for _ in range(100):
        sized = chooser.choice([A.Resize(14, 14), A.RandomCrop(13, 15), A.Resize(14, 14, p=0.5)])
        dataset = rows.map(A.Compose([sized, chooser.choice(steps), *chooser.choice(ends)]))
        spec = dataset.spec["image"]
        if spec.dtype is not None:
            known += 1
            images = [dataset[index]["image"] for index in range(4)]
            assert {(image.shape, image.dtype) for image in images} == {(spec.shape, spec.dtype)}
    assert known > 10


def test_in_a_map_masks_move_with_the_image_and_change_no_draw():
    image = noise(0, (30, 40, 3))
    steps = [A.RandomCrop(20, 20), A.D4(), A.PadIfNeeded(24, 24, fill=3, fill_mask=3), ToTensorV2()]
    rows = df.FromArrays(image=np.stack([image] * 8), mask=np.stack([image[..., 1]] * 8))
    both = rows.roles(mask="mask").map(A.Compose(steps)).batch(8)[0]
    alone = rows.select("image").map([ops.ToLayout("HWC", "HWC"), A.Compose(steps)]).batch(8)[0]
    np.testing.assert_array_equal(both["image"][:, 1], both["mask"], strict=True)
    np.testing.assert_array_equal(both["image"], alone["image"])


@pytest.mark.parametrize("version", ["2.0.8", "3.0.0"])
def test_a_map_has_the_librarys_distribution_with_independent_steps(monkeypatch, version):
    monkeypatch.setattr(A, "__version__", version)
    count, (ys, xs) = 600, np.mgrid[:40, :50]
    image = np.dstack([ys * 5, xs * 4, np.full_like(ys, 100)]).astype(np.uint8)
    colour = A.OneOf([A.RandomBrightnessContrast(p=0.6), A.RGBShift(p=0.2)], p=0.7)
    pipeline = A.Compose(
        [A.RandomResizedCrop((8, 8)), A.HorizontalFlip(), A.VerticalFlip(), colour]
    )
    ours = df.FromSequence([image] * count).map(pipeline).batch(count)[0]["image"]
    seeded(pipeline, 0)
    theirs = np.stack([pipeline(image=image)["image"] for _ in range(count)])

    def measures(images):
        down, across, _ = (images[:, -1, -1].astype(int) - images[:, 0, 0]).T
        return down, across, down * across, images[:, 4, 4, 0], images[:, 0, 0, 2]

    for first, second in zip(measures(ours), measures(theirs), strict=True):
        # The Kolmogorov-Smirnov distance, which chance exceeds once in a thousand times.
        points = np.union1d(first, second)
        below = [np.searchsorted(np.sort(values), points, "right") for values in (first, second)]
        assert np.abs(below[0] - below[1]).max() / count < 1.95 * (2 / count) ** 0.5


@pytest.mark.parametrize("first", [A.NoOp(), A.HorizontalFlip()])
def test_its_own_generator_is_seeded_for_each_sample(first):
    noisy = A.OneOf([A.GaussNoise(p=1), A.PixelDropout(0.5, p=1)], p=1)
    pipeline = A.Compose([first, noisy], seed=1)
    dataset = df.FromSequence([np.asarray(picture(0, 8, 8))] * 6).map(pipeline).batch(2)
    batches = epochs(dataset, 2, num_workers=0)
    assert len({image.tobytes() for batch in batches for image in batch["image"]}) == 12
    assert_same(batches, epochs(dataset, 2, num_workers=2, executor="thread"))
    assert pipeline.seed == 1


@pytest.mark.parametrize("step", [A.GaussNoise(p=1), A.RGBShift(p=1)])
def test_each_image_of_a_batch_has_its_own_draw(step):
    rows = df.FromSequence([np.asarray(picture(0, 8, 8))] * 4)
    batch = rows.batch(4).map(step)[0]["image"]
    assert batch.shape == (4, 8, 8, 3) and len({image.tobytes() for image in batch}) == 4
