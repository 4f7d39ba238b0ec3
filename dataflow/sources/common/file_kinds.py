"""The further files of a row: what kinds there are, and the value that each gives."""

from __future__ import annotations

import io
import json
from typing import Any, Literal

import numpy as np

from dataflow.core.spec import ENCODED_IMAGE, Spec
from dataflow.errors import OpError, PlanError, printable
from dataflow.storage import listing
from dataflow.storage.text_encoding import decode_text

FileKind = Literal["image", "mask", "text", "json", "npy", "bytes"]

SPECS: dict[str, Spec] = {
    "image": ENCODED_IMAGE,
    "mask": Spec(kind="encoded", role="mask"),
    "text": Spec(kind="text"),
    "json": Spec(kind="object"),
    "npy": Spec(),
    "bytes": Spec(kind="bytes"),
}
_BY_EXTENSION = {"txt": "text", "text": "text", "caption": "text", "json": "json", "npy": "npy"}


def kind_of(path: str) -> str:
    if listing.is_image(path.encode(errors="replace")):
        return "image"
    return _BY_EXTENSION.get(path.rpartition(".")[2].lower(), "bytes")


class FileParser:
    """Gives the values of one column's files."""

    def __init__(self, column: str, kind: str, encoding: str | None) -> None:
        self.column, self.kind, self.encoding = column, kind, encoding
        self._warned: set[str] = set()

    def __reduce__(self) -> tuple[Any, ...]:
        return FileParser, (self.column, self.kind, self.encoding)

    @property
    def spec(self) -> Spec:
        return SPECS[self.kind]

    def __call__(self, data: bytes) -> Any:
        try:
            if self.kind == "npy":
                return np.lib.format.read_array(io.BytesIO(data), allow_pickle=False)
            if self.kind not in ("text", "json"):
                return data
            text = decode_text(data, f"a file of {self.column!r}", self.encoding, self._warned)
            if self.kind == "json":
                return json.loads(text)
            return text.removesuffix("\n").removesuffix("\r")
        except PlanError as error:
            raise OpError(error.reason, error.remedy) from None
        except (ValueError, OverflowError, EOFError, RecursionError, MemoryError) as error:
            raise OpError(
                f"the file is not valid {self.kind}: {printable(error)[:200]}",
                "correct it, or pass on_error='skip' to the loader",
            ) from None
