"""What a pipeline must give in an epoch, worked out with plain lists."""

from collections import Counter
from dataclasses import dataclass, replace
from typing import NamedTuple


class Item(NamedTuple):
    id: int
    fails: bool = False


@dataclass(frozen=True)
class Model:
    """As much as can be said without knowing the random choices."""

    items: list
    length: int | None  # Failing rows included. None where a random choice decides it.
    ordered: bool = True  # They come in this order.
    complete: bool = True  # All of them come.
    bounded: bool = True  # None comes more often than it is listed.

    def shuffled(self):
        return replace(self, ordered=False)

    def some(self, length=None, bounded=True):
        return Model(self.items, length, False, False, self.bounded and bounded)

    def at(self, indices):
        if self.ordered:
            return Model([self.items[index] for index in indices], len(indices))
        return self.some(len(indices), len(set(indices)) == len(indices))

    def where(self, keep, asked_as_rows_pass=False):
        """A row that fails before such a filter is never asked about, and so may be replaced."""
        items = [i for i in self.items if keep(i.id) or (asked_as_rows_pass and i.fails)]
        return replace(self, items=items, length=len(items) if self.complete else None)

    def joined(self, other):
        length = None if None in (self.length, other.length) else self.length + other.length
        flags = [getattr(self, n) and getattr(other, n) for n in ("ordered", "complete", "bounded")]
        return Model(self.items + other.items, length, *flags)

    def check(self, ids, on_error):
        """`ids` are those of the valid rows of a whole epoch, in order."""
        sound = [item.id for item in self.items if not item.fails]
        assert set(ids) <= set(sound), "rows that the input does not have"
        if on_error == "replace" and len(sound) < len(self.items):
            assert not self.complete or not Counter(sound) - Counter(ids), "rows are missing"
        elif self.ordered:
            assert ids == sound, "another order"
        else:
            assert not self.bounded or not Counter(ids) - Counter(sound), "rows come too often"
            assert not self.complete or not Counter(sound) - Counter(ids), "rows are missing"
            assert len(sound) < len(self.items) or self.length in (None, len(ids)), "the length"
