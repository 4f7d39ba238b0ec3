"""The Ray executor: each worker is an actor, which Ray places and carries the batches from."""

from __future__ import annotations

import atexit
import contextlib
import pickle
import time
import uuid
import weakref
from collections import Counter, deque
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from dataflow.core.arrays import writable_copy
from dataflow.errors import DataflowError
from dataflow.runtime import split_tail
from dataflow.runtime.executors.base import (
    ONE_THREAD,
    WORKER_ENVIRONMENT,
    Starter,
    WorkerLost,
)
from dataflow.runtime.executors.heartbeat import Activity
from dataflow.runtime.executors.pool import Pool
from dataflow.runtime.executors.ray.cluster import actor_classes, connect, free_cpus, node_cpus
from dataflow.runtime.executors.ray.worker import Shipment, first_rows, shipment
from dataflow.runtime.executors.splitting.sizing import Splitting, tasks_ahead
from dataflow.runtime.options import Options
from dataflow.runtime.prepare import Prepared, prepare
from dataflow.runtime.task import Program, Task, TaskResult
from dataflow.runtime.transport.pickling import pack_program
from dataflow.runtime.transport.slots import Slots, SlotWriter
from dataflow.version import __version__

_ANSWER_SECONDS = 2  # For a question to a worker, whose op may be holding the GIL.
_CLAIM_SECONDS = 5  # After which another loader may have taken the CPU that seemed free.
_pools: weakref.WeakSet[Pool] = weakref.WeakSet()


def starter(prepared: Prepared, options: Options) -> Starter:
    program, lookups = prepared.program, {}
    seek_bytes = program.seek_index.handle.size if program.seek_index else 0
    if options.optimize and prepared.regrouper is None:
        split = split_tail.split(prepared.written)
        if lookups := dict(split.lookups):
            program = replace(program, reader=prepare(split.head, options).program.reader)
    program = replace(program, seek_index=None)  # Each node keeps an index of its own.
    packed = shipment(pack_program(program, prepared.written))

    def start() -> Pool:
        ray = connect()
        slots = Slots(tasks_ahead(prepared.workers), prepared.task_bytes, options.world_size or 1)
        shared = _Shared(ray, program, ray.put(packed), lookups, slots, seek_bytes, free_cpus())
        # The last to register runs first, and our threads must leave Ray before it shuts down.
        atexit.unregister(_close_pools)
        atexit.register(_close_pools)
        _pools.add(
            pool := Pool(lambda: _RayWorker(shared), Splitting(prepared.workers), options.timeout)
        )
        return pool

    return start


def _close_pools() -> None:
    for pool in list(_pools):
        pool.close()


@dataclass
class _Shared:
    """What the workers of one loader have in common."""

    module: Any
    program: Program
    program_ref: Any
    lookups: dict[str, split_tail.Lookup]  # What is left for the receiver to do, by column.
    slots: Slots  # For the results of those.
    seek_bytes: int
    unclaimed_cpus: int
    name: str = field(default_factory=lambda: uuid.uuid4().hex)
    guests: Counter[str] = field(default_factory=Counter)  # Workers without a claim, by node.

    @property
    def ray(self) -> Any:
        """Most of Ray's functions would otherwise start a new cluster unasked."""
        if not self.module.is_initialized():
            raise DataflowError(
                "Ray was shut down while the loader was using it",
                "close the loader first; its next loop connects again",
            )
        return self.module

    def claim_cpu(self) -> bool:
        """Whether a new worker may reserve a CPU. Beyond the free ones, it would wait for ever."""
        self.unclaimed_cpus -= 1
        return self.unclaimed_cpus >= 0

    def node_for_guest(self) -> str | None:
        """Where a worker that claims no CPU may run, if anywhere. Left to itself, Ray would also
        use a node that was given no CPUs in order to keep work off it, as head nodes are."""
        cpus = node_cpus(self.ray)
        node = min(cpus, key=lambda node: (self.guests[node] + 1) / cpus[node], default=None)
        if node is not None:
            self.guests[node] += 1
        return node


