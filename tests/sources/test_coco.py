import json

import numpy as np
import pytest
from pycocotools import mask as reference

import dataflow as df
from dataflow import ops
from dataflow.errors import PlanError
from dataflow.sources.coco.masks import draw
from tests.support.pipelines import assert_same, epochs, picture
from tests.support.servers import FileServer

pytestmark = pytest.mark.filterwarnings("ignore:__array__ implementation")


def drawn(segmentation, height, width):
    mask = np.zeros((height, width), np.uint8)
    draw(segmentation, mask)
    return mask


def test_polygons_agree_with_pycocotools():
    rng = np.random.default_rng(0)
    for _ in range(400):
        height, width = map(int, rng.integers(1, 70, 2))
        polygons = [
            rng.uniform(-15, 80, 2 * rng.integers(3, 9)).round(rng.integers(3)).tolist()
            for _ in range(rng.integers(1, 4))
        ]
        polygons[0] += polygons[0][-2:] * int(rng.integers(2))
        expected = reference.decode(reference.merge(reference.frPyObjects(polygons, height, width)))
        assert np.array_equal(drawn(polygons, height, width), expected)


@pytest.mark.parametrize("share", [0, 0.001, 0.5, 0.99, 1])
def test_run_lengths_agree_with_pycocotools(share):
    mask = np.asfortranarray(np.random.default_rng(1).random((90, 70)) < share, np.uint8)
    packed = {"size": [90, 70], "counts": reference.encode(mask)["counts"].decode()}
    assert np.array_equal(drawn(packed, 90, 70), mask)
    plain = {"size": [2, 3], "counts": [1, 2, 2, 1]}
    assert np.array_equal(drawn(plain, 2, 3), reference.decode(reference.frPyObjects(plain, 2, 3)))


def box(number, x, y, category=3, **more):
    outline = [x, y, x + 10, y, x + 10, y + 8, x, y + 8]
    shape = {"bbox": [x, y, 10, 8], "area": 80 + number, "segmentation": [outline]}
    return {"id": number, "image_id": 9, "category_id": category, **shape, **more}


@pytest.fixture
def coco(tmp_path):
    picture(0, 40, 60).save(tmp_path / "wide.jpg")
    picture(1, 50, 30).save(tmp_path / "tall.jpg")

    def write(change=lambda content: None, **options):
        content = {
            "images": [
                {"id": 9, "file_name": "wide.jpg", "height": 40, "width": 60},
                {"id": 4, "file_name": "tall.jpg", "height": 50, "width": 30},
            ],
            "annotations": [
                box(0, 2, 2, keypoints=[3, 4, 2, 5, 6, 1, 0, 0, 0]),
                box(1, 48, 30, category=1),
                box(2, 25, 10, iscrowd=1),
            ],
            "categories": [
                {"id": 3, "name": "cat", "keypoints": ["left_ear", "right_ear", "tail"]},
                {"id": 1, "name": "dog"},
            ],
        }
        change(content)
        (tmp_path / "a.json").write_text(json.dumps(content))
        return df.Coco(tmp_path, tmp_path / "a.json", **options)

    return write


def test_an_image_without_annotations_has_the_same_columns(coco):
    dataset = coco()
    empty, full = dataset[0], dataset[1]
    assert list(empty) == list(full) == list(dataset.spec)
    shapes = [empty[name].shape for name in ("boxes", "labels", "masks", "keypoints")]
    assert shapes == [(0, 4), (0,), (0, 50, 30), (0, 3, 3)]
    assert (empty["image_id"], full["image_id"], full["size"].tolist()) == (4, 9, [40, 60])
    assert [dataset.classes[label] for label in full["labels"]] == ["cat", "dog", "cat"]
    assert coco(classes=["cat", "dog"])[1]["labels"].tolist() == [0, 1, 0]
    assert not {"masks", "keypoints"} & set(coco(masks=False, keypoints=False)[1])


