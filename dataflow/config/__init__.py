"""Pipelines as YAML files."""

from __future__ import annotations

import os
from typing import TYPE_CHECKING, Any

from dataflow.config.errors import ConfigError

if TYPE_CHECKING:
    from dataflow.dataset import Dataset

__all__ = ["ConfigError", "from_yaml"]


def from_yaml(
    path: str | os.PathLike[str], /, *, allow_import: bool = False, **variables: Any
) -> Dataset:
    """The dataset that a YAML file describes. `variables` fill in its `${name}`s.

    The file may name Python objects by their dotted paths only with `allow_import=True`.
    """
    from dataflow.config.reading import read_config

    return read_config(path, variables, allow_import)
