import pytest

import dataflow as df
from dataflow import ops
from dataflow.host import machine
from dataflow.optim import AutoWorkerPass
from dataflow.plan.node import walk


@pytest.fixture
def host(monkeypatch, tmp_path):
    """64 cores and ample memory, with control groups that a test writes."""
    monkeypatch.setattr(machine, "affinity", lambda: 64)
    monkeypatch.setattr("psutil.virtual_memory", lambda: type("M", (), {"available": 1 << 40}))
    monkeypatch.setattr(machine, "CGROUP_ROOT", tmp_path)
    monkeypatch.setattr(machine, "CGROUP_MEMBERSHIP", tmp_path / "self")
    monkeypatch.delenv("LOCAL_WORLD_SIZE", raising=False)

    def write(files):
        for name, text in files.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(text)

    return write


def chosen():
    notes = []
    tree = AutoWorkerPass().apply(df.ImageFolder("dir").batch(2).node, notes)
    return tree.workers, notes[0]


def test_every_node_gets_a_count_without_a_file_or_a_spec():
    sources = [df.ImageFolder("dir"), df.RandomData(44, {"label": ("uint32", ())})]
    tree = df.Zip(sources).batch(1).map(ops.NoOp()).node
    after, modified = AutoWorkerPass().run(tree)
    assert modified
    assert [node.name for node in walk(after)] == [
        "Map",
        "Batch",
        "Zip",
        "ImageFolder",
        "RandomData",
    ]
    assert all(node.workers >= 1 for node in walk(after))
    assert all(node.workers == 0 for node in walk(tree))
    assert AutoWorkerPass().run(after) == (after, False)


def test_counts_that_were_set_are_kept_and_the_lowest_sizes_the_pool(folder):
    dataset = df.ImageFolder(folder, workers=3).map(ops.NoOp(), workers=5).batch(1)
    after, _ = AutoWorkerPass().run(dataset.node)
    assert [node.workers for node in walk(after)] == [3, 5, 3]
    assert [dataset.loader(num_workers=n).stats()["workers"] for n in ("auto", 2, 8)] == [3, 2, 3]


@pytest.mark.parametrize(
    "files",
    [
        {"self": "0::/a/b", "a/b/cpu.max": "max 100000", "a/cpu.max": "400000 100000"},
        {"self": "0::/", "cpu.max": "200000 50000"},
        {
            "self": "4:memory:/x\n3:cpu,cpuacct:/docker/1",
            "cpu/cpu.cfs_quota_us": "400000",
            "cpu/cpu.cfs_period_us": "100000",
        },
    ],
)
def test_a_quota_is_shared_among_the_hosts_ranks(host, monkeypatch, files):
    host(files)
    count, why = chosen()
    assert count == 4
    assert "CPU quota 4" in why
    for ranks, share in ("2", 2), ("8", 1):
        monkeypatch.setenv("LOCAL_WORLD_SIZE", ranks)
        assert chosen()[0] == share


def test_affinity_limits_it(host, monkeypatch):
    assert chosen()[0] > 4
    monkeypatch.setattr(machine, "affinity", lambda: 4)
    assert chosen()[0] == 4


def test_memory_limits_it(host):
    host(
        {
            "self": "0::/",
            "memory.max": str(1 << 30),
            "memory.stat": "anon 400000000\nfile 9999999999",
        }
    )
    count, why = chosen()
    assert count == 3
    assert "limited by memory" in why


def test_two_loaders_fit_within_256_open_files(host, monkeypatch):
    monkeypatch.setattr("resource.getrlimit", lambda _: (256, 256))
    count, why = chosen()
    assert count == 16
    assert "limited by ulimit -n" in why


SLURM = {"SLURM_STEP_TASKS_PER_NODE": "8(x2)", "SLURM_CPUS_ON_NODE": "48"}
MPI = {"OMPI_COMM_WORLD_LOCAL_SIZE": "8"}
TORCHRUN = {"LOCAL_WORLD_SIZE": "4", "TORCHELASTIC_RUN_ID": "none"}


@pytest.mark.parametrize(
    ("variables", "affinity", "files", "expected"),
    [
        (SLURM, 6, {}, 6),
        (SLURM, 48, {}, 6),  # Not bound, on a part of the node.
        ({**SLURM, "LOCAL_WORLD_SIZE": "8"}, 6, {}, 6),
        ({**SLURM, "SLURM_STEP_TASKS_PER_NODE": "8(x2),6", "SLURM_NODEID": "2"}, 48, {}, 8),
        ({"SLURM_STEP_TASKS_PER_NODE": "8", "SLURM_CPUS_PER_TASK": "3"}, 24, {}, 3),
        ({**SLURM, **TORCHRUN, "SLURM_STEP_TASKS_PER_NODE": "1"}, 24, {}, 6),
        ({**SLURM, **TORCHRUN, "SLURM_STEP_TASKS_PER_NODE": "4"}, 12, {}, 3),
        (TORCHRUN, 16, {}, 4),
        (MPI, 8, {}, 8),
        (MPI, 32, {}, 8),  # Bound to one of two sockets.
        (MPI, 16, {"self": "0::/", "cpuset.cpus.effective": "0-14,32"}, 2),
        (MPI, 8, {"self": "0::/", "cpu.max": "1600000 100000"}, 2),
    ],
)
def test_cores_are_divided_among_the_ranks_that_share_them(
    host, monkeypatch, variables, affinity, files, expected
):
    host(files)
    monkeypatch.setattr(machine, "affinity", lambda: affinity)
    monkeypatch.setattr("os.cpu_count", lambda: 64)
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    assert chosen()[0] == expected


@pytest.mark.parametrize(("most", "high"), [("max", "900"), ("5000", "900"), ("900", "max")])
def test_the_lower_of_a_groups_two_memory_limits_counts(host, most, high):
    host({"self": "0::/", "memory.max": most, "memory.high": high, "memory.stat": "anon 100"})
    assert machine.free_memory() == 800
