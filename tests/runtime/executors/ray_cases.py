"""The Ray executor on a real cluster. test_ray.py runs this file in a network namespace."""

import fcntl
import os
import socket
import struct
import sys
import time
import types

import pytest

import dataflow as df
from dataflow.runtime.executors.ray.cluster import connect
from tests.support.pipelines import (
    assert_same,
    epochs,
    eventually,
    flat,
    numbers,
    run_script,
    training_ops,
)

pytestmark = pytest.mark.filterwarnings("ignore::dataflow.DataflowWarning")
SIOCSIFFLAGS, IFF_UP = 0x8914, 1


@pytest.fixture(scope="module")
def loopback_only():
    assert [name for _, name in socket.if_nameindex() if name.startswith(("eth", "en", "wl"))] == []
    with socket.socket() as handle:
        fcntl.ioctl(handle, SIOCSIFFLAGS, struct.pack("16sH22x", b"lo", IFF_UP))
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("RAY_USAGE_STATS_ENABLED", "0")
        patch.setenv("RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER", "0")  # Makes it use 127.0.0.1.
        patch.setenv("PYTHONPATH", os.getcwd())
        yield


@pytest.fixture(scope="module")
def cluster(loopback_only):
    import ray
    from ray.cluster_utils import Cluster

    node = {"num_cpus": 1, "object_store_memory": 100 << 20}
    cluster = Cluster(True, head_node_args={**node, "include_dashboard": False})
    try:
        cluster.second = cluster.add_node(**node)
        os.environ["RAY_ADDRESS"] = cluster.address
        yield cluster
    finally:
        os.environ.pop("RAY_ADDRESS", None)
        ray.shutdown()
        cluster.shutdown()


def nodes_of_actors():
    alive = (a for a in connect()._private.state.actors().values() if a["State"] == "ALIVE")
    return sorted(actor["Address"]["NodeID"] for actor in alive)


def job(folder):
    return df.ImageFolder(folder).shuffle().map(training_ops()).batch(2)


def test_a_wrong_address_is_refused(loopback_only, monkeypatch):
    monkeypatch.setattr("dataflow.runtime.executors.ray.cluster._HEAD_SECONDS", 0)
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        monkeypatch.setenv("RAY_ADDRESS", f"127.0.0.1:{deaf.getsockname()[1]}")
        with pytest.raises(df.DataflowError, match=r"at 127\.0\.0\.1:\d+ cannot be reached"):
            numbers(2).loader(executor="ray")


def test_without_a_cluster_it_starts_its_own(loopback_only, tmp_path):
    result = run_script(
        tmp_path,
        """
        import dataflow as df
        rows = df.FromSequence([{"x": 1}, {"x": 2}]).map_samples(lambda row: {"x": -row["x"]})
        loader = rows.batch(2).loader(executor="ray", num_workers=1)  # Left busy at exit.
        print([batch["x"].tolist() for batch in loader])
        """,
    )
    assert result.stdout.splitlines()[-1] == "[[-1, -2]]"
    assert "Traceback" not in result.stderr


def test_it_joins_ray_address_and_gives_the_bytes_of_processes_with_states_both_ways(
    cluster, folder
):
    expected = epochs(job(folder), 2, num_workers=2)
    with job(folder).loader(executor="ray") as remote, job(folder).loader(num_workers=1) as local:
        assert "the cluster has 2 free CPUs" in remote.explain()
        batches = [*remote, next(iter(remote))]
        local.load_state_dict(remote.state_dict())
        batches.append(next(iter(local)))
        remote.load_state_dict(local.state_dict())
        assert_same([*batches, *remote], expected)
        assert batches[0]["image"].flags.writeable
        assert "Normalize" not in str(remote.stats()["op_seconds"])  # So uint8 was sent.


def test_faults_name_the_sample_and_the_node(cluster, monkeypatch):
    monkeypatch.setattr(
        "dataflow.runtime.executors.job._LOSSES_TO_BLAME", 2
    )  # Actors are slow to start.

    def misbehave(row):
        if row["x"] == 1:
            raise KeyError("no good")
        if row["x"] == 3:
            os._exit(1)
        time.sleep(60 * (row["x"] == 4))
        return row

    dataset = numbers(6).map_samples(misbehave).batch(6)
    with dataset.loader(executor="ray", num_workers=1, on_error="skip", timeout=4) as loader:
        assert flat(loader) == [0, 2, 5]
    assert [(e.index, e.op) for e in loader.errors] == [(n, "misbehave") for n in (1, 3, 4)]
    assert all(socket.gethostname() in str(error) for error in loader.errors)
    assert eventually(lambda: not nodes_of_actors())


