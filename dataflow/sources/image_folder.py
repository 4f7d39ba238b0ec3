"""ImageFolder: a folder with a subfolder of images for each class."""

from __future__ import annotations

import os
import unicodedata
from array import array
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np

from dataflow.core import checks
from dataflow.core.arrays import Array
from dataflow.core.rows import Row
from dataflow.core.spec import ENCODED_IMAGE, RowSpec, Spec
from dataflow.dataset import Dataset
from dataflow.errors import PlanError, printable, warn
from dataflow.ops.arguments import checked, optional
from dataflow.plan.reader import Reader, Request
from dataflow.plan.source import SourceArgs
from dataflow.sources.common import classes as class_lists
from dataflow.sources.common.captions import Captions, check_extension
from dataflow.sources.common.file_reader import FileReader
from dataflow.sources.common.file_source import file_source
from dataflow.sources.common.packed_strings import Strings, digest
from dataflow.storage import listing, locations
from dataflow.storage.files import Options, Storage
from dataflow.storage.text_encoding import check_encoding


class ImageFolder(Dataset):
    """Images from a folder that has a subfolder for each class.

    The columns are `image`, the file's bytes, and `label`, an int64. The folder is listed once,
    when first needed, in torchvision's order. Hidden files and folders are left out.

    Args:
        root: The folder, as a path or a URL.
        classes: What numbers the classes: a list of names, a dict from name to label or from
            label to name, or a file with one class a line or in JSON. None numbers the subfolders,
            sorted as text. Give a validation set the training set's classes, so that a missing
            folder shifts no label.
        with_path: Whether to add the column `path`, with each image's location.
        workers: The most reads that may run at once, which limits the loader's pool. 0 sets
            no limit.
        storage_options: Options for fsspec, such as credentials, where a location is a URL.
        encoding: The encoding of captions and of a `classes` file, such as "gbk".
            None detects UTF-8, UTF-16 and UTF-32, or else warns and assumes Windows-1252.
        captions: The extension of a text file beside each image, such as ".txt", which gives the
            column `caption`. An image without one has an empty caption, with a warning.

    Example:
        >>> train = df.ImageFolder("images")
        >>> len(train), train.classes
        (48, ['bird', 'cat', 'dog'])
        >>> int(df.ImageFolder("images", classes=["dog", "cat", "bird"])[0]["label"])
        2
    """

    def __init__(
        self,
        root: str | os.PathLike[str],
        classes: class_lists.Classes | None = None,
        with_path: bool = False,
        workers: int = 0,
        storage_options: Options | None = None,
        encoding: str | None = None,
        *,
        captions: str | None = None,
    ) -> None:
        super().__init__(file_source(_FolderArgs, locals()))


@dataclass(frozen=True)
class _FolderArgs(SourceArgs):
    name = "ImageFolder"
    root: str = checked(locations.checked)
    classes: class_lists.Checked | None = None
    with_path: bool = checked(checks.flag, default=False)
    storage_options: Options | None = field(default=None, repr=False)
    encoding: str | None = checked(optional(check_encoding), default=None)
    captions: str | None = checked(optional(check_extension), default=None)

    @property
    def class_folder(self) -> str | None:
        return None if locations.is_url(self.root) else self.root

    def infer(self) -> RowSpec:
        wanted = {"caption": self.captions, "path": self.with_path}
        texts = {name: Spec(kind="text") for name in wanted if wanted[name]}
        return RowSpec({"image": ENCODED_IMAGE, "label": Spec.array(np.int64), **texts})

    def open(self) -> Reader:
        storage = Storage(self.storage_options)
        find = partial(class_lists.labels_by_name, self.classes, storage, self.encoding)
        reader = FolderReader(storage, self.root, find, self.with_path)
        if not len(reader):
            loose = any(
                "/" not in path and listing.is_image(os.fsencode(path))
                for path in reader.passed_over
            )
            raise PlanError(
                f"the folder {locations.shown(self.root)} has no images in class folders",
                "put each class's images in a subfolder" + ", or read them with ImageFiles" * loose,
            )
        if self.captions:
            images = map(reader.location, range(len(reader)))
            reader.captions = Captions(storage, images, self.captions, self.encoding)
            reader.passed_over = reader.captions.others(reader.passed_over)
        if self.classes is None:
            _warn_of_other_layouts(self.root, {name.lower() for name in reader.classes or ()})
        _warn(self.root, "class folders with no images", reader.empty_classes)
        _warn(self.root, "files that are not images in a class folder", reader.passed_over)
        return reader


