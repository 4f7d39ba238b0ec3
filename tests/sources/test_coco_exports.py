"""COCO files as annotation tools and converters write them."""

import json
import math

import numpy as np
import pytest
from pycocotools import mask as reference

import dataflow as df
from dataflow import ops
from dataflow.errors import PlanError
from dataflow.sources.coco.masks import extreme_points
from tests.support.pipelines import assert_same, picture

pytestmark = [
    pytest.mark.filterwarnings("error::dataflow.DataflowWarning"),
    pytest.mark.filterwarnings("ignore:__array__ implementation"),
]

BOX = {"bbox": [10, 10, 20, 30]}
OUTLINE = [10, 10, 30, 10, 30, 40, 10, 40]
IMAGE = {"id": 1, "file_name": "a.jpg", "height": 80, "width": 100}
TWO = [{"id": 1, "name": "bolt"}, {"id": 2, "name": "nut"}]


@pytest.fixture
def coco(tmp_path):
    picture(0, 80, 100).save(tmp_path / "a.jpg")

    def opened(*objects, categories=TWO, images=(IMAGE,), text=str, encoded="utf-8", **options):
        annotations = [{"image_id": 1, "category_id": 1, **one} for one in objects]
        content = {"images": images, "annotations": annotations, "categories": categories}
        (tmp_path / "a.json").write_text(text(json.dumps(content, ensure_ascii=False)), encoded)
        len(dataset := df.Coco(tmp_path, tmp_path / "a.json", **options))
        return dataset

    return opened


def warns(words):
    return pytest.warns(df.DataflowWarning, match=words)


@pytest.mark.parametrize(
    ("written", "words"),
    [
        ({"bbox": [30, 40, -20, -30], "area": 600}, "drawn backwards"),
        ({"bbox": [30, 10, -20, 30], "area": -600}, "drawn backwards"),
        ({"bbox": [5, 15, 30, 20], "attributes": {"rotation": 270.0}}, "upright box around"),
        ({**BOX, "angle": 0.5}, "meaning is not known"),
        ({"segmentation": [OUTLINE]}, "no finite bbox"),
        ({"bbox": [], "segmentation": [OUTLINE]}, "no finite bbox"),
        ({"bbox": [math.nan] * 4, "area": math.nan, "segmentation": [OUTLINE]}, "no finite bbox"),
        ({"bbox": None, "keypoints": [10, 40, 2, 0, 0, 0, 30, 10, 1]}, "no finite bbox"),
    ],
)
def test_an_odd_box_is_mended_with_a_warning(coco, written, words):
    with warns(words):
        row = coco(written, keypoints=False)[0]
    assert row["boxes"].tolist() == [[10, 10, 30, 40]] and row["area"].tolist() == [600]


@pytest.mark.parametrize(
    "written",
    [
        {"bbox": ["10", "10", "20.0", "30"], "category_id": "1", "image_id": "1", "area": ""},
        {"bbox": OUTLINE},
        {**BOX, "attributes": {"rotation": 0.0, "occluded": False}, "angle": "front"},
        {**BOX, "attributes": {"rotation": 30}, "segmentation": [OUTLINE]},
        {**BOX, "score": math.inf},
    ],
)
def test_other_spellings_of_a_box_need_no_warning(coco, written):
    assert coco(written)[0]["boxes"].tolist() == [[10, 10, 30, 40]]


def test_a_turned_box_is_the_hull_of_its_corners(coco):
    turn = np.exp(1j * np.radians(-200))
    corners = (np.array([-10 - 15j, 10 - 15j, 10 + 15j, -10 + 15j]) * turn + 20 + 25j).view("f8")
    with warns("rotation"):
        boxes = coco({**BOX, "attributes": {"rotation": -200}})[0]["boxes"]
    assert np.allclose(boxes, [[*corners.reshape(4, 2).min(0), *corners.reshape(4, 2).max(0)]])


@pytest.mark.parametrize("bbox", [None, [1, None, 2, 3], [0, 0, math.inf, 1], [0, 0, 1e300, 1]])
def test_an_object_without_a_place_is_left_out(coco, bbox):
    with warns(r"no outline and no keypoints \(1, such as annotation 7 of the image 1"):
        row = coco({"id": 7, "bbox": bbox}, {**BOX, "category_id": 2})[0]
    assert row["labels"].tolist() == [2] and row["boxes"].shape == (1, 4)


