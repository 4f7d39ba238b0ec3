"""Whether the running thread defers the images that it opens, and with which seek index."""

from __future__ import annotations

from contextvars import ContextVar

from dataflow.kernels.decode.seek_index import SeekIndex

# The seek index of each scope that has been entered, the innermost last.
ENTERED: ContextVar[tuple[SeekIndex | None, ...]] = ContextVar("deferring_open", default=())


class Scope:
    """Not a generator, which would leave the scope as soon as its owner dropped it."""

    def __init__(self, seek_index: SeekIndex | None) -> None:
        self.seek_index = seek_index

    def __enter__(self) -> None:
        ENTERED.set((*ENTERED.get(), self.seek_index))

    def __exit__(self, *exception: object) -> None:
        ENTERED.set(ENTERED.get()[:-1])
