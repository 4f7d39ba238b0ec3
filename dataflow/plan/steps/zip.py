"""Zip: the rows of several inputs, side by side."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from dataflow.core import checks
from dataflow.core.rows import Row
from dataflow.core.spec import RowSpec, Spec
from dataflow.errors import OpError, PlanError
from dataflow.ops.arguments import checked
from dataflow.plan.node import JoiningNode, Narrow, Node
from dataflow.plan.order.blocks import Blocks
from dataflow.plan.reader import Reader, Request, Route


@dataclass(frozen=True)
class Zip(JoiningNode):
    """The node of `Dataset.zip`, which joins the rows of its inputs side by side.

    Args:
        inputs: The nodes whose rows it takes.
        strict: As in `Dataset.zip`.
        workers: As in `Node`.
    """

    method = "zip"
    strict: bool = checked(checks.flag, default=False)

    def infer(self) -> RowSpec:
        rows = [node.spec for node in self.inputs]
        if len({row.batched for row in rows}) > 1:
            raise PlanError("Zip got both batches and single samples", "batch after the Zip")
        columns: dict[str, Spec] = {}
        for row in rows:
            if twice := [name for name in row if name in columns]:
                raise PlanError(*_used_twice(twice[0]))
            columns.update(row)
        return RowSpec(columns, rows[0].batched, any(row.open for row in rows))

    def for_columns(self, names: tuple[str, ...], narrow: Narrow) -> Node:
        # A column that no input is known to have may come from any whose columns are unknown.
        unplaced = any(not any(name in child.spec for child in self.inputs) for name in names)
        return self.with_children(
            tuple(
                child
                if unplaced and child.spec.open
                else narrow(child, (name for name in names if name in child.spec))
                for child in self.inputs
            )
        )

    def open(self) -> Reader:
        readers = [node.open() for node in self.inputs]
        lengths = [len(reader) for reader in readers]
        if self.strict and len(set(lengths)) > 1:
            raise PlanError(
                f"Zip(strict=True) got inputs of lengths {lengths}",
                "give it inputs of one length, or drop strict to stop at the shortest",
            )
        return _ZipReader(readers, _seeds_taken(self.inputs[0]) if self._order_version > 1 else 0)


def _seeds_taken(node: Node) -> int:
    """How many seeds the zips in `node` derive from the one that it gets.

    A step's first input gets the step's own seed, so a zip above must derive further ones.
    """
    if not node.children:
        return 0
    return (len(node.children) - 1) * isinstance(node, Zip) + _seeds_taken(node.children[0])


def _used_twice(name: str) -> tuple[str, str]:
    return (
        f"two inputs of Zip have a column {name!r}",
        f"give one of them another name first, as in .rename({{{name!r}: {name + '2'!r}}})",
    )


class _ZipReader(Reader):
    def __init__(self, inputs: list[Reader], seeds_taken: int) -> None:
        self.inputs, self.seeds_taken = tuple(inputs), seeds_taken

    def blocks(self) -> Blocks | None:
        found = (reader.blocks() for reader in self.inputs)
        return next((blocks.span(0, len(self)) for blocks in found if blocks is not None), None)

    def __len__(self) -> int:
        return min(map(len, self.inputs))

    def identity(self) -> Any:
        return ["zip", *(reader.identity() for reader in self.inputs)]

    def routes(self, request: Request) -> list[Route]:
        return [
            Route(reader, request.for_input(number and self.seeds_taken + number), input=number)
            for number, reader in enumerate(self.inputs)
        ]

    def order_parameters(self) -> Any:
        return [self.seeds_taken]

    def read(self, request: Request) -> Iterator[Row]:
        streams = [route.reader.read(route.request) for route in self.routes(request)]
        for first, *others in zip(*streams, strict=True):
            for other in others:
                _join(first, other)
            yield first


def _join(row: Row, other: Row) -> None:
    row.path = row.path or other.path
    row.error = row.error or other.error
    if row.error is not None:
        return
    if twice := row.values.keys() & other.values.keys():
        row.fail("Zip", OpError(*_used_twice(min(twice))))
    else:
        row.values.update(other.values)
