"""Mix: rows from several inputs, in fixed proportions."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from dataflow.core import checks
from dataflow.core.arrays import Indices
from dataflow.core.rng import derive_all
from dataflow.errors import ArgumentError, PlanError
from dataflow.ops.arguments import at_least, checked, optional
from dataflow.plan.order.shares import MOST_ROWS, apportion
from dataflow.plan.reader import OrderReader, Reader, Request
from dataflow.plan.steps.concat import ConcatReader, Union
from dataflow.plan.steps.repeat import RepeatReader
from dataflow.plan.steps.shuffle import is_shuffled, lanes_of, shuffle_reader

_ROUND = 64  # In every so many turns, each input gets its share.


@dataclass(frozen=True)
class Mix(Union):
    """The node of `Dataset.mix`, which draws from each input its share of the rows.

    Args:
        inputs: The nodes whose rows it takes.
        weights, length: As in `Dataset.mix`.
        workers: As in `Node`.
    """

    method = "mix"
    random = True
    weights: tuple[float, ...] | None = None
    length: int | None = checked(optional(at_least(1, at_most=MOST_ROWS)), default=None)

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.weights is None:
            return
        given = self.weights.tolist() if isinstance(self.weights, np.ndarray) else self.weights
        if not isinstance(given, list | tuple) or len(given) != len(self.inputs):
            raise ArgumentError(
                f"mix needs a weight for each of its {len(self.inputs)} datasets, not {given!r}"
            )
        weights = tuple(checks.number("a weight of mix", weight, 0) for weight in given)
        if not any(weights):
            raise ArgumentError("mix needs a weight above 0")
        object.__setattr__(self, "weights", weights)

    def open(self) -> Reader:
        readers, salt = self.open_inputs(), self.salt
        length = self.length or sum(map(len, readers))
        if length > MOST_ROWS:
            raise PlanError(f"Mix can give at most {MOST_ROWS:,} rows", "give it a smaller length")
        counts = apportion(length, self.weights or [1] * len(readers))
        runs = []
        for number, (node, reader) in enumerate(zip(self.inputs, readers, strict=True)):
            if counts[number] and not len(reader):
                raise PlanError(f"input {number} of Mix has no rows", "give it a weight of 0")
            walked = reader if is_shuffled(node) else shuffle_reader(reader, -salt - 1)
            runs.append(RepeatReader(walked, -(-counts[number] // max(1, len(reader))), -salt))
        return _MixReader(ConcatReader(runs, salt), counts)

    def describe(self) -> str:
        given = {"weights": self.weights and list(self.weights), "length": self.length}
        return f"Mix({', '.join(f'{name}={value}' for name, value in given.items() if value)})"


class _MixReader(OrderReader):
    """The inputs take turns in random order, since a fixed pattern could give one rank one input.

    Each input is read from its start onwards, which stored blocks need. With stored blocks, a turn
    gives one row of every lane, so that each rank keeps its own lanes.
    """

    reorders = True
    child: ConcatReader

    def __init__(self, child: ConcatReader, counts: list[int]) -> None:
        super().__init__(child)
        self.counts = counts
        self.turn = lanes_of(child) or 1

    def __len__(self) -> int:
        return sum(self.counts)

    def identity(self) -> Any:
        return ["mix", self.counts, self.child.identity()]

    def order_parameters(self) -> Any:
        return [self.turn]

    def locate(self, request: Request) -> Indices:
        counts, starts = np.array(self.counts), self.child.starts[:-1]
        turns, lanes = np.divmod(request.indices, self.turn)
        whole = turns < (counts // self.turn).sum()
        rows = np.empty_like(turns)
        inputs, taken = self._turns(turns[whole], request.order_key(self.child.salt))
        rows[whole] = starts[inputs] + taken * self.turn + lanes[whole]
        if not whole.all():  # The epoch ends with the rows that fill no turn.
            ends = zip(starts + counts, counts % self.turn, strict=True)
            rest = np.concatenate([np.arange(end - count, end) for end, count in ends])
            rows[~whole] = rest[request.indices[~whole] - len(self)]
        return rows

    def _turns(self, turns: Indices, key: int) -> tuple[Indices, Indices]:
        """For each turn, the input that has it, and how many turns that input has had before."""
        counts = [count // self.turn for count in self.counts]
        rounds, which = np.unique(turns // _ROUND, return_inverse=True)
        positions = rounds[:, None] * _ROUND + np.arange(_ROUND)
        keys = derive_all(key, positions) >> np.uint64(1)
        keys[positions >= sum(counts)] = 1 << 63
        tickets = keys.argsort(kind="stable").argsort()
        inputs, taken = np.zeros_like(positions), np.zeros_like(positions)
        # Each input takes an even share of what those before it have left.
        start, left = positions[:, :1], sum(counts)
        stop = np.minimum(start + _ROUND, left)
        for number, count in enumerate(counts):
            before, after = start * count // max(1, left), stop * count // max(1, left)
            mine = (tickets >= 0) & (tickets < after - before)
            inputs += mine * number
            taken += mine * (before + mine.cumsum(axis=1) - 1)
            tickets -= after - before
            start, stop, left = start - before, stop - after, left - count
        return inputs[which, turns % _ROUND], taken[which, turns % _ROUND]
