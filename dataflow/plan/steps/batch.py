"""Batch: consecutive samples as one row."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Literal

from dataflow.core import checks
from dataflow.core.spec import RowSpec
from dataflow.errors import ArgumentError, ArgumentTypeError, PlanError
from dataflow.ops.function import UserFunction
from dataflow.plan.batching.aspect_groups import ASPECT_EDGES, GroupedReader
from dataflow.plan.batching.collate import Collation, Collator, UserCollator
from dataflow.plan.batching.cuts import BatchCuts
from dataflow.plan.batching.reader import BatchReader
from dataflow.plan.node import Node, UnaryNode, walk
from dataflow.plan.reader import Reader


@dataclass(frozen=True)
class Batch(UnaryNode):
    """The node of `Dataset.batch`, which stacks arrays and numbers, and lists everything else.

    Args:
        child: The node whose rows it takes.
        n, drop_last, pad, lists, collate, group_by: As in `Dataset.batch`.
        workers: As in `Node`.
    """

    method = "batch"
    n: int
    drop_last: bool = False
    pad: float | Mapping[str, float] | None = None
    lists: tuple[str, ...] | None = None
    collate: Callable[..., Mapping[str, Any]] | None = None
    group_by: Literal["aspect_ratio"] | tuple[float, ...] | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        object.__setattr__(self, "n", checks.whole_number("batch's size", self.n, 1))
        checks.flag("batch's drop_last", self.drop_last)
        fills = self.pad.values() if isinstance(self.pad, Mapping) else [self.pad]
        for fill in () if self.pad is None else fills:
            checks.number("batch's pad", fill)
        if self.lists is not None:
            object.__setattr__(self, "lists", checks.names("batch's lists", self.lists))
        if self.collate is not None and not callable(self.collate):
            raise ArgumentTypeError(f"batch's collate must be a function, not {self.collate!r}")
        if self.collate is not None and (self.pad is not None or self.lists):
            raise ArgumentError("batch's collate does all the work, so pad and lists cannot apply")
        if isinstance(self.group_by, list | tuple):
            edges = sorted(checks.positive("an edge of group_by", edge) for edge in self.group_by)
            object.__setattr__(self, "group_by", tuple(edges))
        elif self.group_by is not None:
            checks.one_of(
                "batch's group_by, unless it lists edges,", self.group_by, ["aspect_ratio"]
            )

    @property
    def draws(self) -> int:
        return self.child.draws + (self.collate is not None)

    @property
    def passes_values(self) -> bool:
        # Padding that is added after normalising has another value than padding added before.
        return self.pad is None and self.collate is None

    def writes(self, name: str) -> bool:
        return self.collate is not None

    def infer(self) -> RowSpec:
        if self.collate is None:
            return self._collation().spec()
        return replace(self.child.spec.rewritten(), batched=True)

    def open(self) -> Reader:
        child = self.child.open()
        if self.group_by is not None:
            if not self.child.sized or self.child.spec.batched:
                raise PlanError("batch's group_by needs single samples, and to know their number")
            edges = ASPECT_EDGES if isinstance(self.group_by, str) else self.group_by
            child = GroupedReader(child, self.n, edges, _image_names(self.child))
        cuts = BatchCuts(len(child), self.n, self.drop_last, self.group_by is not None)
        if self.collate is None:
            return BatchReader(child, cuts, partial(Collator, self._collation()))
        function, draw_id = UserFunction(self.collate), self.child.draws
        return BatchReader(child, cuts, lambda *_: UserCollator(function, draw_id))

    def describe(self) -> str:
        given = {"pad": self.pad, "lists": self.lists, "group_by": self.group_by}
        parts = [str(self.n), *["drop_last=True"] * self.drop_last]
        parts += [f"{name}={value!r}" for name, value in given.items() if value is not None]
        parts += [f"collate={UserFunction(self.collate).name}"] if self.collate else []
        return f"Batch({', '.join(parts)})"

    def _collation(self) -> Collation:
        row = self.child.spec.having(self.lists or ())
        lists = frozenset(self.lists or ())
        if isinstance(self.pad, Mapping):
            return Collation(row.having(self.pad), dict(self.pad), lists)
        if self.pad is None:
            return Collation(row, {}, lists)
        row = row.with_image()
        fills = {name: self.pad for name, spec in row.items() if spec.role == "image"}
        fills |= {name: spec.fill for name, spec in row.items() if spec.role == "mask"}
        if not fills:
            raise PlanError("batch's pad finds no image", "name the columns, as in pad={'x': 0}")
        return Collation(row, {n: fill for n, fill in fills.items() if n not in lists}, lists)


def _image_names(tree: Node) -> tuple[str, ...]:
    """What the image is called in `tree`, from its last name to its first."""
    names = (name for node in walk(tree) for name in node.spec.with_image().named("image"))
    return tuple(dict.fromkeys(names))
