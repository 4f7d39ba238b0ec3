"""A pipeline as a user's own code calls it: `transform(image=array, mask=...)`."""

from __future__ import annotations

from typing import Any

from dataflow.ops.foreign.albumentations import classes
from dataflow.ops.foreign.albumentations.outcome import needs_exact_resize
from dataflow.ops.foreign.albumentations.run import Run, can_fuse, is_rgb, summary
from dataflow.ops.foreign.replacement import Replacement

_KEYWORDS = frozenset(("image", "mask", "masks", "bboxes", "keypoints"))


def replacement(pipeline: Any) -> Replacement | None:
    """None for a lone transform, which has nothing to be fused with."""
    if not classes.is_known(pipeline) or classes.own_name(pipeline) not in classes.CONTAINERS:
        return None
    return _FusedCall(pipeline) if can_fuse(pipeline) else None


class _FusedCall(Replacement):
    """Reads the pipeline itself at each call, so it shares its generators and sees its changes."""

    def __init__(self, pipeline: Any) -> None:
        self.pipeline = pipeline
        self._steps: list[Any] = []
        self._exact = False

    def describe(self) -> str:
        return summary(self.pipeline)

    def __call__(self, *args: Any, **data: Any) -> Any:
        if args or not is_rgb(data.get("image")) or not self._knows(data):
            return NotImplemented
        if self._steps != (steps := list(self.pipeline.transforms)):
            self._steps, self._exact = steps, needs_exact_resize(self.pipeline)
        run = Run(data, self._exact)
        run.step(self.pipeline)
        return run.result()

    def _knows(self, data: dict[str, Any]) -> bool:
        """Whether each keyword is a usual target, one that was added, or the labels of one."""
        if not (others := data.keys() - _KEYWORDS):
            return True
        for processor in self.pipeline.processors.values():
            others -= set(processor.params.label_fields or ())
        added = self.pipeline._additional_targets
        return all(added.get(name) in _KEYWORDS for name in others)