def _warn_of_other_layouts(root: str, classes: set[str]) -> None:
    if {"train"} < classes <= {"train", "val", "valid", "validation", "test"}:
        kind, remedy = "the splits of a dataset", "open the folder of one split"
    elif classes == {"images", "labels"}:
        kind, remedy = "a YOLO dataset", "open it with Yolo, or in a config with `Yolo: data.yaml`"
    else:
        return
    warn(
        f"{locations.shown(root)} has the classes {', '.join(sorted(classes))}, which look like "
        f"{kind}.\nTo fix: {remedy}. If they are classes, list them in classes=."
    )


def _warn(root: str, what: str, names: list[str]) -> None:
    if names:
        examples = ", ".join(map(printable, names[:3])) + ", ..." * (len(names) > 3)
        warn(f"{locations.shown(root)} has {what} ({len(names)}): {examples}")


class FolderReader(FileReader):
    captions: Captions | None = None

    def __init__(
        self,
        storage: Storage,
        root: str,
        find_labels: Callable[[list[str]], dict[str, int] | None],
        with_path: bool,
    ) -> None:
        super().__init__(storage, locations.is_url(root))
        self.root = root
        self.with_path = with_path
        self.empty_classes: list[str] = []
        folders, files = storage.entries(root)
        self.passed_over = [os.fsdecode(name) for name in files]
        names = sorted(map(os.fsdecode, folders))
        if (labels := find_labels(names)) is None:
            labels = {name: label for label, name in enumerate(names)}
        self.classes = class_lists.names_by_label(labels)
        found = array("i")
        self.paths = Strings(self._list(self._label_folders(names, labels), found))
        self.labels = np.frombuffer(found, np.int32)

    def _label_folders(self, folders: list[str], labels: dict[str, int]) -> dict[str, int]:
        # macOS stores names decomposed (NFD), and people type them composed (NFC).
        composed = {unicodedata.normalize("NFC", name): label for name, label in labels.items()}
        found = {
            f: labels.get(f, composed.get(unicodedata.normalize("NFC", f), -1)) for f in folders
        }
        if unknown := [folder for folder, label in found.items() if label < 0]:
            raise PlanError(
                f"{locations.shown(self.root)} has the class folder {unknown[0]!r}"
                f"{f' and {len(unknown) - 1} more' if unknown[1:] else ''}, which `classes` lacks",
                "add it to the classes, or move the folder away",
            )
        return found

    def _list(self, folders: dict[str, int], labels: array[int]) -> Iterator[bytes]:
        listed = self.storage.files_below_each(self.root, folders)
        for (folder, label), paths in zip(folders.items(), listed, strict=True):
            before = len(labels)
            for path in paths:
                if listing.is_image(path):
                    labels.append(label)
                    yield path
                else:
                    self.passed_over.append(os.fsdecode(path))
            if len(labels) == before:
                self.empty_classes.append(folder)

    def __getstate__(self) -> dict[str, Any]:
        return {**self.__dict__, "passed_over": []}  # Workers have no use for this long list.

    def __len__(self) -> int:
        return len(self.labels)

    def identity(self) -> Any:
        return ["folder", self.paths.digest(), digest(self.labels.astype("<i4", copy=False))]

    def location(self, entry: int) -> str:
        return locations.join(self.root, os.fsdecode(self.paths[entry]))

    def files(self, index: int, columns: frozenset[str] | None) -> list[str]:
        image = self.location(index)
        files = [image] if columns is None or "image" in columns else []
        if self.captions and (caption := self.captions.file(index, image, columns)):
            files.append(caption)
        return files

    def column(self, request: Request, name: str) -> Array | None:
        return self.labels[request.indices].astype(np.int64) if name == "label" else None

    def row(self, row: Row, request: Request) -> dict[str, Any]:
        values: dict[str, Any] = {}
        image = row.path if row.path and not self.remote else self.location(row.index)
        if request.columns is None or "image" in request.columns:
            values["image"] = self.fetch(image)
        values["label"] = np.int64(self.labels.item(row.index))
        if self.captions:
            file = self.captions.file(row.index, image, request.columns)
            values["caption"] = self.captions.read(row, file, self.fetch)
        if self.with_path:
            values["path"] = row.path
        return values
