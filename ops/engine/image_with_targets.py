"""One image with its masks and other targets, while ops add work to them."""

from __future__ import annotations

from dataflow.core.geometry import Move, Size, moved_origin
from dataflow.errors import OpError
from dataflow.ops.engine.lazy_image import LazyImage
from dataflow.ops.engine.targets import Target


class ImageWithTargets:
    """What one draw acts on. `images` holds one image, or none if the map has only targets."""

    __slots__ = ("images", "key", "origin", "pinned", "stacked", "targets")

    def __init__(self, key: int, images: list[LazyImage], targets: list[Target]) -> None:
        self.key = key  # An op draws from `Rng(key, draw_id)`.
        self.images = images
        self.targets = targets
        self.origin: tuple[int, int] | None = None  # Native (y, x) of the corner, for CropNative.
        self.stacked = False  # It is one of the images of an array with an N axis.
        self.pinned: str | None = None  # A column that a batch has padded, which must not move.

    @property
    def size(self) -> Size:
        if self.images:
            return self.images[0].size
        for image in self.images_and_masks():
            return image.size
        raise OpError("it needs an image or a mask", "add the image to the map's columns")

    def images_and_masks(self) -> list[LazyImage]:
        """The image and the masks."""
        return self.images + [t.mask for t in self.targets if t.mask is not None]

    def move(self, move: Move) -> None:
        """Move the image and all its targets."""
        if self.pinned is not None:
            raise OpError(
                f"it would move {self.pinned!r} together with the batch's padding",
                "put it before .batch",
            )
        if self.targets or self.origin is not None:
            size = self.size
            for target in self.targets:
                target.move(move, size)
            if self.origin is not None:
                self.origin = moved_origin(self.origin, move, size)
        for image in self.images:
            image.move(move)
