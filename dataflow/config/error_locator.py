"""Finds the line of a config behind an error that shows only when the pipeline is prepared."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import replace

from dataflow.config.errors import ConfigError, FilePosition
from dataflow.errors import PlanError
from dataflow.plan import Map, Node, Source


class ErrorLocator:
    """Remembers where in a config each node and each op was written."""

    def __init__(self) -> None:
        self.nodes: list[tuple[Node, FilePosition]] = []  # A node comes after its inputs.
        self.ops: list[tuple[object, FilePosition]] = []

    def first_error(self) -> ConfigError | None:
        """Repeat a loader's checks one node or op at a time, and give the first failure a line."""
        for check, where in self._checks():
            try:
                check()
            except PlanError as error:
                return where.error(error.reason, error.remedy)
        return None

    def _checks(self) -> Iterator[tuple[Callable[[], object], FilePosition]]:
        """In a loader's order: every spec, and only then the sources' files."""
        op_positions = {id(op): where for op, where in self.ops}
        for node, where in self.nodes:
            if isinstance(node, Map):  # With no op, which checks its columns, then with one more.
                for count, op in enumerate([None, *node.ops]):
                    yield replace(node, ops=node.ops[:count]).infer, op_positions.get(id(op), where)
            yield node.infer, where
        yield from ((node.open, where) for node, where in self.nodes if isinstance(node, Source))
