"""The op that runs an Albumentations transform or pipeline."""

from __future__ import annotations

import copy
import threading
from dataclasses import dataclass
from typing import Any

import numpy as np

from dataflow.core.arrays import Array
from dataflow.errors import printable
from dataflow.ops.foreign.wrapped import Apply, WrappedTransform, leaves


@dataclass(frozen=True)
class Albumentations(WrappedTransform):
    """An Albumentations transform or pipeline, whose own generators are seeded for each row."""

    pipeline: Any

    def __post_init__(self) -> None:
        makes_tensors = any(type(t).__name__ == "ToTensorV2" for t in leaves([self.pipeline]))
        object.__setattr__(self, "gives", "CHW" if makes_tensors else "same")

    @property
    def name(self) -> str:
        return printable("+".join(type(t).__name__ for t in leaves([self.pipeline])) or "Compose")

    def describe(self) -> str:
        return f"{self.name} [Albumentations, as it is]"

    def _leaves_behind(self, role: str) -> Any:
        kinds = ((t, {base.__name__ for base in type(t).__mro__}) for t in leaves([self.pipeline]))
        moving = (transform for transform, bases in kinds if "DualTransform" in bases)
        return None if role == "mask" else next(moving, None)

    def _make_apply(self) -> Apply:
        own = threading.local()  # Seeding changes the pipeline, so each thread has a copy.

        def apply(pixels: Array, masks: list[Array], layout: str, rng: Any) -> Any:
            named = {f"mask{number or ''}": mask for number, mask in enumerate(masks)}
            if not hasattr(own, "pipeline"):
                own.pipeline = copy.deepcopy(self.pipeline)
                if len(named) > 1:
                    own.pipeline.add_targets(dict.fromkeys(list(named)[1:], "mask"))
            if hasattr(own.pipeline, "set_random_seed"):  # Older releases use the global ones.
                own.pipeline.set_random_seed(int(rng.integers(1 << 63)))
            done = own.pipeline(image=np.ascontiguousarray(pixels), **named)
            return done["image"], [np.asarray(done[name]) for name in named]

        return apply
