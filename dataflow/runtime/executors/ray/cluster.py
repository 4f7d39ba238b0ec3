"""Joins a Ray cluster, and defines the actors that dataflow starts on it."""

from __future__ import annotations

import functools
import os
import re
import socket
import time
from typing import Any

from dataflow.errors import DataflowError

_HEAD_SECONDS = 15  # For a head node that is still starting.


def connect() -> Any:
    """Ray, connected to the program's cluster, to that of RAY_ADDRESS, or to a new local one."""
    try:
        import ray
    except ImportError:
        raise DataflowError(
            "executor='ray' needs Ray", "install dataflow with its `ray` extra"
        ) from None
    if ray.is_initialized():
        return ray
    if address := os.environ.get("RAY_ADDRESS"):
        try:
            _await_head(address)
            ray.init(address)
        except OSError as error:
            raise DataflowError(
                f"the Ray cluster at {address} cannot be reached: {error}", "check RAY_ADDRESS"
            ) from None
    else:
        os.environ.setdefault("RAY_USAGE_STATS_ENABLED", "0")
        ray.init("local", include_dashboard=False)
    return ray


def _await_head(address: str) -> None:
    """Ray itself would go on trying a wrong address for many minutes."""
    if not (found := re.fullmatch(r"([\w.-]+):(\d{1,5})", address)):
        return
    deadline = time.monotonic() + _HEAD_SECONDS
    while True:
        try:
            socket.create_connection((found[1], int(found[2])), timeout=5).close()
            return
        except OSError:
            if time.monotonic() >= deadline:
                raise
        time.sleep(0.5)


def free_cpus() -> int:
    return int(connect().available_resources().get("CPU", 0))


def node_cpus(ray: Any) -> dict[str, float]:
    """The CPUs, free or not, of each living node that has any, by the node's id."""
    alive = (node for node in ray.nodes() if node["Alive"])
    return {node["NodeID"]: cpus for node in alive if (cpus := node["Resources"].get("CPU"))}


@functools.cache
def actor_classes(ray: Any) -> tuple[Any, Any]:
    """The worker's class and its heartbeat's. Ray sends classes that are defined in a function as
    code, so they run on a node that lacks dataflow or has another version, and can say so."""

    class DataflowWorker:
        server: Any

        def introduce(self) -> tuple[str, str | None]:
            """The node's name, and its version of dataflow."""
            import ray

            node = ray.get_runtime_context().get_node_id()
            address = ray.util.get_node_ip_address()  # type: ignore[no-untyped-call]
            name = f"{socket.gethostname()} ({address}, {node[:8]})"
            try:
                from dataflow.version import __version__
            except ImportError:
                return name, None
            return name, __version__

        def load(self, program: Any, node: str, loader_id: str, seek_bytes: int) -> Any:
            """What is wrong with each source's first row, or else why nothing can run."""
            try:
                from dataflow.runtime.executors.ray.worker import Server

                self.server = Server(program, node)
            except Exception as error:
                return f"{type(error).__name__}: {error}"
            if seek_bytes:
                self.server.share_seek_index(loader_id, seek_bytes)
            return self.server.first_rows()

        def run(self, task: Any, heartbeat: Any) -> Any:
            import ray

            # Waiting, unlike getting, lets the task go on if the heartbeat has been lost.
            return self.server.run(
                task, lambda at: ray.wait([heartbeat.write.remote(at)], timeout=1)
            )

        @ray.method(concurrency_group="watch")  # type: ignore[untyped-decorator]
        def ask(self, method: str, *arguments: Any) -> Any:
            return getattr(self.server, method)(*arguments)

    class DataflowHeartbeat:
        """Remembers what a worker did last, somewhere that outlives it."""

        entry: Any = None

        def write(self, entry: Any) -> None:
            self.entry = entry

        def read(self) -> Any:
            return self.entry

    worker = ray.remote(concurrency_groups={"watch": 1})(DataflowWorker)
    return worker, ray.remote(num_cpus=0)(DataflowHeartbeat)
