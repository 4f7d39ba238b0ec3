"""Coco: images with the boxes, masks and keypoints of a COCO annotation file."""

from __future__ import annotations

import pickle
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from dataflow.core import checks
from dataflow.core.arrays import Array
from dataflow.core.rows import Row
from dataflow.core.spec import ENCODED_IMAGE, RowSpec, Spec
from dataflow.dataset import Dataset
from dataflow.errors import OpError
from dataflow.plan.reader import Request
from dataflow.plan.source import Source, SourceArgs
from dataflow.plan.steps.roles import with_role
from dataflow.sources.coco import masks as coco_masks
from dataflow.sources.coco.index import CocoIndex
from dataflow.sources.common import classes as class_lists
from dataflow.sources.common.listed_files import NamedImagesReader
from dataflow.sources.common.packed_strings import digest
from dataflow.storage import locations
from dataflow.storage.files import Options, Storage, checked_options
from dataflow.storage.locations import Location
from dataflow.storage.text_encoding import check_encoding, decode_text

_ROLES = {"boxes": "boxes:xyxy", "keypoints": "keypoints of boxes"}


class Coco(Dataset):
    """`image`, `image_id` and `size`, and each object's `boxes` (xyxy), `labels`, `area` and
    `iscrowd`. There are `masks` and `keypoints` too if the file has them, unless turned off.

    Labels are the category ids, unless `classes` numbers the categories by name.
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
        origin = _CocoArgs(
            locations.checked("Coco's images", images),
            locations.checked("Coco's annotations", annotations),
            checks.flag("Coco's masks", masks),
            checks.flag("Coco's keypoints", keypoints),
            class_lists.checked(classes),
            checks.flag("Coco's with_path", with_path),
            checked_options(storage_options),
            check_encoding(encoding, locations.shown(str(annotations))),
        )
        super().__init__(Source(origin, workers=workers))


@dataclass(frozen=True)
class _CocoArgs(SourceArgs):
    name = "Coco"
    images: str
    annotations: str
    masks: bool = True
    keypoints: bool = True
    classes: class_lists.Checked | None = None
    with_path: bool = False
    storage_options: Options | None = field(default=None, repr=False)
    encoding: str | None = None

    def infer(self) -> RowSpec:
        assert isinstance(self.reader, _CocoReader)
        index = self.reader.index
        columns = {"image": ENCODED_IMAGE}
        for name, values in index.objects.items():
            spec = Spec.array(values.dtype, (None, *values.shape[1:]))
            columns[name] = with_role(spec, _ROLES.get(name, "per_box of boxes"))
        if "keypoints" in columns:
            columns["keypoints"] = replace(columns["keypoints"], pairs=tuple(index.pairs))
        if index.shapes is not None:
            columns["masks"] = with_role(Spec.array(np.uint8, [None] * 3), "instances of boxes")
        columns["image_id"] = Spec(kind="text") if index.ids.dtype.kind == "U" else Spec.array("i8")
        columns["size"] = with_role(Spec.array(np.int64, [2]), "size")
        return RowSpec({**columns, **({"path": Spec(kind="text")} if self.with_path else {})})

    def open(self) -> _CocoReader:
        storage = Storage(self.storage_options)
        file = locations.shown(self.annotations)
        index = CocoIndex(
            file,
            decode_text(
                storage.read_needed("the annotation file", self.annotations), file, self.encoding
            ),
            class_lists.labels_by_name(self.classes, storage, self.encoding),
            self.masks,
            self.keypoints,
        )
        reader = _CocoReader(storage, self.annotations, self.images, index, self.with_path)
        reader.check_root("give the folder that holds the images as Coco's first argument")
        return reader


class _CocoReader(NamedImagesReader):
    label_column = "labels"

    def __init__(
        self, storage: Storage, file: str, root: str, index: CocoIndex, with_path: bool
    ) -> None:
        super().__init__(storage, file, root, index.paths, index.urls)
        self.index, self.with_path = index, with_path
        self.classes = index.classes

    def place(self, index: int) -> str:
        return f"image {self.index.ids[index].item()!r}"

    def identity(self) -> Any:
        numbers = (self.index.ends, self.index.objects["labels"])
        return ["coco", self.paths.digest(), digest(*(n.astype("<i8") for n in numbers))]

    def image_sizes(self) -> Array:
        return self.index.sizes

    def row(self, sample: Row, request: Request) -> dict[str, Any]:
        index, number, wanted = self.index, sample.index, request.columns
        start, stop = index.ends[number : number + 2]
        row: dict[str, Any] = {}
        if wanted is None or "image" in wanted:
            row["image"] = self.image(number)
        row.update({name: values[start:stop].copy() for name, values in index.objects.items()})
        if index.shapes is not None and (wanted is None or "masks" in wanted):
            row["masks"] = np.zeros((stop - start, *index.sizes[number]), np.uint8)
            for offset, mask in enumerate(row["masks"]):
                try:
                    coco_masks.draw(pickle.loads(index.shapes[start + offset]), mask)
                except (KeyError, TypeError, ValueError, OverflowError) as error:
                    raise OpError(
                        f"the segmentation of object {offset} of {self.place(number)} in "
                        f"{index.file} cannot be drawn: {error}",
                        "correct it, or pass masks=False",
                    ) from None
        image_id = index.ids[number]
        row["image_id"] = str(image_id) if isinstance(image_id, str) else image_id
        row["size"] = index.sizes[number].copy()
        if self.with_path:
            row["path"] = sample.path
        return row
