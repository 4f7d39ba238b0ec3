"""Coco: images with the boxes, masks and keypoints of a COCO annotation file."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from typing import Any, cast

import numpy as np

from dataflow.core import checks
from dataflow.core.arrays import Array
from dataflow.core.rows import Row
from dataflow.core.spec import ENCODED_IMAGE, RowSpec, Spec
from dataflow.dataset import Dataset
from dataflow.errors import OpError
from dataflow.kernels.decode.open_image import open_image
from dataflow.ops.arguments import checked, optional
from dataflow.plan.reader import Request
from dataflow.plan.source import SourceArgs
from dataflow.plan.steps.roles import with_role
from dataflow.sources.coco import masks as coco_masks
from dataflow.sources.coco.categories import Numbering
from dataflow.sources.coco.document import Document, loads
from dataflow.sources.coco.index import MOST_PIXELS, CocoIndex
from dataflow.sources.common import classes as class_lists
from dataflow.sources.common.file_source import file_source
from dataflow.sources.common.listed_files import ListedFilesReader
from dataflow.storage import locations
from dataflow.storage.files import Options, Storage
from dataflow.storage.locations import Location
from dataflow.storage.text_encoding import check_encoding

_MOST_MASK_BYTES = 1 << 36


class Coco(Dataset):
    """Images with the boxes, masks and keypoints of a COCO annotation file.

    Rows are sorted by image id. The columns are `image` (the file's bytes), `image_id` and `size`
    (height and width), and for an image's N objects `boxes` (N, 4) as left, top, right and bottom,
    `labels`, `area` and `iscrowd`. If the file has them, there are also `masks` (N, H, W) and
    `keypoints` (N, K, 3). Boxes, masks and keypoints move with the image.

    Args:
        images: The folder that the file names start at, as a path or a URL.
        annotations: The JSON file, in the format for object detection or keypoints.
        masks: Whether to give `masks`. They are drawn for each sample, which takes time.
        keypoints: Whether to give `keypoints`.
        classes: What numbers the categories by name, as in `ImageFolder`. Objects of other
            categories are left out. None keeps the category ids, gaps included.
        with_path: Whether to add the column `path`, with each image's location.
        workers: The most reads that may run at once, which limits the loader's pool. 0 sets
            no limit.
        storage_options: Options for fsspec, such as credentials, where a location is a URL.
        encoding: The encoding of `annotations` and of a `classes` file, such as "gbk".
            None detects UTF-8, UTF-16 and UTF-32, or else warns and assumes Windows-1252.

    Example:
        >>> import json
        >>> image = {"id": 1, "file_name": "cat/0.jpg", "height": 240, "width": 320}
        >>> box = {"image_id": 1, "category_id": 17, "bbox": [10, 20, 100, 50]}
        >>> cat = {"id": 17, "name": "cat"}
        >>> with open("coco.json", "w") as file:
        ...     json.dump({"images": [image], "annotations": [box], "categories": [cat]}, file)
        >>> sample = df.Coco("images", "coco.json")[0]
        >>> sample["boxes"].tolist(), sample["labels"].tolist()
        ([[10.0, 20.0, 110.0, 70.0]], [17])
    """

    def __init__(
        self,
        images: Location,
        annotations: Location,
        masks: bool = True,
        keypoints: bool = True,
        classes: class_lists.Classes | None = None,
        with_path: bool = False,
        workers: int = 0,
        storage_options: Options | None = None,
        encoding: str | None = None,
    ) -> None:
        repeats = _repeats_names(classes)
        source = file_source(_CocoArgs, {**locals(), "classes": None if repeats else classes})
        if repeats:
            args = replace(
                cast(_CocoArgs, source.args), classes=tuple(map(str, cast(Any, classes)))
            )
            source = replace(source, args=args)
        super().__init__(source)


def _repeats_names(classes: Any) -> bool:
    """Other sources refuse such a list, but categories may share a name, and so may `classes`."""
    return isinstance(classes, list | tuple) and len(set(map(str, classes))) < len(classes)


@dataclass(frozen=True)
class _CocoArgs(SourceArgs):
    name = "Coco"
    images: str = checked(locations.checked)
    annotations: str = checked(locations.checked)
    masks: bool = checked(checks.flag, default=True)
    keypoints: bool = checked(checks.flag, default=True)
    classes: class_lists.Checked | None = None
    with_path: bool = checked(checks.flag, default=False)
    storage_options: Options | None = field(default=None, repr=False)
    encoding: str | None = checked(optional(check_encoding), default=None)

    def infer(self) -> RowSpec:
        assert isinstance(self.reader, _CocoReader)
        index = self.reader.index
        columns = {"image": ENCODED_IMAGE}
        for name, values in index.objects.items():
            spec = Spec.array(values.dtype, (None, *values.shape[1:]))
            columns[name] = with_role(spec, "boxes:xyxy" if name == "boxes" else "per_box of boxes")
        if index.points is not None:
            spec = with_role(Spec.array("f4", (None, index.point_count, 3)), "keypoints of boxes")
            columns["keypoints"] = replace(spec, pairs=tuple(index.pairs))
        if index.shapes is not None:
            columns["masks"] = with_role(Spec.array(np.uint8, [None] * 3), "instances of boxes")
        columns["image_id"] = Spec(kind="text") if index.ids.dtype.kind == "U" else Spec.array("i8")
        columns["size"] = with_role(Spec.array(np.int64, [2]), "size")
        return RowSpec({**columns, **({"path": Spec(kind="text")} if self.with_path else {})})

    def open(self) -> _CocoReader:
        storage = Storage(self.storage_options)
        file = locations.shown(self.annotations)
        document = Document(
            file, storage.read_needed("the annotation file", self.annotations), self.encoding
        )

        def number(names: list[str]) -> Numbering | None:
            if _repeats_names(self.classes):
                return cast(tuple[str, ...], self.classes)
            return class_lists.labels_by_name(self.classes, storage, self.encoding, names)

        index = CocoIndex(document, number, self.masks, self.keypoints)
        reader = _CocoReader(storage, self.annotations, self.images, index.paths, index.urls)
        reader.index, reader.classes, reader.with_path = index, index.classes, self.with_path
        reader.check_root("give the folder that holds the images as Coco's first argument")
        return reader


class _CocoReader(ListedFilesReader):
    label_column = "labels"
    index: CocoIndex
    with_path: bool

    def position(self, index: int) -> str:
        return f"image {self.index.ids[index].item()!r}"

    def identity(self) -> Any:
        return ["coco", self.paths.digest(), self.index.digest]

    def image_sizes(self) -> Array | None:
        return self.index.sizes if self.index.sizes.all() else None

    def files(self, index: int, columns: frozenset[str] | None) -> list[str]:
        if columns is not None and columns & {"size", "masks"} and not self.index.sizes[index, 0]:
            columns |= {"image"}
        return super().files(index, columns)

    def row(self, row: Row, request: Request) -> dict[str, Any]:
        index, number, wanted = self.index, row.index, request.columns
        start, stop = index.ends[number : number + 2].tolist()
        values, size = self.read_image(number, wanted), index.sizes[number].copy()
        if not size[0] and "image" in values:
            header = open_image(values["image"], truncated="fill", max_pixels=MOST_PIXELS)
            size[:] = header.height, header.width
        values.update({name: array[start:stop].copy() for name, array in index.objects.items()})
        if index.points is not None:
            values["keypoints"] = index.keypoints(start, stop)
        if index.shapes is not None and (wanted is None or "masks" in wanted):
            values["masks"] = self._masks(number, start, stop, *size.tolist())
        image_id = index.ids[number]
        values["image_id"] = str(image_id) if isinstance(image_id, str) else image_id
        values["size"] = size
        if self.with_path:
            values["path"] = row.path
        return values

    def _masks(self, number: int, start: int, stop: int, height: int, width: int) -> Array:
        assert self.index.shapes is not None
        where, remedy = f"{self.position(number)} in {self.index.file}", "pass masks=False"
        if (stop - start) * height * width > _MOST_MASK_BYTES:
            raise OpError(
                f"the {stop - start:,} masks of {where} are {height}x{width} each, which is more "
                f"than {_MOST_MASK_BYTES >> 30} GiB",
                remedy,
            )
        masks = np.zeros((stop - start, height, width), np.uint8)
        for offset, mask in enumerate(masks):
            try:
                coco_masks.draw(loads(self.index.shapes[start + offset]), mask)
            except (KeyError, TypeError, ValueError, OverflowError, RecursionError) as error:
                raise OpError(
                    f"the segmentation of object {offset} of {where} cannot be drawn: {error}",
                    f"correct it, or {remedy}",
                ) from None
        return masks
