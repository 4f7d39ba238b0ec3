"""A loader's position."""

from __future__ import annotations

from dataclasses import dataclass

from dataflow.runtime.pipeline import Pipeline


@dataclass(eq=False, repr=False)
class Cursor:
    """How much of which epoch the user has received."""

    seed: int
    epoch: int = 0
    position: int = 0
    begun: bool = False  # A loop has taken this epoch, so the next loop takes the next.
    restored: bool = False  # The position was loaded, and `set_epoch` to this epoch keeps it.
    taken_since_loading: int | None = None  # Batches, in an epoch that was loaded in its middle.
    loop: object = None  # Stands for the one loop that may move the cursor on.
    # What finishes this epoch in the order of a loaded state, if the loader's own is another.
    resumed: Pipeline | None = None

    def upcoming(self) -> tuple[int, int]:
        """The epoch and the position at which a new loop begins."""
        return (self.epoch + 1, 0) if self.begun else (self.epoch, self.position)

    def begin(self, epoch: int, position: int, loop: object) -> None:
        if epoch != self.epoch:
            self.resumed = self.taken_since_loading = None
        self.epoch, self.position = epoch, position
        self.begun, self.restored, self.loop = True, False, loop

    def finish(self) -> None:
        self.move(self.epoch + 1)

    def move(self, epoch: int, position: int = 0, restored: bool = False) -> None:
        self.epoch, self.position, self.begun, self.restored = epoch, position, False, restored
        self.taken_since_loading = 0 if restored and position else None
        self.loop = self.resumed = None
