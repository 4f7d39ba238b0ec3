"""Finds the foreign step that takes most of a loader's time, by looking at the stack now and then.

Nothing is wrapped, so a slow line of `__getitem__` is found as a slow transform is.
"""

from __future__ import annotations

import contextlib
import linecache
import os
import re
import sys
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator
from types import FrameType

from dataflow.errors import printable

_INTERVAL = 0.002
_ENOUGH = 0.5  # The seconds of processor time from which a verdict is drawn.
# Time in these belongs to whoever called them.
_PLUMBING = {"PIL", "numpy", "torch", "cv2", "scipy", "albucore", *sys.stdlib_module_names}
_IMAGE_PACKAGES = {"PIL", "torchvision", "timm", "open_clip", "albumentations"}
_READERS = r"imread|imdecode|read_image|decode_(image|jpeg)"
_ADVICE = (
    (_READERS, "read the file with PIL.Image.open"),
    (r"Image\.open|convert\(", "store the images as RGB or grey JPEGs"),
    (r"(?i)collate", "leave collate_fn out, where torch's default gives the same batch"),
    (r"(as)?array\(|to_?tensor", "crop and resize the Pillow image before it becomes an array"),
)
_OTHERWISE = (
    "use a transform that explain() lists as fused or an op of dataflow.ops, "
    "or run the step after the image is cropped"
)


class Watch:
    """Counts processor time by step, while `watching` is entered."""

    def __init__(self) -> None:
        self._seconds: Counter[str | None] = Counter()  # None stands for our own code.
        self._met_images = False

    @property
    def has_seen_enough(self) -> bool:
        return sum(self._seconds.values()) >= _ENOUGH

    @contextlib.contextmanager
    def watching(self) -> Iterator[None]:
        """The thread lasts no longer than the block, so that no fork meets it."""
        done = threading.Event()
        thread = threading.Thread(target=self._sample, args=(threading.get_ident(), done))
        thread.start()
        try:
            yield
        finally:
            done.set()
            thread.join()

    def warning(self, has_transforms: bool) -> str | None:
        """None too for a dataset that shows no sign of images, since we have nothing faster."""
        total = sum(self._seconds.values())
        foreign = total - self._seconds[None]
        reads = any(re.search(_READERS, step or "") for step in self._seconds)
        has_images = has_transforms or reads or self._met_images
        if not (self.has_seen_enough and has_images) or foreign <= total / 2:
            return None
        step, seconds = next((s, time) for s, time in self._seconds.most_common() if s is not None)
        advice = next((text for pattern, text in _ADVICE if re.search(pattern, step)), _OTHERWISE)
        return (
            f"DataLoader spends {foreign / total:.0%} of its time in steps that it runs as they "
            f"are, and {seconds / total:.0%} in {printable(step)}. To speed it up: {advice}."
        )

    def _sample(self, thread: int, done: threading.Event) -> None:
        clock = _processor_clock(thread)
        last = clock()
        while not done.wait(_INTERVAL):
            frames = _above_our_code(sys._current_frames()[thread])
            self._met_images |= any(_package(frame) in _IMAGE_PACKAGES for frame in frames)
            step, now = _foreign_step(frames), clock()
            self._seconds[step] += now - last  # type: ignore[assignment]
            last = now


def _processor_clock(thread: int) -> Callable[[], float]:
    """Waiting for a disk or for a core is no step's fault."""
    if not hasattr(time, "pthread_getcpuclockid"):
        return time.process_time
    clock = time.pthread_getcpuclockid(thread)
    return lambda: time.clock_gettime(clock)


def _above_our_code(frame: FrameType | None) -> list[FrameType]:
    """The frames that our code has called, the innermost first."""
    frames = []
    while frame is not None and _package(frame) != "dataflow":
        frames.append(frame)
        frame = frame.f_back
    return frames


def _foreign_step(called: list[FrameType]) -> str | None:
    """The transform or the line that is running, or None if the time is ours."""
    frames = [frame for frame in called if _package(frame) not in _PLUMBING]
    if not frames:
        return None
    for frame in frames:
        owner, _, method = getattr(frame.f_code, "co_qualname", "").rpartition(".")
        if owner and method in ("__call__", "forward", "transform", "apply"):
            return f"{owner.rpartition('.')[2]} ({os.path.basename(frame.f_code.co_filename)})"
    file, number = frames[0].f_code.co_filename, frames[0].f_lineno or 0
    line = linecache.getline(file, number).strip() or frames[0].f_code.co_name
    return f"`{line}` ({os.path.basename(file)}:{number})"


def _package(frame: FrameType) -> str:
    return str(frame.f_globals.get("__name__")).partition(".")[0]
