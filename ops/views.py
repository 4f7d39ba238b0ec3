"""Several independent augmentations of one image, which is decoded once."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeAlias

import numpy as np

from dataflow.core import checks
from dataflow.core.arrays import read_only
from dataflow.core.rng import Rng
from dataflow.core.rows import ANY_SHAPE, Row
from dataflow.core.spec import RowSpec, Spec
from dataflow.errors import ArgumentError, ArgumentTypeError, OpError
from dataflow.ops.arguments import MOST_ROUNDS, HashableDict, at_least
from dataflow.ops.base import Op, OpInput, OpLike, RowFunction, infer
from dataflow.ops.control import Compose, check_ops
from dataflow.ops.control.choices import Either
from dataflow.ops.decode import after_decoding, decoding_first
from dataflow.ops.fused import fuse

Chains: TypeAlias = Sequence[OpLike] | Sequence[Sequence[OpLike]]


def _check_chains(what: str, value: Any) -> Chains:
    items = value if isinstance(value, list | tuple) else ()
    nested = [isinstance(item, list | tuple) for item in items]
    if not any(nested):
        return check_ops(what, value)
    if not all(nested):
        raise ArgumentTypeError(f"{what} must be a list of ops or a list of such lists, not both")
    return tuple(check_ops(what, chain) for chain in value)


@dataclass(frozen=True)
class Views(Op):
    """Make several augmented views of an image, which is decoded once.

    The image's column is replaced by one for each name, which holds a list of arrays. Every view
    has its own draws. Called alone, it returns that list, or for several names a dict of the lists.

    Args:
        views: For each name a list of ops, or several such lists that its views take in turn.
        counts: The number of views: one for all names, a dict by name, or a list in the names'
            order. None gives one view for each list of ops.

    Example:
        >>> views = ops.Views({"local": [ops.RandomResizedCrop(8)]}, counts=2)
        >>> [view.shape for view in df.ImageFolder("images").map(views)[0]["local"]]
        [(8, 8, 3), (8, 8, 3)]
    """

    _draw_count = 1  # Each view gets a key from it, under which its ops count their ids from 0.
    _wants_pixels = True
    views: Mapping[str, Chains]
    counts: int | Mapping[str, int] | Sequence[int] | None = None

    def __post_init__(self) -> None:
        if not isinstance(self.views, Mapping):
            raise ArgumentTypeError(f"Views needs names and their lists of ops, not {self.views!r}")
        names = checks.names("Views", list(self.views))
        views = {name: _check_chains(f"Views' {name!r}", self.views[name]) for name in names}
        object.__setattr__(self, "views", HashableDict(views))
        object.__setattr__(self, "counts", HashableDict(self._checked_counts()))
        object.__setattr__(self, "_parts", tuple(c for name in names for c in self._chains(name)))

    def _chains(self, name: str) -> list[Compose]:
        listed: Any = self.views[name]
        return [Compose(ops) for ops in (listed if isinstance(listed[0], tuple) else [listed])]

    def _checked_counts(self) -> dict[str, int]:
        given: Any = {} if self.counts is None else self.counts
        if isinstance(given, list | tuple):
            if len(given) != len(self.views):
                raise ArgumentError(f"Views has {len(self.views)} names, but {len(given)} counts")
            given = dict(zip(self.views, given, strict=True))
        elif not isinstance(given, Mapping):
            given = dict.fromkeys(self.views, given)
        for name in given:
            checks.one_of("a name in Views' counts", name, self.views)
        counts = {}
        for name in self.views:
            lists = len(self._chains(name))
            counts[name] = at_least(1, MOST_ROUNDS)(
                f"the count of {name!r}", given.get(name, lists)
            )
            if counts[name] % lists:
                raise ArgumentError(
                    f"the count of {name!r} must be a multiple of its {lists} lists of ops, "
                    f"not {counts[name]}"
                )
        return counts

    def _count(self, name: str) -> int:
        assert isinstance(self.counts, Mapping)
        return self.counts[name]

    def describe(self) -> str:
        def listed(name: str) -> str:
            lists = (", ".join(op.describe() for op in c._parts) for c in self._chains(name))
            return f"{name!r}: {self._count(name)} of {', '.join(f'[{ops}]' for ops in lists)}"

        return f"Views({'; '.join(map(listed, self.views))})"

    def _inner(self, op_input: OpInput) -> OpInput:
        """What reaches each list of ops: a row that holds only the decoded image."""
        op_input = after_decoding(op_input)
        if len(op_input.columns) > 1 or not op_input.images:
            raise OpError(
                f"it works on one image, but its map has the columns {list(op_input.columns)}",
                "name the image with map's columns",
            )
        (source,) = op_input.columns
        image = replace(op_input.spec[source], role="image")
        return OpInput(RowSpec({source: image}, op_input.spec.batched), op_input.columns)

    def _columns_after(self, op_input: OpInput) -> tuple[str, ...]:
        return tuple(self.views)

    def _infer_row(self, op_input: OpInput) -> RowSpec:
        inner = self._inner(op_input)
        (source,) = inner.columns
        columns = {name: spec for name, spec in op_input.spec.items() if name != source}
        for name in self.views:
            if name in columns:
                raise OpError(f"there is already a column {name!r}", "give the views another name")
            row_spec = infer(Either(*self._chains(name)), inner)
            if list(row_spec) != [source]:
                raise OpError(f"the ops of {name!r} must give one image, but give {row_spec}")
            shape = (self._count(name),)
            columns[name] = Spec(shape=shape, role="image", kind="views", item=row_spec[source])
        return replace(op_input.spec, columns=columns)

    def _bind(self, op_input: OpInput) -> RowFunction:
        inner = self._inner(op_input)
        (source,) = inner.columns
        plan = {}
        for name in self.views:
            functions = [Compose(fuse(c._parts, inner))._bind(inner) for c in self._chains(name)]
            plan[name] = functions * (self._count(name) // len(functions))

        def run(row: Row) -> None:
            image, rng = row.values.pop(source), Rng(row.key, op_input.draw_id)
            shared = read_only(image) if isinstance(image, np.ndarray) else image
            for name, functions in plan.items():
                sinks = row.sinks.pop(name, None) if row.sinks else None
                made = row.values[name] = []
                for index, make in enumerate(functions):
                    view = Row({source: shared}, rng.bits(), row.context, row.position)
                    view.index, view.path = row.index, row.path
                    if sinks is not None:
                        view.sinks = {source: sinks if sinks is ANY_SHAPE else sinks[index]}
                    make(view)
                    if view.error is not None:
                        row.values, row.error = {}, view.error
                        return
                    made.append(view.values[source])

        return decoding_first(op_input, run)
