"""What the stores in memory and on disk have in common."""

from __future__ import annotations

from abc import ABC, abstractmethod

from dataflow.plan.caching.record import CachedRow


class Store(ABC):
    """Rows by number, shared by processes and threads, any of which may die at any point.

    A store that is full stops growing. Pickling one gives the same store on the same host.
    """

    @abstractmethod
    def has(self, number: int) -> bool:
        """Whether `get` is worth trying."""

    @abstractmethod
    def get(self, number: int) -> CachedRow | None:
        """A row that `has` has seen, with read-only arrays. None if it is damaged."""

    @abstractmethod
    def put(self, number: int, row: CachedRow) -> None:
        """Keep a copy of the row, if there is room."""
