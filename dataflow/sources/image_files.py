"""ImageFiles: images without labels, and optionally a mask for each."""

from __future__ import annotations

import os
import posixpath
from collections import defaultdict
from dataclasses import dataclass, field
from typing import Any

from dataflow.core import checks
from dataflow.core.rows import Row
from dataflow.core.spec import ENCODED_IMAGE, RowSpec, Spec
from dataflow.dataset import Dataset
from dataflow.errors import PlanError, printable
from dataflow.ops.arguments import checked, optional
from dataflow.plan.reader import Reader, Request
from dataflow.plan.source import SourceArgs
from dataflow.sources.common.file_reader import FileReader
from dataflow.sources.common.file_source import file_source
from dataflow.sources.common.packed_strings import Strings
from dataflow.storage import listing, locations
from dataflow.storage.files import Options, Storage
from dataflow.storage.locations import Location, shown


class ImageFiles(Dataset):
    """Images without labels, from a folder or a glob, and optionally a mask for each.

    The columns are `image`, the file's bytes, and with `masks` also `mask`, which moves with its
    image. Rows are sorted by path.

    Args:
        images: A folder, which is read with its subfolders, or a glob, in which `**` stands for
            any depth. Either may be a URL.
        masks: Another folder or glob. An image gets the mask that has its name before the
            extension. That is the one in the same subfolder, or else the only one.
        with_path: Whether to add the column `path`, with each image's location.
        workers: The most reads that may run at once, which limits the loader's pool. 0 sets
            no limit.
        storage_options: Options for fsspec, such as credentials, where a location is a URL.

    Example:
        >>> len(df.ImageFiles("images")), len(df.ImageFiles("images/**/0.jpg"))
        (48, 3)
    """

    def __init__(
        self,
        images: Location,
        masks: Location | None = None,
        with_path: bool = False,
        workers: int = 0,
        storage_options: Options | None = None,
    ) -> None:
        super().__init__(file_source(_FilesArgs, locals()))


@dataclass(frozen=True)
class _FilesArgs(SourceArgs):
    name = "ImageFiles"
    images: str = checked(locations.checked)
    masks: str | None = checked(optional(locations.checked), default=None)
    with_path: bool = checked(checks.flag, default=False)
    storage_options: Options | None = field(default=None, repr=False)

    def infer(self) -> RowSpec:
        mask = {"mask": Spec(kind="encoded", role="mask")} if self.masks else {}
        path = {"path": Spec(kind="text")} if self.with_path else {}
        return RowSpec({"image": ENCODED_IMAGE, **mask, **path})

    def open(self) -> Reader:
        storage = Storage(self.storage_options)
        root, images, others = _find(storage, self.images)
        if self.masks is None:
            return _FilesReader(storage, {"image": (root, images)}, self.with_path, others)
        mask_root, masks, _ = _find(storage, self.masks)
        taken = {locations.join(mask_root, path) for path in masks}
        if not (images := [path for path in images if locations.join(root, path) not in taken]):
            raise PlanError(
                f"every image at {shown(self.images)} is among the masks",
                "tell them apart with globs, as in ImageFiles('x/*.jpg', masks='x/*.png')",
            )
        masks = self._pair_masks(root, images, masks)
        found = {"image": (root, images), "mask": (mask_root, masks)}
        return _FilesReader(storage, found, self.with_path, others)

    def _pair_masks(self, root: str, images: list[str], masks: list[str]) -> list[str]:
        """Each image's mask: the one in the same subfolder, or else the only one of its name."""
        by_path, by_name = defaultdict(list), defaultdict(list)
        for mask in masks:
            by_path[_stem(mask)].append(mask)
            by_name[posixpath.basename(_stem(mask))].append(mask)
        stems: dict[str, str] = {}
        paired = []
        for image in images:
            stem = _stem(image)
            found = by_path.get(stem) or by_name.get(posixpath.basename(stem), [])
            if len(found) == 1 and stems.setdefault(found[0], stem) == stem:
                paired.append(found[0])
                continue
            problem = f"several masks ({printable(', '.join(found[:3]))})" if found else "no mask"
            raise PlanError(
                f"the image {shown(locations.join(root, image))} has "
                f"{'no mask of its own' if len(found) == 1 else problem} "
                f"at {shown(self.masks or '')}",
                "give each image one mask with the same name before the extension",
            )
        return paired


def _stem(path: str) -> str:
    return path.rpartition(".")[0]


def _find(storage: Storage, location: str) -> tuple[str, list[str], list[str]]:
    """A root, and the paths below it of the images and of the other files."""
    if storage.is_pattern(location):
        root, paths = storage.glob(location)
    elif not locations.is_url(location) and os.path.isfile(location):
        root, paths = locations.parent(location), [locations.name(location)]
    else:
        root, paths = location, sorted(map(os.fsdecode, storage.files_below(location)))
    images: list[str] = []
    others: list[str] = []
    for path in paths:
        (images if listing.is_image(os.fsencode(path)) else others).append(path)
    if not images:
        raise PlanError(f"no image is found at {shown(location)}", "check the path")
    return root, images, others


class _FilesReader(FileReader):
    def __init__(
        self,
        storage: Storage,
        found: dict[str, tuple[str, list[str]]],
        with_path: bool,
        passed_over: list[str],
    ) -> None:
        self.roots = {name: root for name, (root, _) in found.items()}
        super().__init__(storage, any(map(locations.is_url, self.roots.values())))
        self.paths = {name: Strings(map(os.fsencode, paths)) for name, (_, paths) in found.items()}
        self.with_path, self.passed_over = with_path, passed_over

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "passed_over": []}  # Workers have no use for this long list.

    def __len__(self) -> int:
        return len(self.paths["image"])

    def identity(self) -> Any:
        return ["files", *(paths.digest() for paths in self.paths.values())]

    def _files(self, index: int, columns: frozenset[str] | None) -> dict[str, str]:
        return {
            name: locations.join(root, os.fsdecode(self.paths[name][index]))
            for name, root in self.roots.items()
            if columns is None or name in columns
        }

    def files(self, index: int, columns: frozenset[str] | None) -> list[str]:
        return list(self._files(index, columns).values())

    def row(self, row: Row, request: Request) -> dict[str, Any]:
        values: dict[str, Any] = {}
        image = row.path
        for name, file in self._files(row.index, request.columns).items():
            row.path = locations.public(file)  # An error names the file that failed.
            values[name] = self.fetch(file)
        row.path = image
        if self.with_path:
            values["path"] = image
        return values
