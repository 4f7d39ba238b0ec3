"""Finds the line of a config behind an error that shows only when the pipeline is prepared."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

from dataflow.config.errors import ConfigError, FilePosition
from dataflow.errors import PlanError
from dataflow.plan import Map, Node, Source


class ErrorLocator:
    """The nodes and ops that configs made, inputs first, and where each stands."""

    def __init__(self) -> None:
        self._made: list[tuple[Any, FilePosition]] = []

    def add(self, made: Any, where: FilePosition) -> None:
        self._made.append((made, where))

    def locate(self, error: PlanError) -> ConfigError | None:
        """`error` at the first source, step or op that gives it."""
        for node, where in self._made:
            if isinstance(node, Node) and _gives(node, error):
                blamed = self._op_position(node, error) if isinstance(node, Map) else None
                return (blamed or where).error(error.reason, error.remedy)
        return None

    def _op_position(self, node: Map, error: PlanError) -> FilePosition | None:
        for count, op in enumerate([None, *node.ops]):
            if _gives(replace(node, ops=node.ops[:count]), error):
                return next((where for made, where in self._made if made is op), None)
        return None


def _gives(node: Node, error: PlanError) -> bool:
    try:
        _ = node.spec
        if isinstance(node, Source):
            node.open()
    except PlanError as found:
        return found.reason == error.reason
    return False
