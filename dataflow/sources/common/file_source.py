"""Makes the node of a source that reads files, from its constructor's arguments."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import fields
from typing import Any

from dataflow.errors import ArgumentTypeError
from dataflow.plan.source import Source, SourceArgs
from dataflow.sources.common import classes as class_lists


def file_source(kind: type[SourceArgs], arguments: Mapping[str, Any]) -> Source:
    """`arguments` is the constructor's `locals()`.

    `classes` and `storage_options` mean the same everywhere, and are checked here.
    The field `storage_options` may hold credentials, and so must have `repr=False`.
    """
    values = {field.name: arguments[field.name] for field in fields(kind)}
    if "classes" in values:
        values["classes"] = class_lists.checked(values["classes"])
    if not isinstance(options := values["storage_options"], Mapping | None):
        raise ArgumentTypeError(f"storage_options must be a dict, not {type(options).__name__}")
    values["storage_options"] = dict(options) if options else None
    return Source(kind(**values), workers=arguments["workers"])