def test_a_crop_takes_a_box_with_all_that_belongs_to_it(coco):
    dataset = coco().map([ops.Crop(0, 0, 30, 30), ops.RandomHorizontalFlip(1)])
    row = dataset[1]
    assert row["boxes"].tolist() == [[18, 2, 28, 10], [0, 10, 5, 18]]
    assert [row[n].tolist() for n in ("labels", "area", "iscrowd")] == [[3, 3], [80, 82], [0, 1]]
    assert row["masks"].sum(axis=(1, 2)).tolist() == [80, 40] and row["masks"][1, 10:18, :5].all()
    assert row["keypoints"][0].tolist() == [[25, 6, 1], [27, 4, 2], [0, 0, 0]]
    assert_same(epochs(dataset.batch(2), num_workers=1), epochs(dataset.batch(2), num_workers=0))


def test_sizes_and_filters_need_no_image(coco, tmp_path):
    dataset = coco()
    assert dataset.node.open().image_sizes().tolist() == [[50, 30], [40, 60]]
    (tmp_path / "tall.jpg").unlink()
    assert len(dataset.filter(len, "boxes")) == 1
    assert not dataset.map(ops.RandomCrop(9)).filter(len, "labels").node.sized
    with pytest.raises(df.SampleError, match=r"tall.jpg.*image 4 of .*a\.json"):
        dataset[0]


def test_an_annotated_size_that_is_not_the_images_is_an_error(coco):
    dataset = coco(lambda content: content["images"][0].update(height=60, width=40), masks=False)
    with pytest.raises(df.SampleError, match=r"wide.jpg.*60x40"):
        dataset.map(ops.Decode())[1]


def test_it_reads_from_a_server(coco, tmp_path):
    local = epochs(coco(), num_workers=0)
    with FileServer(tmp_path) as server:
        assert_same(epochs(df.Coco(server.url, f"{server.url}/a.json"), num_workers=0), local)


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (lambda c: c.pop("images"), "lists no images"),
        (lambda c: c["images"][0].update(width=10**9), "image 9: .* more than 1,073,741,824"),
        (lambda c: c.update(Images=c.pop("images")), "has the key 'Images'\nTo fix: rename"),
        (lambda c: c.update(catagories=c.pop("categories")), "has the key 'catagories'"),
        (lambda c: c.update(annotations=[7]), "'annotations' is not a list of objects"),
        (lambda c: c.update(annotations=[{"image_id": 9, "caption": "a"}]), "number 1.*captions"),
        (lambda c: c.update(annotations=[{"image_id": 9, "category_id": 1}]), "has a 'bbox'"),
        (lambda c: c["categories"][1].update(id="dog"), "such as 'dog'"),
        (lambda c: c["annotations"][0].update(keypoints=[0] * 200_001), "more than 65,536"),
        (lambda c: c["images"][0].update(id=4), "two images of id 4"),
        (lambda c: c["annotations"][1]["bbox"].append(0.5), "annotation 1: .*rotation"),
        (lambda c: c["annotations"][2].update(category_id=7), "annotation 2: its category 7"),
        (lambda c: c["annotations"][0].update(keypoints=[1, 2]), "annotation 0"),
    ],
)
def test_a_faulty_file_is_refused(coco, change, words):
    with pytest.raises(PlanError, match=rf"a\.json.*{words}"):
        coco(change).loader()


@pytest.mark.parametrize(
    "shape", [[[0, 0, 1e12, 5, 3, 3]], [[1, "x"]], {"size": [40, 60], "counts": [5, 10**12]}]
)
def test_a_faulty_segmentation_is_its_samples_error(coco, shape):
    dataset = coco(lambda content: content["annotations"][1].update(segmentation=shape))
    with pytest.raises(df.SampleError, match="object 1 of image 9"):
        dataset[1]


def test_annotations_of_unlisted_images_are_left_out_with_a_warning(coco):
    with pytest.warns(df.DataflowWarning, match="such as annotation 1 of the image 5"):
        row = coco(lambda content: content["annotations"][1].update(image_id=5))[1]
    assert row["area"].tolist() == [80, 82]


@pytest.mark.parametrize(("entries", "key"), [("images", "id"), ("annotations", "image_id")])
def test_ids_written_as_floats_still_match(coco, entries, key):
    def change(content):
        for entry in content[entries]:
            entry[key] = float(entry[key])

    row = coco(change)[1]
    assert (row["image_id"], row["labels"].tolist()) == (9, [3, 1, 3])
