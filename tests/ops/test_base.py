import dataclasses
import math
import pickle

import numpy as np
import pytest
from PIL import Image

import dataflow as df
from dataflow import ops
from tests.support.chains import assert_equal, known, noise, rows, through

NAN, INF = math.nan, math.inf

BAD_VALUES = """
    FlipX(1.5); FlipY(-0.1); Rotate90(NAN); Crop(-1, 0, 1, 1); Crop(0, 0, 0, 1); CropSize(0)
    CropSize((1, 2, 3)); CropRatio(0); RCropRatio(INF); Rotate([]); Rotate((5, -5)); Rotate(NAN)
    Rotate((1, 2, 3)); Rotate(5, border="wrap"); Rotate(5, interpolation="bicubic"); ShearX(71)
    ShearY((-80, 0)); Rotate(5, fill=INF); Zoom(0); Zoom([1, 2], [1]); Scale(1, -1); Resize(0)
    Pad(10**12)
    Resize(2**40); Resize(8, "cubic"); Resize(8, coordinates="corner"); Resize(8, max_size=8)
    Resize((8, 8), max_size=9); Resize(8, coordinates="tf_crop_and_resize")
    Resize(8, roi=(0, 0, 1, 1)); Resize(8, nearest_mode="floor")
    Resize(8, "area", align_corners=True)
    ElasticDistortion(2); ElasticDistortion(3, sigma=0); ElasticDistortion(3, scale=-1)
    ElasticDistortion(3, iterations=0); ConvertEltype("int16"); ConvertEltype(np.float64)
    ConvertEltype("uint8", "hsv"); CombineChannels("cmyk"); PermuteDims(0, 0); PermuteDims(1, 2)
    Reshape(-1, -1); Reshape(0); Either(); Either(NoOp(), weights=[-1]); Either(NoOp(), weights=[0])
    Either(NoOp(), weights=[1, 1]); Compose([]); ToLayout("HW"); ToLayout("chw")
    ToLayout("NCHW", "HWC")
    FeatureEncode("HWC"); FeatureDecode("NC4HW4"); PyramidDown("reflect"); GaussianPyramid(0)
    Normalize([0], [0]); Normalize([0, 0], [1, 1, 1]); Normalize(0, 1, dtype="uint8")
    Decode("CMYK")
    RandomResizedCrop(8, (0.5, 0.1)); RandomResizedCrop(8, ratio=(0, 1))
    RandomResizedCrop(8, (0, 0))
    RandomResizedCrop(8, max_attempts=0); Pad(-1); Pad((1, 2, 3))
    RandomCrop(4, padding_mode="wrap")
    CacheImageInto(np.broadcast_to(0, (2, 2)))
"""
BAD_TYPES = """
    FlipX("1"); FlipX(True); Crop(0.5, 0, 1, 1); CropSize(2.0); Rotate("5"); Rotate(5, expand=1)
    Resize(None); MapFun(3); AggregateThenMapFun(np.mean, None); GaussianPyramid(2.0); ToLayout(3)
    Compose(NoOp()); CacheImageInto([1]); Decode(exif="yes"); RandomResizedCrop(8, 0.5)
    RandomResizedCrop(8, (0.1, 1), (1, 1), "bilinear", True); Resize(8, 5); Resize(8, True)
"""


def calls(text):
    return [call.strip() for line in text.strip().splitlines() for call in line.split(";")]


def build(call):
    names = {name: getattr(ops, name) for name in ops.__all__}
    return eval(call, {**names, "np": np, "NAN": NAN, "INF": INF})


@pytest.mark.parametrize(
    ("call", "kind"),
    [(call, ValueError) for call in calls(BAD_VALUES)]
    + [(call, TypeError) for call in calls(BAD_TYPES)],
)
def test_a_bad_argument_is_refused_with_the_name_of_the_op(call, kind):
    with pytest.raises(kind, match=call.split("(")[0]) as caught:
        build(call)
    assert isinstance(caught.value, df.DataflowError)


MISFITS = [
    ("Crop(2, 2, 4, 4)", (5, 5, 3), "uint8", "rows 2 to 6.*5x5"),
    ("RandomCrop(6)", (5, 9, 3), "uint8", "5x9, too small for a 6x6"),
    ("FlipX()", (5,), "uint8", r"\(H, W, C\).*rank 1"),
    ("Resize((2, 2))", (2, 2, 2, 2, 2), "uint8", "rank 5"),
    ("Rotate(5)", (5, 5, 3), "int32", "uint8, uint16 or float32.*int32"),
    ("Rotate(5, fill=(1, 2))", (5, 5, 3), "uint8", "2 .*3"),
    ("Normalize([0, 0, 0], 1)", (5, 5), "uint8", "3 channels, but got 1"),
    ("Normalize(0, 1)", (5, 5), "int64", "uint8.*got int64"),
    ("ConvertEltype('uint8', 'gray')", (5, 5, 4), "uint8", "1 or 3 channels, but got 4"),
    ("SplitChannels()", (1, 2, 3, 4), "uint8", "rank 3"),
    ("CombineChannels()", (5, 5), "uint8", "rank 3"),
    ("CombineChannels('rgb')", (4, 5, 5), "uint8", "3 channels.*has 4"),
    ("PermuteDims(1, 0)", (5, 5, 3), "uint8", "rank 2"),
    ("Reshape(7, -1)", (5, 5, 3), "uint8", "75 elements"),
    ("ToLayout('NCHW')", (5, 5, 3), "uint8", "cannot add N"),
    ("ToLayout('CHW')", (2, 5, 5, 3), "uint8", "cannot drop N"),
    ("ToLayout('HWC', 'C4HW4', channels=5)", (1, 2, 2, 4), "uint8", "5 channels"),
    ("FeatureEncode('NCHW')", (2, 2, 2), "uint8", "rank 4"),
    ("FeatureDecode('NCHW')", (2, 2, 2, 2), "int64", "int32 or float32 or uint8"),
    ("PyramidDown()", (5, 5), "uint16", "uint8 or float32"),
    ("PyramidDown('constant', 0.5)", (5, 5), "uint8", "whole number"),
    ("GaussianPyramid(2)", (5, 5), "int32", "uint8 or float32"),
    ("CacheImageInto(np.empty((5, 5), 'f4'))", (5, 5), "uint8", "float32.*got uint8"),
    ("CacheImageInto(np.empty((5, 4), 'u1'))", (5, 5), "uint8", r"\(5, 4\).*\(5, 5\)"),
    ("Scale(1e308)", (5, 5), "uint8", "longer than"),
    ("Decode()", (5, 5, 3), "float32", "encoded bytes"),
]


