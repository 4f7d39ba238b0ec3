"""Finds the foreign step that takes most of a loader's time, by looking at the stack now and then.

The time of each op would not do: one op may both run a user's code, and decode and resize for it.
"""

from __future__ import annotations

import contextlib
import linecache
import os
import re
import sys
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from types import FrameType
from typing import NamedTuple

from dataflow.errors import printable

_INTERVAL = 0.001
_ENOUGH = 0.5  # The seconds of processor time from which a verdict is drawn.
_QUICK = 0.0005  # Seconds a sample in foreign steps. Decoding a photograph takes as long.
# Time in these belongs to whoever called them.
_PLUMBING = {"PIL", "numpy", "torch", "cv2", "scipy", "albucore", *sys.stdlib_module_names}
_TRANSFORM_PACKAGES = {"torchvision", "timm", "open_clip", "albumentations"}
READERS = r"imread|imdecode|read_image|decode_(image|jpeg)"
_HANDS_ON_TO_PILLOW = "dataflow.ops.deferred."
_CALLS_FUNCTIONS = "dataflow.ops.function"
_CALLS_STEPS = ("dataflow.ops.foreign.stages", "dataflow.ops.foreign.drop_in")  # Pillow's own too.
_CALLS_TRANSFORMS = ("dataflow.ops.foreign.", "dataflow.torch.")


class Step(NamedTuple):
    """Foreign code that was found running."""

    function: str  # The user's function that the loader called. Empty for a library's transform.
    place: str  # The transform or the line that was running.
    package: str  # Of that place.
    sees_images: bool

    @property
    def name(self) -> str:
        return self.function or self.place

    def __str__(self) -> str:
        return ", chiefly at ".join(filter(None, (self.function, self.place)))

    def advice(self) -> str:
        if self.function == "__getitem__":
            return (
                "give the dataset to dataflow.torch.DataLoader, or let it return the file's bytes "
                "and give its transform to .map"
            )
        if re.search(rf"{READERS}|Image\.open", self.place):
            return "leave the decoding to ops.Decode, which decodes only what is kept"
        if self.function and self.package in _TRANSFORM_PACKAGES:
            return "give the transform itself to .map, and not a function that calls it"
        earlier = " and before it becomes a tensor" * (self.package == "torchvision")
        return (
            "use a transform that explain() lists as fused or an op of dataflow.ops, "
            f"or run the step after the image is cropped{earlier}"
        )


Seconds = dict[Step | None, float]  # None stands for our own code.


@dataclass(eq=False, repr=False)
class Watch:
    """A worker's part: it looks at some of its first tasks."""

    left: float = 1.5 * _ENOUGH  # More than enough, since the end of each task is not seen.
    warm: bool = False  # The first task also imports and compiles.

    @contextlib.contextmanager
    def watching(self) -> Iterator[Seconds]:
        """Counts processor time: waiting for a disk or for a core is no step's fault."""
        seconds: Seconds = {}
        if not self.warm or sys.getprofile() is not None:  # That would be the user's profiler.
            yield seconds
            self.warm = True
            return
        began = time.thread_time()
        try:
            sys.setprofile(_sampler(seconds))
            yield seconds
        finally:
            sys.setprofile(None)
            self.left -= time.thread_time() - began


class Verdict:
    """The driver's part: it adds up what the workers saw, and speaks once."""

    def __init__(self, has_images: bool, advice: Callable[[Step], str] = Step.advice) -> None:
        self._advice = advice
        self._has_images, self._samples, self.is_drawn = has_images, 0, False
        self._seconds: defaultdict[Step | None, float] = defaultdict(float)

    def add(self, seconds: Seconds, samples: int) -> str | None:
        """The warning, if one is due. Without images we have nothing faster to offer."""
        if self.is_drawn:
            return None
        self._samples += samples
        for step, spent in seconds.items():
            self._seconds[step] += spent
        if (total := sum(self._seconds.values())) < _ENOUGH:
            return None
        self.is_drawn = True
        steps = {step: spent for step, spent in self._seconds.items() if step is not None}
        foreign = sum(steps.values())
        has_images = self._has_images or any(step.sees_images for step in steps)
        if not has_images or foreign <= max(total / 2, _QUICK * self._samples):
            return None
        by_name: defaultdict[str, float] = defaultdict(float)
        for step, spent in steps.items():
            by_name[step.name] += spent
        step = max(steps, key=lambda step: (by_name[step.name], steps[step]))
        share = by_name[step.name] / total
        return (
            f"The loader spends {foreign / total:.0%} of its time in steps that it runs as they "
            f"are, and {share:.0%} in {printable(step)}. To speed it up: {self._advice(step)}."
        )


def _sampler(seconds: Seconds) -> Callable[[FrameType, str, object], None]:
    """A profile hook, and not a second thread.

    That would get the GIL mostly in our kernels, and so miss Python code. And before Python 3.12,
    walking the frames of a running thread can read freed memory.
    """
    clock = time.perf_counter
    due, last = clock() + _INTERVAL, time.thread_time()

    def hook(frame: FrameType, event: str, argument: object) -> None:
        nonlocal due, last
        if clock() >= due:
            spent = time.thread_time() - last
            step = _running(frame.f_back if event == "call" else frame)
            seconds[step] = seconds.get(step, 0.0) + spent
            due, last = clock() + _INTERVAL, time.thread_time()

    return hook


def _running(frame: FrameType | None) -> Step | None:
    """The step that a frame is in, or None if the time is ours."""
    called: list[FrameType] = []  # The frames that our code has called, the outermost first.
    while frame is not None:
        if _package(frame) != "dataflow":
            called.insert(0, frame)
        elif not (called and frame.f_globals["__name__"].startswith(_HANDS_ON_TO_PILLOW)):
            break
        frame = frame.f_back
    if frame is None:
        return None
    module, caller = frame.f_globals["__name__"], frame.f_code.co_name
    own = [each for each in called if _package(each) not in _PLUMBING]
    if module == _CALLS_FUNCTIONS and caller == "call_as_it_is":
        function = frame.f_locals["self"].name  # One that is written in C has no frame.
    elif module.startswith(_CALLS_TRANSFORMS) and (own or (called and module in _CALLS_STEPS)):
        function, own = "", own or called[:1]
    else:
        return None
    place, package = _place(own) if own else ("", "")
    place = "" if place == function else place
    in_library = not {"PIL", *_TRANSFORM_PACKAGES}.isdisjoint(map(_package, called))
    sees_images = in_library or bool(re.search(READERS, place))
    return Step(function, place, package, sees_images)


def _place(frames: list[FrameType]) -> tuple[str, str]:
    """The innermost transform, or else the outermost line, and the package that it is from."""
    for frame in reversed(frames):
        owner, _, method = getattr(frame.f_code, "co_qualname", "").rpartition(".")
        if owner and method in ("__call__", "forward", "transform", "apply"):
            name = owner.rpartition(".")[2]
            return f"{name} ({os.path.basename(frame.f_code.co_filename)})", _package(frame)
    frame = frames[0]
    file, number = frame.f_code.co_filename, frame.f_lineno or 0
    if not (line := linecache.getline(file, number).strip()):  # It was pickled by value.
        return frame.f_code.co_name, _package(frame)
    return f"`{line}` ({os.path.basename(file)}:{number})", _package(frame)


def _package(frame: FrameType) -> str:
    return str(frame.f_globals.get("__name__")).partition(".")[0]