def test_the_box_of_run_lengths_agrees_with_pycocotools():
    rng = np.random.default_rng(0)
    for share in rng.uniform(0.02, 0.2, 200):
        packed = reference.encode(np.asfortranarray(rng.random((6, 9)) < share, np.uint8))
        if len(points := extreme_points({**packed, "counts": packed["counts"].decode()})):
            assert [*points.min(0), *np.ptp(points, axis=0)] == reference.toBbox(packed).tolist()


@pytest.mark.parametrize(
    ("bbox", "words"),
    [([0.1, 0.2, 0.5, 0.5], "fractions"), ([50, 40, 90, 70], "corners"), ([0] * 4, "neither")],
)
def test_boxes_that_look_like_another_format_stay_with_a_warning(coco, bbox, words):
    with warns(words):
        assert np.allclose(coco({"bbox": bbox})[0]["boxes"][0, 2:], np.add(bbox[:2], bbox[2:]))


@pytest.mark.parametrize("size", [{}, {"height": 0, "width": 0}, {"height": None, "width": -1}])
def test_a_missing_size_comes_from_the_picture(coco, size):
    outlined = {**BOX, "segmentation": [OUTLINE]}
    expected = coco(outlined).map(ops.FlipX())[0]
    dataset = coco(outlined, images=[{"id": 1, "file_name": "a.jpg", **size}])
    assert_same(dataset.map(ops.FlipX())[0], expected)
    assert dataset.select("size")[0]["size"].tolist() == [80, 100]
    assert dataset.select("masks")[0]["masks"].shape == (1, 80, 100)
    assert len(dataset.filter(len, "boxes").batch(1, group_by="aspect_ratio")) == 1


@pytest.mark.parametrize("shape", [[[*OUTLINE, 5]], OUTLINE, np.reshape(OUTLINE, (4, 2)).tolist()])
def test_a_polygon_in_any_spelling_is_drawn_as_pycocotools_does(coco, shape):
    expected = reference.decode(reference.frPyObjects([[*OUTLINE, 5]], 80, 100))[..., 0]
    assert np.array_equal(coco({**BOX, "segmentation": shape})[0]["masks"][0], expected)


@pytest.mark.parametrize("blank", [[], [[]], None, {}, ""])
def test_an_object_without_a_mask_among_outlined_ones_is_warned_of(coco, blank):
    objects = {**BOX, "segmentation": [OUTLINE]}, {**BOX, "segmentation": blank}
    with warns("no segmentation"):
        assert coco(*objects)[0]["masks"].sum((1, 2)).tolist() == [600, 0]
    assert "masks" not in coco(*objects, masks=False)[0]


@pytest.mark.parametrize("names", [["bolt", "bolt", "nut"], ["0", "0", "1"]])
def test_classes_in_which_a_name_repeats_fit_another_file(coco, names, tmp_path):
    categories = [{"id": n, "name": name} for n, name in enumerate(names)]
    objects = BOX, {**BOX, "category_id": 2}
    train = coco(*objects, categories=categories)
    val = coco(*objects, categories=categories, classes=train.classes)
    (tmp_path / "val.yaml").write_text(val.to_yaml())
    for dataset in (val, train.concat(val), df.from_yaml(tmp_path / "val.yaml")):
        assert (dataset.classes, dataset[-1]["labels"].tolist()) == (names, [1, 2])


def test_what_is_listed_twice_is_warned_of(coco):
    objects, twins = (BOX, {**BOX, "category_id": 2}), [TWO[0], {"id": 2, "name": "bolt"}]
    with warns("several categories of one name"):
        assert coco(*objects, categories=twins)[0]["labels"].tolist() == [1, 2]
    assert coco(*objects, categories=twins, classes=["bolt"])[0]["labels"].tolist() == [0, 0]
    with warns("both 'bolt' and 'pin'"):
        assert coco(BOX, categories=[*TWO, {"id": 1, "name": "pin"}]).classes[1] == "pin"
    with warns("more than one id"):
        assert len(coco(BOX, images=[IMAGE, {**IMAGE, "id": 2}])) == 2