def test_another_version_names_the_node(cluster, monkeypatch):
    monkeypatch.setattr("dataflow.runtime.executors.ray.driver.__version__", "0.0.1")
    with pytest.raises(df.DataflowError, match=rf"node {socket.gethostname()}.* has 0\.0\.1"):
        epochs(numbers(2), executor="ray", num_workers=1)


def test_a_module_that_only_the_driver_has_names_the_node(cluster, monkeypatch):
    module = types.ModuleType("only_here")
    exec("def same(row): return row", vars(module))
    monkeypatch.setitem(sys.modules, "only_here", module)
    with pytest.raises(df.DataflowError, match=rf"node {socket.gethostname()}.* load.*only_here"):
        epochs(numbers(2).map_samples(module.same), executor="ray", num_workers=1)


def test_a_path_that_only_the_driver_can_read_names_the_node(cluster, folder):
    # Each process has its own /proc/self, so this leads to the folder here and nowhere there.
    descriptor = os.dup2(os.open(folder, os.O_RDONLY), 900)
    with pytest.raises(df.DataflowError, match=rf"node {socket.gethostname()}.* cannot read.*000"):
        epochs(job(f"/proc/self/fd/{descriptor}"), executor="ray", num_workers=1)


def test_a_cpu_that_was_taken_meanwhile_is_not_waited_for(cluster, monkeypatch):
    import ray

    monkeypatch.setattr("dataflow.runtime.executors.ray.driver._CLAIM_SECONDS", 0)
    monkeypatch.setattr("dataflow.runtime.executors.ray.driver.free_cpus", lambda: 2)
    taken = connect().util.placement_group([{"CPU": 1}] * 2)
    try:
        assert taken.wait(60)
        assert flat(epochs(numbers(4).batch(2), executor="ray", num_workers=1)) == [0, 1, 2, 3]
    finally:
        ray.util.remove_placement_group(taken)


def test_workers_without_a_claim_keep_off_a_node_that_has_no_cpus(cluster, monkeypatch):
    def where(row):
        import ray

        return {"x": [ray.get_runtime_context().get_node_id()]}

    monkeypatch.setattr("dataflow.runtime.executors.ray.driver.free_cpus", lambda: 0)
    connect()
    spared = cluster.add_node(num_cpus=0, object_store_memory=100 << 20)
    try:
        with numbers(6).map_samples(where).loader(executor="ray", num_workers=4) as loader:
            assert next(iter(loader))["x"] != [spared.node_id]
            expected = sorted([cluster.head_node.node_id, cluster.second.node_id] * 2)
            assert eventually(lambda: nodes_of_actors() == expected, 60)
    finally:
        cluster.remove_node(spared)


def test_a_node_that_is_killed_mid_epoch_changes_nothing(cluster, folder):
    import ray

    assert not ray.is_initialized() or eventually(lambda: ray.available_resources().get("CPU") == 2)
    dataset = df.ImageFolder(folder).repeat_samples(10).shuffle().map(training_ops()).batch(2)
    with dataset.loader(executor="ray") as loader:
        loop = iter(loader)
        batches = [next(loop)]
        assert eventually(lambda: not ray.available_resources().get("CPU"))
        # A CPU is claimed before its worker starts, and only one that has started can be lost.
        assert eventually(lambda: cluster.second.node_id in nodes_of_actors())
        cluster.remove_node(cluster.second, allow_graceful=False)
        batches += loop
        assert eventually(lambda: list(loader) and loader.stats()["worker_restarts"], 60)
    assert_same(batches, epochs(dataset, num_workers=2))


def test_a_loader_that_outlives_the_connection_does_not_open_another(cluster):
    with numbers(20).batch(1).loader(executor="ray", num_workers=1) as loader:
        loop = iter(loader)
        next(loop)
        time.sleep(1)  # For the tasks in flight.
        (ray := connect()).shutdown()
        with pytest.raises(df.DataflowError, match="Ray was shut down"):
            list(loop)
    assert not ray.is_initialized()


def test_a_slow_function_is_named(cluster):
    def spin(image):
        end = time.thread_time() + 0.02
        while time.thread_time() < end:
            pass
        return image

    images = df.RandomData(56, {"image": ("uint8", (4, 4, 3))})
    with pytest.warns(df.DataflowWarning, match="% in spin"):
        epochs(images.map(spin).batch(4), executor="ray", num_workers=1)
