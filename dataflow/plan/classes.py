"""Follows a source's class names and its column of labels up a tree."""

from __future__ import annotations

from typing import NamedTuple

from dataflow.core.spec import Spec
from dataflow.plan.node import Node
from dataflow.plan.source import SourceReader


class Labels(NamedTuple):
    classes: list[str]  # The name of each label.
    column: str | None  # None once a step has left it out.
    changed: bool  # The column may hold something other than the source's labels.


def labels_of(node: Node) -> Labels | None:
    """The labels of a tree's rows, if a source has class names."""
    if not node.children:
        reader = node.open()
        if not isinstance(reader, SourceReader) or reader.classes is None:
            return None
        spec = node.spec.get(reader.label_column or "", Spec() if node.spec.open else None)
        whole_numbers = spec is not None and (spec.dtype is None or spec.dtype.kind in "iu")
        return Labels(list(reader.classes), reader.label_column, not whole_numbers)
    found = [labels for labels in map(labels_of, node.children) if labels is not None]
    if not found:
        return None
    classes, column, changed = found[0]
    if node.joins_rows:
        known, names = set(classes), (name for labels in found for name in labels.classes)
        classes = classes + [name for name in dict.fromkeys(names) if name not in known]
        changed = any(labels.changed for labels in found)
    column = column and node.name_after(column)
    return Labels(classes, column, changed or (column is not None and node.writes(column)))