def test_classes_may_be_a_subset(coco):
    objects = BOX, {"bbox": [1, 2, 3, 4], "category_id": 2}
    with warns(r"\(1, of 'bolt'\). They are left out. It has no category 'blot'"):
        row = coco(*objects, classes=["blot", "nut"])[0]
    assert (row["labels"].tolist(), row["boxes"].tolist()) == ([1], [[1, 2, 4, 6]])
    with pytest.raises(PlanError, match="none of the categories"):
        coco(*objects, classes=["Nut"])


def test_category_ids_that_are_text_work_with_classes(coco):
    categories = [{"id": "b", "name": "bolt"}]
    dataset = coco({**BOX, "category_id": "b"}, categories=categories, classes=["nut", "bolt"])
    assert dataset[0]["labels"].tolist() == [1]


def skeleton(names):
    return [{"id": 1, "name": "cat", "keypoints": names.split(",")}]


@pytest.mark.parametrize(
    "sides",
    [
        *("left_eye,right_eye", "Left Eye,right-eye", "eyeLeft,eyeRight", "l_eye,r_eye"),
        *("LEye,REye", "leye,reye", "eye.L,eye.R", "FL_paw,FR_paw", "L_F_Paw,R_F_Paw"),
        *(
            "lsho,rsho",
            "lt_ear,rt_ear",
            "tl,tr",
            "hip_l_1,hip_r_1",
            "Auge links,Auge rechts",
            "左眼,右眼",
            "LLeg,RLeg",
        ),
    ],
)
def test_a_flip_swaps_left_and_right_under_any_naming(coco, sides):
    dataset = coco(
        {**BOX, "keypoints": [1, 1, 2, 2, 2, 2, 3, 3, 2]}, categories=skeleton(f"tail,{sides}")
    )
    assert dataset.map(ops.FlipX())[0]["keypoints"][0, :, 1].tolist() == [1, 3, 2]


@pytest.mark.parametrize(
    ("names", "words"),
    [
        ("1,2", "does not name"),
        ("l_eye,r_eey", "l_eye"),
        ("lock,rock", "lock"),
        ("towel,tower", "towel"),
        ("malt,mart", "malt"),
    ],
)
def test_keypoints_that_a_flip_may_miss_are_warned_of(coco, names, words):
    with warns(words):
        assert coco(BOX, categories=skeleton(names)).spec["keypoints"].pairs == ()


def test_keypoints_may_lack_their_visibility(coco):
    dataset = coco({**BOX, "keypoints": [11, 12, 13, 14, 0, 0]}, categories=skeleton("a,b,c"))
    assert dataset[0]["keypoints"].tolist() == [[[11, 12, 1], [13, 14, 1], [0, 0, 0]]]


@pytest.mark.parametrize("key", ["annotation", "Annotations", "anotations ", "objects"])
@pytest.mark.parametrize("score", [1, math.nan])
def test_annotations_under_another_key_are_warned_of(coco, key, score):
    with warns(f"lists no annotations, but has the key {key!r}"):
        dataset = coco({**BOX, "score": score}, text=lambda t: t.replace("annotations", key))
    assert not len(dataset[0]["boxes"])


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (lambda t: t[:-1] + ",}", "trailing comma at or before line 1"),
        (lambda t: "// Exported\n" + t, "comment at line 1"),
        (lambda t: t[:-9], "cut short"),
        (lambda t: "", "it is empty"),
        (lambda t: f"[{t}]", "bare list"),
        (lambda t: t.replace("[10, 10, 20, 30]", "[" * 10**5 + "]" * 10**5), "nested too deeply"),
    ],
)
def test_a_refusal_names_what_is_wrong_with_the_json(coco, text, words):
    with pytest.raises(PlanError, match=words):
        coco(BOX, text=text)


@pytest.mark.parametrize("encoded", ["utf-8", "utf-8-sig", "utf-16", "utf-32-be"])
def test_any_utf_is_read(coco, encoded):
    assert coco(BOX, categories=[{"id": 1, "name": "écrou"}], encoded=encoded).classes[1] == "écrou"


def test_masks_past_the_limit_are_their_samples_error(coco):
    huge = {**IMAGE, "height": 1 << 15, "width": 1 << 15}
    with pytest.raises(df.SampleError, match="more than 64 GiB"):
        coco(*[{**BOX, "segmentation": [OUTLINE]}] * 65, images=[huge])[0]


def test_names_that_only_start_like_a_side_are_no_pairs(coco):
    assert coco(BOX, categories=skeleton("L1,L2,label,tail")).spec["keypoints"].pairs == ()
