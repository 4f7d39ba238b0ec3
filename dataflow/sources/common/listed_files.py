"""NamedImagesReader: the base of sources whose images are named in a file."""

from __future__ import annotations

import os
import re
import unicodedata
from abc import abstractmethod

from dataflow.errors import OpError, PlanError
from dataflow.sources.common.file_reader import FileReader
from dataflow.sources.common.packed_strings import Strings
from dataflow.storage import locations
from dataflow.storage.files import Storage

_PROBES = 16
_SERVED = re.compile(r"(?:https?|s3a?|gc?s|az|abfss?|hf)://", re.IGNORECASE)


def tidy(path: str) -> bytes:
    """A path as a file system spells it, however it was written."""
    if "\\" in path and not locations.is_url(path):
        path = path.replace("\\", "/")
    return path.removeprefix("./").encode("utf-8", "surrogateescape")


class NamedImagesReader(FileReader):
    """`paths` are relative to `root`, absolute, or URLs. `file` is the one that names them."""

    def __init__(self, storage: Storage, file: str, root: str, paths: Strings, urls: bool) -> None:
        super().__init__(storage, urls or locations.is_url(root))
        self.file, self.root, self.paths = file, root, paths
        self._served = locations.is_url(file) or locations.is_url(root)

    @abstractmethod
    def place(self, index: int) -> str:
        """Where in the file a row is, as in "line 7"."""

    def __len__(self) -> int:
        return len(self.paths)

    def files(self, index: int, columns: frozenset[str] | None) -> list[str]:
        if columns is not None and "image" not in columns:
            return []
        path = os.fsdecode(self.paths[index])
        if self._served:  # What a server sends does not choose which local files we read.
            if _SERVED.match(path):
                return [path]
            return [locations.join(self.root, path.lstrip("/"))]
        return [path if locations.is_url(path) else os.path.join(self.root, path)]

    def image(self, index: int) -> bytes:
        file = self.files(index, None)[0]
        try:
            return self.fetch(file)
        except OpError as error:
            if (other := _respelled(file)) is not None:
                return self.fetch(other)
            where = f"{self.place(index)} of {locations.shown(self.file)}"
            raise OpError(f"{error.reason} (it is named at {where})", error.remedy) from error

    def check_root(self, remedy: str) -> None:
        """One missing image is that sample's error, but a wrong root is told at once."""
        probes = [self.files(n, None)[0] for n in range(0, len(self), 1 + len(self) // _PROBES)]
        if not any(locations.is_url(f) or os.path.exists(f) or _respelled(f) for f in probes):
            raise PlanError(
                f"{locations.shown(self.file)}, {self.place(0)}: there is no image "
                f"{locations.shown(probes[0])}, and none of the others that were looked for",
                remedy,
            )


def _respelled(file: str) -> str | None:
    """macOS stores accents apart from their letters, and people type them as one."""
    others = {unicodedata.normalize(form, file) for form in ("NFC", "NFD")} - {file}
    return next(filter(os.path.exists, others), None)
