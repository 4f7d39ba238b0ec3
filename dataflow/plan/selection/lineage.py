"""Follows a column through a tree, to tell which steps bear on it."""

from __future__ import annotations

from dataflow.core.spec import RowSpec
from dataflow.plan.node import Node
from dataflow.plan.steps.map import Map
from dataflow.plan.steps.map_samples import MapSamples
from dataflow.plan.steps.roles import Roles


def changes(node: Node, name: str) -> bool:
    """Whether this step may write to a column, or make it."""
    if isinstance(node, Map):
        row, columns = node.op_input.spec, node.op_input.columns
        return name in columns or row.owner(name) in columns or node.spec.get(name) != row.get(name)
    if isinstance(node, Roles):
        return name in node.columns
    return isinstance(node, MapSamples) or getattr(node, "collate", None) is not None


def is_image(row: RowSpec, name: str) -> bool:
    column = row.with_image().get(name)
    return column is not None and column.role == "image"


def works_on_pixels(node: Node) -> bool:
    if not isinstance(node, Map):
        return False
    row = node.op_input.spec
    return any(row[name].role or is_image(row, name) for name in node.op_input.columns)
