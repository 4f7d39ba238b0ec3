"""Runs a pipeline with its image kept lazy.

The library makes every draw, from its own generators and in its own order, and moves the masks,
boxes and keypoints. Only the image's pixels are ours to compute, so a seed means what it means
in the library.
"""

from __future__ import annotations

from functools import lru_cache
from typing import Any

import numpy as np

from dataflow.core.arrays import Array, writable_copy
from dataflow.core.geometry import Size
from dataflow.errors import printable
from dataflow.kernels.pixels import UINT8
from dataflow.ops.engine.lazy_image import LazyImage
from dataflow.ops.foreign.albumentations.classes import is_known, opened, own_name
from dataflow.ops.foreign.albumentations.steps import MOVES, RECORDERS, contiguous

_TRANSLATED = {*RECORDERS, "ToTensorV2"}


def summary(pipeline: Any) -> str:
    """For `explain()`: which steps are left to the library."""
    others = (step for step in opened(pipeline) if own_name(step) not in _TRANSLATED)
    names = ", ".join(dict.fromkeys(type(step).__name__ for step in others))
    return printable(f"fused; as it is: {names}") if names else "fused"


def can_fuse(pipeline: Any) -> bool:
    """Whether any step of a transform or pipeline is translated."""
    return is_known(pipeline) and any(own_name(step) in RECORDERS for step in opened(pipeline))


@lru_cache(maxsize=256)
def _blank(size: Size) -> Array:
    """Stands for the image where the library reads only its shape and dtype."""
    return np.broadcast_to(np.uint8(0), (*size, 3))


def is_rgb(value: Any) -> bool:
    is_array = type(value) is np.ndarray and value.dtype == UINT8
    return is_array and value.shape[2:] == (3,) and value.size > 0


class Run:
    """One call of a pipeline. `data` holds its keywords, and `image` may be lazy."""

    def __init__(self, data: dict[str, Any], exact: bool) -> None:
        self.data, self.exact = data, exact
        self.image: Any = data["image"]
        self._lazy = self.image if isinstance(self.image, LazyImage) else None
        self.wants_tensor = False  # ToTensorV2 has run, and `image` is still (H, W, C).

    def result(self) -> dict[str, Any]:
        """What the library would have returned."""
        if isinstance(image := self.image, LazyImage):
            if self.wants_tensor:
                import torch

                image.layout, self.wants_tensor = "CHW", False
                self.image = torch.from_numpy(image.finish(np.empty))
            else:
                self.image = writable_copy(contiguous(image))
        self.data["image"] = self.image
        return self.data

    def _shapes(self) -> dict[str, Any]:
        """The keywords, for a call that reads no pixel of the image."""
        is_lazy = isinstance(self.image, LazyImage)
        self.data["image"] = _blank(self.image.size) if is_lazy else self.image
        return self.data

    def step(self, step: Any, forced: bool = False) -> None:
        """Run a transform or a container. `forced` is the library's `force_apply`."""
        name = own_name(step)
        if name in ("Compose", "Sequential"):
            if forced or step.py_random.random() < step.p:
                self._in_turn(step, checks=name == "Compose")
        elif name == "OneOf":
            if step.transforms_ps and (forced or step.py_random.random() < step.p):
                chosen = step.random_generator.choice(len(step.transforms), p=step.transforms_ps)
                self.step(step.transforms[chosen], True)
        elif name is None or not hasattr(step, "should_apply"):
            self._as_it_is(step, forced)
        elif not step.should_apply(force_apply=forced):
            step.params = {}
        elif not self._record(step, name):
            self._as_it_is(step, True)

    def _in_turn(self, container: Any, checks: bool) -> None:
        checks = checks and (container.processors or len(self.data) > 1)  # An image alone passes.
        if checks:
            container.preprocess(self._shapes())
        for step in container.transforms:
            self.step(step)
            if container.check_each_transform:
                self.data = container.check_data_post_transform(self._shapes())
        if checks:
            self.data = container.postprocess(self._shapes())

    def _as_it_is(self, step: Any, forced: bool) -> None:
        self.data = step(force_apply=True, **self.result()) if forced else step(**self.result())
        self.image = self.data["image"]

    def _record(self, step: Any, name: str) -> bool:
        """Draw for `step` and record it on the image. False if the library must run it."""
        if self.wants_tensor or name not in _TRANSLATED:
            return False
        if is_rgb(self.image):
            # The caller's lazy image is used again, since it is the one that writes into a batch.
            self._lazy = self._lazy or LazyImage(self.image)
            self._lazy.replace(self.image)
            self.image = self._lazy
        if not isinstance(image := self.image, LazyImage):
            return False
        dtype, channels = image.pixel_type()
        takes_floats = name in MOVES or name == "ToTensorV2"
        if channels != 3 or not (dtype == UINT8 or takes_floats):
            return False
        data = self._shapes()
        if name == "RandomBrightnessContrast" and not step.brightness_by_max:
            data["image"] = contiguous(image)  # Its draw scales with the image's mean.
        params = step.update_transform_params(params=step.get_params(), data=data)
        params.update(step.get_params_dependent_on_data(params=params, data=data))
        step.params = params
        if name == "ToTensorV2":
            self.wants_tensor = True
        elif not RECORDERS[name](step, image, params | {"exact": self.exact}):
            self.data = step.apply_with_params(params, **self.result())
            self.image = self.data["image"]
            return True
        if len(data) > 1:
            self.data = step.apply_with_params(params, **{**data, "image": None})
        return True
