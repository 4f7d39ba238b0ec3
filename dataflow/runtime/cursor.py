"""A loader's position, and the state in which it is saved."""

from __future__ import annotations

import hashlib
import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from dataflow.core import checks
from dataflow.errors import ArgumentError, ArgumentTypeError
from dataflow.plan.reader import Reader, readers

STATE_VERSION = 1


class Identity(NamedTuple):
    """What a state must agree with, to be loaded."""

    fingerprint: str  # Of the rows and their order, not of the root folder, file times or ops.
    lanes: int | None

    @classmethod
    def of(cls, reader: Reader, samples: int, streamed: Sequence[str]) -> Identity:
        """The cursor counts up to `samples`. `streamed` names the steps that order an iterable."""
        parts = [samples, reader.identity()]
        digest = hashlib.sha256(json.dumps([*parts, *streamed]).encode()).hexdigest()
        return cls(digest[:32], next((r.lanes for r in readers(reader) if r.lanes), None))


@dataclass
class Cursor:
    """How much of which epoch the user has received."""

    seed: int
    epoch: int = 0
    position: int = 0
    begun: bool = False  # A loop has taken this epoch, so the next loop takes the next.
    restored: bool = False  # The position was loaded, and `set_epoch` to this epoch keeps it.
    loop: object = None  # Stands for the one loop that may move the cursor on.

    def upcoming(self) -> tuple[int, int]:
        """The epoch and the position at which a new loop begins."""
        return (self.epoch + 1, 0) if self.begun else (self.epoch, self.position)

    def begin(self, epoch: int, position: int, loop: object) -> None:
        self.epoch, self.position = epoch, position
        self.begun, self.restored, self.loop = True, False, loop

    def finish(self) -> None:
        self.move(self.epoch + 1)

    def move(self, epoch: int, position: int = 0, restored: bool = False) -> None:
        self.epoch, self.position, self.begun, self.restored = epoch, position, False, restored
        self.loop = None

    def save(self, identity: Identity) -> dict[str, Any]:
        return {
            "version": STATE_VERSION,
            "seed": self.seed,
            "epoch": self.epoch,
            "position": self.position,
            "fingerprint": identity.fingerprint,
            **({"lanes": identity.lanes} if identity.lanes else {}),
        }

    def load(self, state: Mapping[str, Any], identity: Identity) -> None:
        if not isinstance(state, Mapping) or "version" not in state:
            raise ArgumentTypeError("this is no loader state", "pass what state_dict() returned")
        if state["version"] != STATE_VERSION:
            raise ArgumentError(
                f"the loader state has version {state['version']!r}, and this release reads "
                f"version {STATE_VERSION}",
                "upgrade dataflow",
            )
        if identity.lanes and (lanes := state.get("lanes", identity.lanes)) != identity.lanes:
            raise ArgumentError(
                f"the loader state was saved with lanes={lanes}, and this pipeline has "
                f"{identity.lanes}",
                f"use shuffle(lanes={lanes})",
            )
        if state.get("fingerprint") != identity.fingerprint:
            raise ArgumentError(
                "the loader state is of another dataset: its files, labels or the steps that "
                "order them have changed",
                "restore the dataset, or start an epoch afresh with set_epoch",
            )
        seed = checks.whole_number("the state's seed", state.get("seed"))
        epoch = checks.whole_number("the state's epoch", state.get("epoch"), 0)
        position = checks.whole_number("the state's position", state.get("position"), 0)
        self.seed = seed
        self.move(epoch, position, restored=True)