@pytest.mark.parametrize(("call", "shape", "dtype", "message"), MISFITS)
def test_an_image_that_does_not_fit_names_the_op_as_early_as_can_be(call, shape, dtype, message):
    op, image = build(call), np.zeros(shape, dtype)
    pattern = f"{op.name}.*{message}"
    with pytest.raises(df.DataflowError, match=pattern):
        op(image)
    with pytest.raises(df.DataflowError, match=pattern):
        known(*shape, dtype=dtype).map(op).loader()
    for optimize in (False, True):
        with pytest.raises(df.SampleError, match=pattern):
            through(image, [ops.NoOp(), op, ops.NoOp()], optimize)


@pytest.mark.parametrize(
    "call", ["Rotate(5)", "Resize((2, 2))", "CropRatio()", "PyramidDown()", "MapFun(abs)"]
)
@pytest.mark.parametrize("shape", [(0, 3, 3), (3, 3, 0)])
def test_an_image_without_pixels_is_refused(call, shape):
    with pytest.raises(df.DataflowError, match=f"{call.split('(')[0]}.*at least one pixel"):
        build(call)(np.zeros(shape, np.uint8))


def test_pillows_filters_are_interpolations():
    for name in "nearest", "bilinear", "bicubic", "lanczos":
        assert ops.Resize(8, Image.Resampling[name.upper()]) == ops.Resize(8, name)
    assert ops.RandomResizedCrop(8, interpolation=3).interpolation == "bicubic"


def test_alone_each_call_is_checked_for_its_own_image():
    op = ops.Crop(0, 0, 4, 4)
    assert op(noise(4, 4)).shape == (4, 4)
    assert op(noise(2, 5, 5, 3)).shape == (2, 4, 4, 3)
    with pytest.raises(df.DataflowError, match="3x3"):
        op(noise(3, 3))


def test_an_image_op_needs_an_image_and_no_op_does_not():
    labels = df.RandomData(2, {"label": ("int64", ())})
    assert len(rows(labels.map(ops.NoOp()))) == 2
    with pytest.raises(df.DataflowError, match=r"FlipX(.|\n)*'label'"):
        labels.map(ops.FlipX()).loader()


def test_an_op_is_a_value():
    op = ops.Either(ops.Rotate([1, 2]), ops.Zoom((1, 2)), weights=[1, 3])
    op(noise(4, 4))
    copy = pickle.loads(pickle.dumps(op))
    assert copy == op and hash(copy) == hash(op)
    assert ops.Rotate([1, 2]) != ops.Rotate((1, 2))
    with pytest.raises(dataclasses.FrozenInstanceError):
        ops.FlipX().p = 0


def test_describe_leaves_out_defaults():
    assert ops.Rotate(30, fill=9).describe() == "Rotate(degrees=30, fill=9)"
    assert ops.Either(ops.FlipX(), np.sqrt).describe() == "Either(FlipX(), sqrt)"


def test_alone_a_seed_repeats_the_draw_and_none_does_not():
    op, image = ops.RandomCrop(4), noise(64, 64)
    assert_equal(op(image, seed=3), op(image, seed=3))
    assert len({op(image).tobytes() for _ in range(5)}) > 1


def test_alone_a_view_is_as_writable_as_its_input():
    image = noise(4, 4)
    assert ops.NoOp()(image) is image
    assert ops.FlipX()(image).flags.writeable
    image.flags.writeable = False
    assert not ops.FlipX()(image).flags.writeable


AFFINE = {"lazy", "affinemap", "affineview"}
MODES = {
    "CacheImage Either": set(),
    "AggregateThenMapFun ConvertEltype MapFun CacheImageInto Reshape ElasticDistortion": {"lazy"},
    "PermuteDims CombineChannels SplitChannels": {"lazy", "permute"},
    "Crop CropNative CropRatio CropSize RCropRatio": AFFINE | {"view", "stepview"},
    "Resize": AFFINE,
    "FlipX FlipY Rotate180": AFFINE | {"stepview", "affine"},
    "Rotate90 Rotate270": AFFINE | {"permute", "affine"},
    "NoOp": AFFINE | {"view", "stepview", "affine"},
    "Rotate Scale ShearX ShearY Zoom": AFFINE | {"affine"},
}


def test_modes():
    found = ops.modes()
    for listed, modes in MODES.items():
        for name in listed.split():
            assert found[name] == modes | {"eager"}, name
    assert "affinemap" in ops.Either(ops.ShearX(5), ops.ShearY(5)).modes
    assert ops.Either(ops.ShearX(5), ops.CacheImage()).modes == {"eager"}
