"""The operations that `.map` runs, and the classes on which users write their own."""

from dataflow.errors import OpError
from dataflow.ops.affine import Rotate, Scale, ShearX, ShearY, Zoom
from dataflow.ops.array import CacheImage, CacheImageInto, PermuteDims, Reshape
from dataflow.ops.base import Op, with_implied
from dataflow.ops.callable import UserFunction as UserFunction
from dataflow.ops.callable import as_op as as_op
from dataflow.ops.canvas import (
    Letterbox,
    PadToSize,
    RandomResize,
    RandomShortestSize,
    RandomZoomOut,
    ScaleJitter,
)
from dataflow.ops.chance import RandomApply, RandomOrder
from dataflow.ops.color import (
    Grayscale,
    RandomAutocontrast,
    RandomEqualize,
    RandomGrayscale,
    RandomInvert,
    RandomPosterize,
    RandomSolarize,
)
from dataflow.ops.color_jitter import (
    ColorJitter,
    RandomChannelPermutation,
    RandomPhotometricDistort,
)
from dataflow.ops.control import Compose, Either, NoOp, RandomChoice
from dataflow.ops.crop import (
    CenterCrop,
    Crop,
    CropNative,
    CropRatio,
    CropSize,
    Pad,
    RandomCrop,
    RCropRatio,
)
from dataflow.ops.decoding import Decode
from dataflow.ops.detection import (
    ClampBoundingBoxes,
    ConvertBoundingBoxFormat,
    ConvertMask,
    RandomIoUCrop,
    SanitizeBoundingBoxes,
)
from dataflow.ops.elastic import ElasticDistortion
from dataflow.ops.erasing import RandomErasing
from dataflow.ops.filters import GaussianBlur, PillowGaussianBlur, RandomAdjustSharpness
from dataflow.ops.flip import (
    FlipX,
    FlipY,
    RandomHorizontalFlip,
    RandomVerticalFlip,
    Rotate90,
    Rotate180,
    Rotate270,
)
from dataflow.ops.image import GeometricOp, ImageOp, ImageSpec, PixelOp
from dataflow.ops.layout import (
    CombineChannels,
    FeatureDecode,
    FeatureEncode,
    SplitChannels,
    ToLayout,
)
from dataflow.ops.mixing import CutMix, MixUp, OneHot
from dataflow.ops.pointwise import AggregateThenMapFun, ConvertEltype, MapFun, Normalize
from dataflow.ops.policies import AutoAugment, RandAugment, TimmRandAugment, TrivialAugmentWide
from dataflow.ops.pyramid import GaussianPyramid, PyramidDown
from dataflow.ops.random_warp import RandomAffine, RandomPerspective, RandomRotation
from dataflow.ops.resize import RandomResizedCrop, Resize
from dataflow.ops.views import Views
from dataflow.rng import Rng
from dataflow.warp import Affine, Size, Warp

__all__ = [
    "Affine",
    "AggregateThenMapFun",
    "AutoAugment",
    "CacheImage",
    "CacheImageInto",
    "CenterCrop",
    "ClampBoundingBoxes",
    "ColorJitter",
    "CombineChannels",
    "Compose",
    "ConvertBoundingBoxFormat",
    "ConvertEltype",
    "ConvertMask",
    "Crop",
    "CropNative",
    "CropRatio",
    "CropSize",
    "CutMix",
    "Decode",
    "Either",
    "ElasticDistortion",
    "FeatureDecode",
    "FeatureEncode",
    "FlipX",
    "FlipY",
    "GaussianBlur",
    "GaussianPyramid",
    "GeometricOp",
    "Grayscale",
    "ImageOp",
    "ImageSpec",
    "Letterbox",
    "MapFun",
    "MixUp",
    "NoOp",
    "Normalize",
    "OneHot",
    "Op",
    "OpError",
    "Pad",
    "PadToSize",
    "PermuteDims",
    "PillowGaussianBlur",
    "PixelOp",
    "PyramidDown",
    "RCropRatio",
    "RandAugment",
    "RandomAdjustSharpness",
    "RandomAffine",
    "RandomApply",
    "RandomAutocontrast",
    "RandomChannelPermutation",
    "RandomChoice",
    "RandomCrop",
    "RandomEqualize",
    "RandomErasing",
    "RandomGrayscale",
    "RandomHorizontalFlip",
    "RandomInvert",
    "RandomIoUCrop",
    "RandomOrder",
    "RandomPerspective",
    "RandomPhotometricDistort",
    "RandomPosterize",
    "RandomResize",
    "RandomResizedCrop",
    "RandomRotation",
    "RandomShortestSize",
    "RandomSolarize",
    "RandomVerticalFlip",
    "RandomZoomOut",
    "Reshape",
    "Resize",
    "Rng",
    "Rotate",
    "Rotate90",
    "Rotate180",
    "Rotate270",
    "SanitizeBoundingBoxes",
    "Scale",
    "ScaleJitter",
    "ShearX",
    "ShearY",
    "Size",
    "SplitChannels",
    "TimmRandAugment",
    "ToLayout",
    "TrivialAugmentWide",
    "Views",
    "Warp",
    "Zoom",
    "modes",
]


def builtin_ops() -> dict[str, type[Op]]:
    """Every exported op by name, without the base classes."""
    exported = {name: globals()[name] for name in __all__}
    return {
        name: value
        for name, value in exported.items()
        if isinstance(value, type)
        and issubclass(value, Op)
        and value not in (Op, ImageOp, GeometricOp, PixelOp)
    }


def modes() -> dict[str, set[str]]:
    """The ways in which each op can run, derived from what its class implements."""
    return {name: with_implied(op.implemented_modes()) for name, op in builtin_ops().items()}
