"""A sequence of torchvision's transforms as a map's ops, with what we lack left as it is."""

from __future__ import annotations

from collections import deque
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from dataflow import ops
from dataflow.ops.base import Op
from dataflow.ops.foreign import forms
from dataflow.ops.foreign.as_it_is import Torchvision
from dataflow.ops.foreign.equivalents import leaves, step_name, unpack_preset
from dataflow.ops.foreign.wrapped import Gives


def translate(transforms: Sequence[Any], channels_first: bool, batched: bool) -> list[Op]:
    """Ops that give what the transforms would: (C, H, W) for a tensor, (H, W, C) for Pillow."""
    unpacked = [part for transform in transforms for part in unpack_preset(transform)]
    return _Translation(unpacked, channels_first, batched).run()


class _Translation(forms.FormTracker):
    """Our ops take any layout, so a conversion to a tensor moves the axes only at the very end."""

    def __init__(self, transforms: Sequence[Any], channels_first: bool, batched: bool) -> None:
        on_tensors = channels_first or forms.starts_on_tensors(transforms)
        super().__init__("Image" if on_tensors else "PIL")
        self.pending = deque(transforms)
        self.result: list[Op] = []
        self.batched = batched
        self.channels_first = channels_first  # How our array is laid out.

    def run(self) -> list[Op]:
        while self.pending:
            if forms.is_foreseeable(self.pending[0]):
                self._take(self.pending.popleft())
            else:
                self._take_unforeseeable()
        if self.tensor and not self.channels_first:
            self.result.append(ops.ToLayout("NCHW" if self.batched else "CHW"))
        return self.result

    def _take(self, transform: Any) -> None:
        # An early conversion to uint8 is left out, so that the decode and the crop still fuse.
        converts_again = any(step_name(later) in forms.TO_DTYPE for later in self.pending)
        name = step_name(transform)
        if (found := self.ops_for(transform, converts_again)) is not None:
            if found and forms.scales_itself(found[0], self.result):
                self.result.pop()
            self.result += found
            return
        self._wrap([transform], "HWC" if name == "ToPILImage" else "same")
        if name in forms.TO_DTYPE:
            self.floats = str(transform.dtype) == "torch.float32"

    def _take_unforeseeable(self) -> None:
        """Wrap all up to the next conversion to a tensor, to be translated as types are seen."""
        group = [self.pending.popleft()]
        while self.pending and step_name(self.pending[0]) not in forms.TO_TENSOR:
            group.append(self.pending.popleft())
        names = [step_name(leaf) for leaf in leaves(group)]
        if self.pending:
            self._wrap(group, "HWC")
        elif {"ToPILImage", "FiveCrop", "TenCrop"} & set(names):
            self._wrap(group, "any")
        else:
            tensor = self.tensor or any(name in forms.END_ON_TENSORS for name in names)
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
