"""Programs and results as pickles whose large arrays travel beside them, uncopied."""

from __future__ import annotations

import io
import pickle
from collections.abc import Iterator
from typing import Any, NamedTuple

import cloudpickle

from dataflow.errors import PlanError, SampleError
from dataflow.host.shared_memory import Handle, Segment
from dataflow.plan.node import Node, walk
from dataflow.plan.source import Source
from dataflow.plan.steps.map import Map
from dataflow.runtime.task import Program, TaskResult
from dataflow.runtime.transport.slots import SMALL


class Packed(NamedTuple):
    data: bytes
    buffers: list[memoryview]


def pack_program(program: Program, tree: Node) -> Packed:
    """`tree` is searched for the part to name if the program cannot be pickled."""
    try:
        return _pack(program)
    except Exception as error:
        culprit = next(
            (name for name, part in _parts(tree) if not _is_picklable(part)), "the pipeline"
        )
        raise PlanError(
            f"{culprit} cannot be sent to the workers: {error}",
            "make that object on first use inside the function, or pass executor='thread'",
        ) from None


def pack_rows(rows: object) -> Packed:
    try:
        return _pack(rows)
    except Exception as error:
        raise PlanError(f"the iterable's rows cannot be sent to the workers: {error}") from None


def pack_result(result: TaskResult) -> Packed:
    for failure in result.errors():
        if not _is_picklable(failure.cause, back=True):
            failure.cause = None
    try:
        return _pack(result)
    except Exception as error:
        for row in result.rows:
            if not _is_picklable(row.values):
                row.values = None
                row.error = SampleError(
                    str(error),
                    "keep to arrays, numbers, text and other values that can be pickled",
                    op="sending it from the worker",
                )
        return _pack(result)


def _pack(value: object) -> Packed:
    buffers: list[memoryview] = []

    def stays_inside(buffer: pickle.PickleBuffer) -> bool:
        data = buffer.raw()
        if data.nbytes >= SMALL:
            buffers.append(data)
        return data.nbytes < SMALL

    file = io.BytesIO()
    cloudpickle.Pickler(file, 5, stays_inside).dump(value)
    return Packed(file.getvalue(), buffers)


def _parts(tree: Node) -> Iterator[tuple[str, object]]:
    """Each op and node, inputs first, so that the first that fails is itself at fault."""
    for node in reversed(list(walk(tree))):
        if isinstance(node, Map):
            yield from ((f"the op {op.describe()}", op) for op in node.ops)
        yield node.describe(), node.open() if isinstance(node, Source) else node


def _is_picklable(value: object, back: bool = False) -> bool:
    try:
        data, buffers = _pack(value)
        if back:  # Many exceptions can be pickled but not unpickled.
            pickle.loads(data, buffers=buffers)
    except Exception:
        return False
    return True


class SharedPickleRef(NamedTuple):
    """What a worker needs in order to open a `SharedPickle`."""

    segment: Handle
    pieces: list[tuple[int, int]]  # The offset and size of the pickle, and then of each buffer.

    def unpack(self) -> Any:
        """The value. Writing to one of its arrays changes this process's copy alone."""
        shared = memoryview(Segment.attach(self.segment, private=True).memory)
        data, *buffers = (shared[offset : offset + size] for offset, size in self.pieces)
        return pickle.loads(data, buffers=buffers)


class SharedPickle:
    """A packed value in shared memory, so that its arrays exist once however many workers read
    it. `ref` can be opened for as long as this object lives.
    """

    def __init__(self, packed: Packed) -> None:
        parts = [memoryview(packed.data), *packed.buffers]
        pieces, size = [], 0
        for part in parts:
            pieces.append((size, part.nbytes))
            size += part.nbytes + -part.nbytes % 64
        self._segment = Segment.create(
            size, "the pipeline's arrays", "keep less in memory, or pass executor='thread'"
        )
        for part, (offset, length) in zip(parts, pieces, strict=True):
            self._segment.memory[offset : offset + length] = part
        self.ref = SharedPickleRef(self._segment.handle, pieces)
