"""What the plan needs of every op. Most ops are written against a simpler subclass."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass

from dataflow.errors import OpError, PlanError
from dataflow.sample import Sample
from dataflow.spec import RowSpec

Step = Callable[[Sample], None]
SpanStep = Callable[[Sequence[Sample]], None]


@dataclass(frozen=True)
class Site:
    """Where an op stands in a pipeline."""

    row: RowSpec  # What reaches it.
    columns: tuple[str, ...]  # What its map works on: all of them are in `row`.
    listed: bool = False  # The user named `columns`; otherwise they are those with a role.
    draw_id: int = 0  # The first of the op's `draws` ids, for `Rng(sample.key, draw_id)`.


class Op(ABC):
    """A step of a map. Subclasses are frozen dataclasses, and never write to a read-only input."""

    @property
    def name(self) -> str:
        return type(self).__name__

    @property
    def draws(self) -> int:
        """How many draw ids the op takes: one if it is random, and the sum of its parts if any.

        Ids are counted along the tree, so a pass must keep every op that draws, in order.
        """
        return 0

    def describe(self) -> str:
        """The op as `explain()` prints it."""
        return repr(self)

    @abstractmethod
    def infer_row(self, site: Site) -> RowSpec:
        """The row that comes out. Raises `OpError` if the row that goes in cannot work."""

    @abstractmethod
    def bind(self, site: Site) -> Step:
        """The function that changes one sample's `values`. It is made once in each worker."""

    def bind_span(self, site: Site) -> SpanStep | None:
        """A faster way to change many small samples at once, if there is one.

        It gives the bytes that `bind` gives. If it raises, it has changed no sample's values,
        and they are run one by one to find the one at fault.
        """
        return None


def infer(op: Op, site: Site) -> RowSpec:
    """`op.infer_row`, with the op's name on its complaint."""
    try:
        return op.infer_row(site)
    except OpError as error:
        raise PlanError(f"{op.describe()}: {error.reason}", error.remedy) from None


def following(op: Op, site: Site) -> Site:
    """The site of the op that comes after `op`."""
    row = infer(op, site)
    columns = tuple(name for name in site.columns if name in row)
    return Site(row, columns, site.listed, site.draw_id + op.draws)


def placed(ops: Iterable[Op], site: Site) -> Iterator[tuple[Op, Site]]:
    """Each op of a sequence that starts at `site`, with its own site."""
    for op in ops:
        yield op, site
        site = following(op, site)
