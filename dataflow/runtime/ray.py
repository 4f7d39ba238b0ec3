"""The Ray executor: each worker is an actor, which Ray places and carries the batches from."""

from __future__ import annotations

import contextlib
import pickle
import threading
import time
from collections import deque
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from dataflow.errors import DataflowError
from dataflow.kernels.copy import copy
from dataflow.ops.axes import permutation
from dataflow.runtime import tail
from dataflow.runtime.executor import Starter
from dataflow.runtime.options import Options
from dataflow.runtime.packing import pack_program
from dataflow.runtime.pool import Pool
from dataflow.runtime.prepare import Prepared, prepare
from dataflow.runtime.progress import Activity
from dataflow.runtime.ray_actor import Shipment, first_rows, shipment
from dataflow.runtime.ray_cluster import actor_classes, connect, free_cpus
from dataflow.runtime.task import Outcome, Program, Task
from dataflow.runtime.worker import ONE_THREAD, WORKER_ENVIRONMENT, Reply, WorkerLost
from dataflow.sample import Array
from dataflow.shm import Handle
from dataflow.version import __version__

_ANSWER_SECONDS = 2  # For a question to a worker, whose op may be holding the GIL.


def starter(prepared: Prepared, options: Options) -> Starter:
    program, lookups = prepared.program, {}
    seek_bytes = program.seeking.handle.size if program.seeking else 0
    if options.optimize and prepared.regrouper is None:
        split = tail.split(prepared.written)
        if lookups := dict(split.lookups):
            program = replace(program, reader=prepare(split.head, options).program.reader)
    program = replace(program, seeking=None)  # Each node keeps an index of its own.
    packed = shipment(*pack_program(program, prepared.written))

    def start() -> Pool:
        team = _Team(program, connect().put(packed), lookups, seek_bytes, free_cpus())
        return Pool(lambda: _RayWorker(team), prepared.workers, options.timeout)

    return start


@dataclass
class _Team:
    """What the workers of one loader have in common."""

    program: Program
    program_ref: Any
    lookups: dict[str, tail.Lookup]  # What is left for the receiver to do, by column.
    seek_bytes: int
    unclaimed_cpus: int
    seek_indexes: dict[str, Handle | None] = field(default_factory=dict)  # By node.
    first_on_node: dict[str, threading.Lock] = field(default_factory=dict)

    def claim_cpu(self) -> bool:
        """A worker beyond the CPUs that were free claims none, or it might wait for ever."""
        self.unclaimed_cpus -= 1
        return self.unclaimed_cpus >= 0


class _RayWorker:
    def __init__(self, team: _Team) -> None:
        self._ray = connect()
        self._team = team
        self._actor = (
            actor_classes()[0]
            .options(
                num_cpus=int(team.claim_cpu()),
                scheduling_strategy="SPREAD",
                runtime_env={"env_vars": {**WORKER_ENVIRONMENT, **ONE_THREAD}},
            )
            .remote()
        )
        self._introduction = self._actor.introduce.remote()
        self._node: str | None = None
        self._notebook: Any = None
        self._sent: deque[tuple[Task, Any]] = deque()
        self._lost = False

    def ready(self, timeout: float) -> bool:
        if (introduction := self._get(self._introduction, timeout)) is None:
            return False
        node, self._node, version = introduction
        if version != __version__:
            raise DataflowError(
                f"the node {self._node} has {f'dataflow {version}' if version else 'no dataflow'}, "
                f"and this program has {__version__}",
                "install the same version on every node",
            )
        team = self._team
        with team.first_on_node.setdefault(node, threading.Lock()):
            if node not in team.seek_indexes:
                self._load(node)
                return True
        self._load(node)
        return True

    def _load(self, node: str) -> None:
        team = self._team
        arguments = team.program_ref, self._node, team.seek_bytes, team.seek_indexes.get(node)
        team.seek_indexes[node], faults = self._get(self._actor.load.remote(*arguments), None)
        if any(faults):
            for there, here in zip(faults, first_rows(team.program.reader), strict=True):
                if there and not here:
                    raise DataflowError(
                        f"the node {self._node} cannot read the dataset: {there}",
                        "mount the files at the same path on every node, or give a URL",
                    )

    def send(self, task: Task) -> None:
        if task.careful and self._notebook is None:
            strategies = self._ray.util.scheduling_strategies
            here = self._ray.get_runtime_context().get_node_id()
            nearby = strategies.NodeAffinitySchedulingStrategy(here, soft=True)
            self._notebook = actor_classes()[1].options(scheduling_strategy=nearby).remote()
        if self._team.program.remote:
            self._actor.ask.remote("announce", task)
        self._sent.append((task, self._actor.run.remote(task, self._notebook)))

    def receive(self, timeout: float) -> Reply | None:
        if not self._sent:
            return None  # The loss of an idle actor shows at its next task.
        answer: Shipment | None = self._get(self._sent[0][1], timeout)
        if answer is None:
            return None
        self._sent.popleft()
        # Copied, since Ray's memory is read-only, and a kept batch would fill its store.
        outcome: Outcome = pickle.loads(answer[0], buffers=[part.copy() for part in answer[1]])
        for delivery in outcome.deliveries:
            for name, lookup in self._team.lookups.items() if delivery.values else ():
                delivery.values[name] = _look_up(delivery.values[name], lookup)
        return lambda: outcome

    def activity(self) -> Activity | None:
        activity: Activity | None
        if self._lost:
            careful = self._sent and self._sent[0][0].careful
            activity = self._ask(self._notebook.read.remote()) if careful else None
            return activity
        activity = self._ask(self._actor.ask.remote("activity"))
        if activity is not None:
            activity = activity._replace(since=activity.since + time.monotonic())
        return activity

    def stack(self) -> str:
        if self._node is None:
            return "Ray has not placed it yet; `ray status` shows what it is waiting for."
        return f"On the node {self._node}:\n{self._ask(self._actor.ask.remote('stack')) or ''}"

    def stop(self) -> None:
        if self._ray.is_initialized():  # At exit, Ray may have gone first.
            self._ray.kill(self._actor)

    def close(self) -> None:
        self.stop()
        self._sent.clear()

    def _get(self, reference: Any, timeout: float | None) -> Any:
        errors = self._ray.exceptions
        try:
            return self._ray.get(reference, timeout=timeout)
        except errors.GetTimeoutError:
            return None
        except errors.RayError as error:
            # A task's own exception counts too, because a dying node raises in its tasks first.
            self._lost = True
            where = f" on the node {self._node}" if self._node else ""
            raise WorkerLost(f"was lost{where}\n{error}") from None

    def _ask(self, reference: Any) -> Any:
        with contextlib.suppress(self._ray.exceptions.RayError):
            return self._ray.get(reference, timeout=_ANSWER_SECONDS)
        return None


def _look_up(images: Array, lookup: tail.Lookup) -> Array:
    shape = images.transpose(permutation(lookup.source, lookup.target)).shape
    result = np.empty(shape, lookup.table.dtype)
    batched = "N" in lookup.source
    pair = [
        array.transpose(permutation(layout, "NHWC" if batched else "HWC"))
        for array, layout in ((images, lookup.source), (result, lookup.target))
    ]
    for source, target in zip(*pair, strict=True) if batched else [pair]:
        copy(source, target, lookup.table)
    return result
