"""The operations that `.map` runs, and the classes on which users write their own."""

from dataflow.ops.affine import Rotate, Scale, ShearX, ShearY, Zoom
from dataflow.ops.array import CacheImage, CacheImageInto, PermuteDims, Reshape
from dataflow.ops.base import Op, with_implied
from dataflow.ops.callable import UserFunction as UserFunction
from dataflow.ops.callable import as_op as as_op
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
from dataflow.ops.elastic import ElasticDistortion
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
from dataflow.ops.pointwise import AggregateThenMapFun, ConvertEltype, MapFun, Normalize
from dataflow.ops.pyramid import GaussianPyramid, PyramidDown
from dataflow.ops.resize import RandomResizedCrop, Resize
from dataflow.rng import Rng
from dataflow.warp import Affine, Size, Warp

__all__ = [
    "Affine",
    "AggregateThenMapFun",
    "CacheImage",
    "CacheImageInto",
    "CenterCrop",
    "CombineChannels",
    "Compose",
    "ConvertEltype",
    "Crop",
    "CropNative",
    "CropRatio",
    "CropSize",
    "Decode",
    "Either",
    "ElasticDistortion",
    "FeatureDecode",
    "FeatureEncode",
    "FlipX",
    "FlipY",
    "GaussianPyramid",
    "GeometricOp",
    "ImageOp",
    "ImageSpec",
    "MapFun",
    "NoOp",
    "Normalize",
    "Op",
    "Pad",
    "PermuteDims",
    "PixelOp",
    "PyramidDown",
    "RCropRatio",
    "RandomChoice",
    "RandomCrop",
    "RandomHorizontalFlip",
    "RandomResizedCrop",
    "RandomVerticalFlip",
    "Reshape",
    "Resize",
    "Rng",
    "Rotate",
    "Rotate90",
    "Rotate180",
    "Rotate270",
    "Scale",
    "ShearX",
    "ShearY",
    "Size",
    "SplitChannels",
    "ToLayout",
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