class _RayWorker:
    def __init__(self, shared: _Shared) -> None:
        self._shared = shared
        self._candidates: dict[Any, Any] = {}  # Actors that Ray is placing, by their first call.
        # Where no node has CPUs yet, a claim is what makes an autoscaler add one.
        node = None if shared.claim_cpu() else shared.node_for_guest()
        self._actor = self._new_actor(node)
        self._claim_ends = float("inf") if node else time.monotonic() + _CLAIM_SECONDS
        self._node: str | None = None
        self._loading: Any = None
        self._heartbeat_actor: Any = None
        self._sent: deque[tuple[Task, Any]] = deque()
        self._lost = False

    def _new_actor(self, node: str | None) -> Any:
        """An actor that claims a CPU anywhere, or one that runs on `node` without a claim."""
        ray = self._shared.ray
        on_node = ray.util.scheduling_strategies.NodeAffinitySchedulingStrategy
        options = actor_classes(ray)[0].options(
            num_cpus=0 if node else 1,
            scheduling_strategy=on_node(node, soft=False) if node else "SPREAD",
            runtime_env={"env_vars": {**WORKER_ENVIRONMENT, **ONE_THREAD}},
        )
        actor = options.remote()
        self._candidates[actor.introduce.remote()] = actor
        return actor

    def ready(self, timeout: float) -> bool:
        if self._loading is None:
            if not self._placed(timeout):
                return False
            shared = self._shared
            self._loading = self._actor.load.remote(
                shared.program_ref, self._node, shared.name, shared.seek_bytes
            )
        if (faults := self._get(self._loading, timeout)) is None:
            return False
        if isinstance(faults, str):
            raise DataflowError(
                f"the node {self._node} cannot load the pipeline: {faults}",
                "install what your functions import on every node, or send it with "
                "ray.init(runtime_env=...)",
            )
        if any(faults):
            for there, here in zip(faults, first_rows(self._shared.program.reader), strict=True):
                if there and not here:
                    raise DataflowError(
                        f"the node {self._node} cannot read the dataset: {there}",
                        "mount the files at the same path on every node, or give a URL",
                    )
        return True

    def _placed(self, timeout: float) -> bool:
        """Whether Ray has started an actor. If the CPU that it claims does not come free, a
        second that claims none is asked for too, and the first of them to start is kept.
        """
        ray = self._shared.ray
        done, others = ray.wait(list(self._candidates), timeout=timeout)
        if not done:
            if time.monotonic() > self._claim_ends and (node := self._shared.node_for_guest()):
                self._claim_ends = float("inf")
                self._new_actor(node)
            return False
        self._actor = self._candidates[done[0]]
        for other in others:
            ray.kill(self._candidates.pop(other))
        self._node, version = self._get(done[0], None)
        if version != __version__:
            raise DataflowError(
                f"the node {self._node} has {f'dataflow {version}' if version else 'no dataflow'}, "
                f"and this program has {__version__}",
                "install the same version on every node",
            )
        return True

    def send(self, task: Task) -> None:
        ray = self._shared.ray
        if task.one_at_a_time and self._heartbeat_actor is None:
            strategies = ray.util.scheduling_strategies
            here = ray.get_runtime_context().get_node_id()
            nearby = strategies.NodeAffinitySchedulingStrategy(here, soft=True)
            self._heartbeat_actor = (
                actor_classes(ray)[1].options(scheduling_strategy=nearby).remote()
            )
        if self._shared.program.remote:
            self._actor.ask.remote("prefetch", task)
        self._sent.append((task, self._actor.run.remote(task, self._heartbeat_actor)))

    def receive(self, timeout: float) -> TaskResult | None:
        if not self._sent:
            return None  # The loss of an idle actor shows at its next task.
        answer: Shipment | None = self._get(self._sent[0][1], timeout)
        if answer is None:
            return None
        self._sent.popleft()
        result: TaskResult = pickle.loads(answer[0], buffers=answer[1])
        # A slot's pages are mapped already. Faulting in new ones costs more than the look-up.
        lease = self._shared.slots.lease() if self._shared.lookups else None
        writer = SlotWriter(np.empty(0, np.uint8) if lease is None else lease.memory)
        for row in result.rows:
            for name, lookup in self._shared.lookups.items() if row.values else ():
                row.values[name] = lookup.apply(row.values[name], writer.allocate)
            # What is left in Ray's memory is read-only, and a kept batch would fill its store.
            row.values = writable_copy(row.values)
        self._shared.slots.note_result(writer.needed)
        result.lease = lease
        return result

    def activity(self) -> Activity | None:
        activity: Activity | None
        if self._lost:
            traced = self._sent and self._sent[0][0].one_at_a_time
            activity = self._ask(self._heartbeat_actor.read.remote()) if traced else None
            return activity
        activity = self._ask(self._actor.ask.remote("activity"))
        if activity is not None:
            activity = activity._replace(since=activity.since + time.monotonic())
        return activity

    def stack(self) -> str:
        if self._node is None and not node_cpus(self._shared.ray):
            return "No node of the Ray cluster has CPUs; add one that has."
        if self._node is None:
            return "Ray has not placed it yet; `ray status` shows what it is waiting for."
        if not self._sent:
            return f"On the node {self._node}, it is loading the pipeline and reading a first row."
        return f"On the node {self._node}:\n{self._ask(self._actor.ask.remote('stack')) or ''}"

    def stop(self) -> None:
        if self._shared.module.is_initialized():  # Or else the actors have gone with it.
            for actor in list(self._candidates.values()):
                self._shared.module.kill(actor)

    def close(self) -> None:
        self.stop()
        self._sent.clear()
        # Ray may never collect an actor whose handle was lent to a worker that died.
        if self._heartbeat_actor is not None and self._shared.module.is_initialized():
            self._shared.module.kill(self._heartbeat_actor)

    def _get(self, reference: Any, timeout: float | None) -> Any:
        errors = self._shared.module.exceptions
        try:
            return self._shared.ray.get(reference, timeout=timeout)
        except errors.GetTimeoutError:
            return None
        except errors.RayError as error:
            # A task's own exception counts too, because a dying node raises in its tasks first.
            self._lost = True
            where = f" on the node {self._node}" if self._node else ""
            raise WorkerLost(f"was lost{where}\n{error}") from None

    def _ask(self, reference: Any) -> Any:
        with contextlib.suppress(self._shared.module.exceptions.RayError):
            return self._shared.ray.get(reference, timeout=_ANSWER_SECONDS)
        return None
