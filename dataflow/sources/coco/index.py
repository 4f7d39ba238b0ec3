"""A COCO annotation file as flat arrays, which the workers share."""

from __future__ import annotations

import json
import pickle
from collections.abc import Callable, Mapping
from typing import Any, TypeVar

import numpy as np

from dataflow.core.arrays import Array
from dataflow.errors import PlanError, warn
from dataflow.sources.common.classes import names_by_label
from dataflow.sources.common.listed_files import normalize_path
from dataflow.sources.common.packed_strings import Strings

T = TypeVar("T")

_MOST_CLASSES = 1_000_000
_MOST_PIXELS = 1 << 30
_FORMAT = "use a file in COCO's format for object detection or keypoints"


class CocoIndex:
    """Images are sorted by id, and image `i` has the objects `ends[i]` to `ends[i + 1]`."""

    def __init__(
        self, file: str, text: str, classes: Mapping[str, int] | None, masks: bool, points: bool
    ) -> None:
        self.file = file
        images, annotations, categories = self._lists(text)
        self._read_images(images)
        annotations = self._by_image(annotations)
        labels = self._read_categories(categories, classes)
        self.objects = self._read_objects(annotations, labels)
        self.shapes: Strings | None = None
        if masks and any(one.get("segmentation") for one in annotations):
            self.shapes = Strings(pickle.dumps(one.get("segmentation")) for one in annotations)
        self.pairs: list[tuple[int, int]] = []
        if points:
            self._read_keypoints(annotations, categories)

    def _lists(self, text: str) -> list[list[dict[str, Any]]]:
        try:
            content = json.loads(text)
        except (ValueError, RecursionError) as error:
            raise PlanError(f"{self.file} is not JSON: {error}", _FORMAT) from None
        if not isinstance(content, dict) or not content.get("images"):
            raise PlanError(f"{self.file} lists no images", _FORMAT)
        lists = {name: content.get(name) or [] for name in ("images", "annotations", "categories")}
        for name, entries in lists.items():
            if not isinstance(entries, list) or not all(isinstance(e, dict) for e in entries):
                raise PlanError(f"{self.file}: {name!r} is not a list of objects", _FORMAT)
        return list(lists.values())

    def _each(self, what: str, entries: list[Any], read: Callable[[Any], T]) -> list[T]:
        """`read(entry)` for each entry. An error names the entry that failed."""
        found: list[T] = []
        try:
            for entry in entries:
                found.append(read(entry))
        except (KeyError, TypeError, ValueError, OverflowError) as error:
            reason = f"it has no {error}" if isinstance(error, KeyError) else str(error)
            number = entries[len(found)].get("id")
            raise PlanError(f"{self.file}, {what} {number!r}: {reason}", _FORMAT) from None
        return found

    def _read_images(self, images: list[dict[str, Any]]) -> None:
        def read(image: dict[str, Any]) -> tuple[Any, str, int, int]:
            height, width = int(image["height"]), int(image["width"])
            if min(height, width) < 1 or height * width > _MOST_PIXELS:
                raise ValueError(f"its height and width cannot be {height} and {width}")
            # LVIS gives only the address, which ends in the folder and the name.
            name = image.get("file_name") or "/".join(image.get("coco_url", "").split("/")[-2:])
            if not name or not isinstance(name, str):
                raise KeyError("file_name")
            return _id(image["id"]), name, height, width

        found = self._each("image", images, read)
        whole = all(type(one[0]) is int and abs(one[0]) < 1 << 63 for one in found)
        found.sort(key=lambda one: one[0] if whole else str(one[0]))
        self.ids = np.array([one[0] if whole else str(one[0]) for one in found])
        if (twice := self.ids[1:][self.ids[1:] == self.ids[:-1]]).size:
            raise PlanError(f"{self.file} has two images of id {twice[0]}", "give each its own id")
        self.paths = Strings(normalize_path(one[1]) for one in found)
        self.urls = any("://" in one[1] for one in found)
        self.sizes = np.array([one[2:] for one in found], np.int64)

    def _by_image(self, annotations: list[dict[str, Any]]) -> list[dict[str, Any]]:
        """The annotations, sorted by their image. Sets `ends`."""
        indices = {str(image_id): index for index, image_id in enumerate(self.ids.tolist())}
        named = self._each("annotation", annotations, lambda one: str(_id(one["image_id"])))
        owners = np.array([indices.get(name, -1) for name in named], np.int64)
        order = np.argsort(owners, kind="stable")
        ends = np.searchsorted(owners[order], np.arange(len(indices) + 1))
        if ends[0]:
            warn(
                f"{self.file} has annotations of images that it does not list ({ends[0]}), "
                f"such as the image {annotations[order[0]]['image_id']!r}. They are left out."
            )
        self.ends = ends - ends[0]
        return [annotations[number] for number in order[ends[0] :].tolist()]

    def _read_categories(
        self, categories: list[dict[str, Any]], classes: Mapping[str, int] | None
    ) -> dict[int, int]:
        """Sets `classes`, and gives the label of each category's id."""
        names = dict(self._each("category", categories, lambda c: (int(c["id"]), str(c["name"]))))
        if classes is not None:
            self.classes = names_by_label(classes)
            return {number: classes[name] for number, name in names.items() if name in classes}
        if not all(0 <= number < _MOST_CLASSES for number in names):
            raise PlanError(
                f"{self.file} has category ids outside 0 to {_MOST_CLASSES:,}",
                "number the categories by listing their names as `classes`",
            )
        self.classes = [names.get(n, str(n)) for n in range(max(names, default=-1) + 1)]
        return {number: number for number in names}

    def _read_objects(
        self, annotations: list[dict[str, Any]], labels: dict[int, int]
    ) -> dict[str, Array]:
        def read(one: dict[str, Any]) -> tuple[float, ...]:
            if len(box := one["bbox"]) != 4:
                raise ValueError("its bbox is not [x, y, width, height]")
            x, y, width, height = map(float, box)
            if (label := labels.get(int(one["category_id"]))) is None:
                raise ValueError(f"its category {one['category_id']} is not among the classes")
            area = width * height if one.get("area") is None else float(one["area"])
            return x, y, x + width, y + height, label, area, int(one.get("iscrowd") or 0)

        table = np.array(self._each("annotation", annotations, read), np.float64).reshape(-1, 7)
        return {
            "boxes": table[:, :4].astype(np.float32),
            "labels": table[:, 4].astype(np.int64),
            "area": table[:, 5].astype(np.float32),
            "iscrowd": table[:, 6].astype(np.int64),
        }

    def _read_keypoints(
        self, annotations: list[dict[str, Any]], categories: list[dict[str, Any]]
    ) -> None:
        def read(one: dict[str, Any]) -> Array:
            return np.array(one.get("keypoints") or (), np.float32).reshape(-1, 3)

        skeletons = self._each("category", categories, lambda c: tuple(c.get("keypoints") or ()))
        if not any(skeletons) and not any(one.get("keypoints") for one in annotations):
            return
        found = self._each("annotation", annotations, read)
        count = max(map(len, [*skeletons, *found]))
        self.objects["keypoints"] = stack = np.zeros((len(found), count, 3), np.float32)
        for padded, points in zip(stack, found, strict=True):
            padded[: len(points)] = points
        pairs = {tuple(_mirrored(names)) for names in skeletons if names}
        if len(pairs) > 1:
            warn(
                f"The categories of {self.file} have different keypoints, so a flip will not "
                "swap left and right ones. State the pairs with .roles()."
            )
        self.pairs = list(pairs.pop()) if len(pairs) == 1 else []


def _id(written: Any) -> Any:
    """Tools that pass ids through a table of floats write 7 as 7.0."""
    return int(written) if isinstance(written, float) and written.is_integer() else written


def _mirrored(skeleton: tuple[Any, ...]) -> list[tuple[int, int]]:
    """The pairs of keypoints that a flip swaps: those whose names differ in left and right."""
    names = [str(name).lower() for name in skeleton]
    others = [name.replace("left", "right") for name in names]
    return [
        (point, names.index(other))
        for point, other in enumerate(others)
        if other != names[point] and other in names
    ]
