"""Follows an image through transforms, from Pillow to a tensor and from levels to floats."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from dataflow import ops
from dataflow.ops.base import Op
from dataflow.ops.foreign.equivalents import Form, equivalent_op, is_v2, leaves, step_name

TO_TENSOR = ("ToTensor", "PILToTensor", "ToImage")
_MAYBE_TO_TENSOR = ("timm.MaybeToTensor", "timm.MaybePILToTensor", "open_clip.MaybeToTensor")
TO_DTYPE = ("ToDtype", "ConvertImageDtype")
_OUR_DTYPES = ("torch.float32", "torch.uint8")
_NEED_TENSORS = (
    *TO_DTYPE,
    *("Normalize", "RandomErasing", "timm.RandomErasing", "GaussianNoise", "LinearTransformation"),
)
_PRESETS = ("ObjectDetection", "SemanticSegmentation", "ImageClassification")
END_ON_TENSORS = (*TO_TENSOR, *_MAYBE_TO_TENSOR, *_NEED_TENSORS, *_PRESETS)
# These may give another type than they get, or several images. None is a user's own code.
_UNFORESEEABLE = (
    None,
    *TO_TENSOR,
    *_MAYBE_TO_TENSOR,
    *("ToPILImage", "Lambda", "FiveCrop", "TenCrop"),
    *_PRESETS,
    *("VideoClassification", "OpticalFlow"),
)


class FormTracker:
    """Translates one transform after another, knowing what torchvision would hold at each."""

    def __init__(self, form: Form) -> None:
        self.form = form
        self.floats = False  # Whether these transforms have made floats.

    @property
    def tensor(self) -> bool:
        return self.form != "PIL"

    def ops_for(self, transform: Any, converts_again: bool) -> list[Op] | None:
        """None if it must run as it is. `converts_again` lets a conversion to uint8 be left out."""
        name = step_name(transform)
        if name in (*TO_TENSOR, *_MAYBE_TO_TENSOR):
            scales = name in ("ToTensor", "timm.MaybeToTensor") and not self.tensor
            keeps = self.tensor and name in _MAYBE_TO_TENSOR
            self.form = "Image" if name == "ToImage" else self.form if keeps else "Tensor"
            return self._to_floats() if scales or name == "open_clip.MaybeToTensor" else []
        if name == "ToPureTensor":
            self.form = "Tensor" if self.tensor else "PIL"
            return []
        if name == "ToPILImage":
            return None if self.tensor or transform.mode is not None else []
        if name in TO_DTYPE:
            dtype = str(transform.dtype)
            if dtype == "torch.float32" and getattr(transform, "scale", True):
                return self._to_floats()
            return [] if dtype == "torch.uint8" and converts_again and not self.floats else None
        if name == "Identity":
            return []
        op = equivalent_op(transform, self.form)
        return None if op is None else [op]

    def _to_floats(self) -> list[Op]:
        had_floats, self.floats = self.floats, True
        return [] if had_floats else [ops.ConvertEltype("float32")]

    def is_valid(self, transform: Any, on_array: bool) -> bool:
        """Whether the library takes the image as it is now, and keeps its form as we would.

        A map lets more pass, since its rows have none of the library's types.
        """
        name = step_name(transform)
        if on_array:
            return name in ("ToTensor", "ToImage", "timm.MaybeToTensor", "open_clip.MaybeToTensor")
        if name in ("ToTensor", "PILToTensor", "ToPILImage"):
            return name != "ToPILImage" and not self.tensor
        names = {step_name(leaf) for leaf in leaves([transform])}
        if "Normalize" in names and not self.floats:
            return False
        if self.form == "Image":
            return all(map(is_v2, leaves([transform])))  # The others give a plain tensor.
        return self.tensor or names.isdisjoint(_NEED_TENSORS)


def scales_itself(op: Op, before: Sequence[Op]) -> bool:
    """Whether the last of `before` can go. `Normalize` alone is a table that is made only once."""
    return type(op) is ops.Normalize and list(before[-1:]) == [ops.ConvertEltype("float32")]


def is_foreseeable(transform: Any) -> bool:
    """Whether it gives one image of a type that we can tell, in a dtype that our ops keep."""
    name = step_name(transform)
    if name in (*TO_TENSOR, *_MAYBE_TO_TENSOR) or (name == "ToPILImage" and transform.mode is None):
        return True
    for leaf in leaves([transform]):
        name = step_name(leaf)
        if name in _UNFORESEEABLE:
            return False
        if name in TO_DTYPE and (leaf is not transform or str(leaf.dtype) not in _OUR_DTYPES):
            return False
    return True


def starts_on_tensors(transforms: Sequence[Any]) -> bool:
    """Whether a transform needs a tensor before any makes one, as after `decode_image`."""
    names = (step_name(leaf) for leaf in leaves(transforms))
    telling = (name for name in names if name in (*_NEED_TENSORS, *_UNFORESEEABLE))
    return next(telling, None) in _NEED_TENSORS
