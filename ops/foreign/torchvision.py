"""A sequence of torchvision's transforms as ops, following the image from Pillow to tensor."""

from __future__ import annotations

from collections import deque
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from dataflow import ops
from dataflow.ops.base import Op
from dataflow.ops.foreign.equivalents import Form, equivalent_op, torchvision_name
from dataflow.ops.foreign.wrapped import Gives, Torchvision, leaves

_TO_TENSOR = ("ToTensor", "PILToTensor", "ToImage")
_TO_DTYPE = ("ToDtype", "ConvertImageDtype")
_OUR_DTYPES = ("torch.float32", "torch.uint8")
_NEED_TENSORS = (*_TO_DTYPE, "Normalize", "RandomErasing", "GaussianNoise", "LinearTransformation")
_PRESETS = ("ObjectDetection", "SemanticSegmentation", "ImageClassification")
# These may give another type than they get, or several images. None is a user's own code.
_UNFORESEEABLE = (
    None,
    *_TO_TENSOR,
    "ToPILImage",
    "Lambda",
    "FiveCrop",
    "TenCrop",
    *_PRESETS,
    "VideoClassification",
    "OpticalFlow",
)


def translate(transforms: Sequence[Any], channels_first: bool, batched: bool) -> list[Op]:
    """Ops that give what the transforms would: (C, H, W) for a tensor, (H, W, C) for Pillow."""
    unpacked = [part for transform in transforms for part in _unpack(transform)]
    return _Translation(unpacked, channels_first, batched).run()


class _Translation:
    """Translates transforms in order, tracking what torchvision would hold at each point.

    Our ops take any layout, so a conversion to a tensor moves the axes only at the very end.
    """

    def __init__(self, transforms: Sequence[Any], channels_first: bool, batched: bool) -> None:
        self.pending = deque(transforms)
        self.result: list[Op] = []
        self.batched = batched
        self.channels_first = channels_first  # How our array is laid out.
        self.form: Form = "Image" if channels_first or _starts_on_tensors(transforms) else "PIL"
        self.floats = False  # Whether these transforms have made floats.

    @property
    def tensor(self) -> bool:
        return self.form != "PIL"

    def run(self) -> list[Op]:
        while self.pending:
            if _is_foreseeable(self.pending[0]) or self._converts(self.pending[0]):
                self._take(self.pending.popleft())
            else:
                self._take_unforeseeable()
        if self.tensor and not self.channels_first:
            self.result.append(ops.ToLayout("NCHW" if self.batched else "CHW"))
        return self.result

    def _converts(self, transform: Any) -> bool:
        name = torchvision_name(transform)
        return name in _TO_TENSOR or (name == "ToPILImage" and transform.mode is None)

    def _take(self, transform: Any) -> None:
        name = torchvision_name(transform)
        if name in _TO_TENSOR:
            if name == "ToTensor" and not self.tensor:
                self._to_floats()
            self.form = "Image" if name == "ToImage" else "Tensor"
        elif name == "ToPureTensor":
            self.form = "Tensor" if self.tensor else "PIL"
        elif name == "ToPILImage":
            if self.tensor:
                self._wrap([transform], "HWC")
        elif name in _TO_DTYPE:
            self._to_dtype(transform)
        elif name != "Identity":
            if (op := equivalent_op(transform, self.form)) is None:
                self._wrap([transform], "same")
            else:
                self.result.append(op)

    def _to_floats(self) -> None:
        if not self.floats:
            self.result.append(ops.ConvertEltype("float32"))
        self.floats = True

    def _to_dtype(self, transform: Any) -> None:
        to_floats = str(transform.dtype) == "torch.float32"
        converts_again = any(torchvision_name(later) in _TO_DTYPE for later in self.pending)
        if to_floats and getattr(transform, "scale", True):
            self._to_floats()
        # An early conversion to uint8 is left out, so that the decode and the crop still fuse.
        elif to_floats or self.floats or not converts_again:
            self._wrap([transform], "same")
            self.floats = to_floats

    def _take_unforeseeable(self) -> None:
        """Wrap all transforms up to the next conversion to a tensor, since types are unknown."""
        group = [self.pending.popleft()]
        while self.pending and torchvision_name(self.pending[0]) not in _TO_TENSOR:
            group.append(self.pending.popleft())
        names = [torchvision_name(leaf) for leaf in leaves(group)]
        if self.pending:
            self._wrap(group, "HWC")
        elif {"ToPILImage", "FiveCrop", "TenCrop"} & set(names):
            self._wrap(group, "any")
        else:
            telling = (*_TO_TENSOR, *_NEED_TENSORS, *_PRESETS)
            tensor = self.tensor or any(name in telling for name in names)
            self._wrap(group, "CHW" if tensor else "any")

    def _wrap(self, transforms: list[Any], gives: Gives) -> None:
        op = Torchvision(tuple(transforms), self.form, gives)
        last = self.result[-1] if self.result else None
        if isinstance(last, Torchvision) and (last.gives, last.form) == ("same", self.form):
            op = replace(op, transforms=last.transforms + op.transforms)
            self.result.pop()
        self.result.append(op)
        if gives != "same":
            self.channels_first = gives == "CHW"
            self.form = "Tensor" if self.channels_first else "PIL"
            self.floats = False


def _is_foreseeable(transform: Any) -> bool:
    """Whether it gives one image of the type that it gets, in a dtype that our ops keep."""
    for leaf in leaves([transform]):
        name = torchvision_name(leaf)
        if name in _UNFORESEEABLE:
            return False
        if name in _TO_DTYPE and (leaf is not transform or str(leaf.dtype) not in _OUR_DTYPES):
            return False
    return True


def _starts_on_tensors(transforms: Sequence[Any]) -> bool:
    """Whether a transform needs a tensor before any makes one, as after `decode_image`."""
    names = (torchvision_name(leaf) for leaf in leaves(transforms))
    telling = (name for name in names if name in (*_NEED_TENSORS, *_UNFORESEEABLE))
    return next(telling, None) in _NEED_TENSORS


def _unpack(transform: Any) -> list[Any]:
    """The transforms inside a classification model's `weights.transforms()`."""
    if torchvision_name(transform) != "ImageClassification":
        return [transform]
    import torch
    from torchvision import transforms

    return [
        transforms.Resize(
            transform.resize_size, transform.interpolation, None, transform.antialias
        ),
        transforms.CenterCrop(transform.crop_size),
        transforms.PILToTensor(),
        transforms.ConvertImageDtype(torch.float32),
        transforms.Normalize(transform.mean, transform.std),
    ]
