"""Paths in a config."""

from __future__ import annotations

import os
from unicodedata import normalize

from dataflow.config.document import Scalar
from dataflow.config.forms import Scope, Text
from dataflow.sources import locations


class Location(Text):
    """A URL or a path. A relative path starts at the config, unless the caller gave its start."""

    wanted = "a path"

    def convert(self, item: Scalar, scope: Scope) -> str:
        if not item.text or "\0" in item.text:
            raise item.place.error(f"{item} is not a path")
        if locations.is_url(item.text) or item.text.startswith("pipe:"):
            return item.text
        path, folder = os.path.expanduser(item.text), scope.folder
        if item.outside and (
            os.path.exists(item.outside) or not os.path.exists(os.path.join(folder, item.outside))
        ):
            folder = ""
        # Windows writes backslashes, and macOS writes accents apart from their letters.
        slashed = path.replace("\\", os.sep)
        spellings = [path, slashed, *(normalize(form, slashed) for form in ("NFC", "NFD"))]
        paths = [os.path.abspath(os.path.join(folder, spelling)) for spelling in spellings]
        if len(set(paths)) == 1:
            return paths[0]
        return next(filter(os.path.lexists, paths), paths[1])
