"""Inside frameworks, and under `python -m dataflow.torch`."""

import json
import os
import subprocess
import sys
from multiprocessing import spawn
from pathlib import Path

import lightning
import pytest
import torch

from dataflow.torch import DataLoader
from dataflow.torch.dataloader import launcher
from tests.torch import frameworks
from tests.torch.dataloader import script

ROOT = Path(__file__).parents[3]
EVERY_SAMPLE = list(range(14))
pytestmark = pytest.mark.filterwarnings("ignore:::lightning")


def python(*arguments):
    variables = {
        **os.environ,
        "PYTHONPATH": str(ROOT),
        "HF_HUB_OFFLINE": "1",
        "OMP_NUM_THREADS": "1",
    }
    command = [sys.executable, *arguments]
    return subprocess.run(command, cwd=ROOT, env=variables, capture_output=True, text=True)


def numbers(epochs):
    """Without the sign that marks the slow way."""
    return [[max(number, -1 - number) for number in epoch] for epoch in epochs]


@pytest.mark.parametrize("options", [{}, {"overfit_batches": 2}])
def test_lightning_trains_as_with_torchs(folder, tmp_path, options):
    def fit(kind):
        lightning.seed_everything(1, verbose=False)
        loader = kind(script.Checked(folder), 2, shuffle=True, num_workers=1)
        return frameworks.fit(loader, None, tmp_path / kind.__module__, **options)

    with pytest.MonkeyPatch.context() as patch:
        for name in ("PL_GLOBAL_SEED", "PL_SEED_WORKERS"):  # Lightning sets these.
            patch.setenv(name, "0")
        ours, theirs = fit(DataLoader), fit(torch.utils.data.DataLoader)
    assert list(ours.seen.values()) == numbers(theirs.seen.values())
    torch.testing.assert_close(ours.state_dict(), theirs.state_dict(), rtol=0, atol=1e-3)


def test_accelerate_gives_torchs_batches(folder):
    ours, theirs = (
        script.accelerate(kind(script.Checked(folder), 2, shuffle=True))
        for kind in (DataLoader, torch.utils.data.DataLoader)
    )
    assert numbers(ours) == numbers(theirs) and sorted(numbers(ours)[1]) == EVERY_SAMPLE


def test_an_unedited_script_on_two_ranks_is_fast_in_every_framework(folder, tmp_path):
    torchrun = ["-m", "tests.torch.torchrun", "--nproc-per-node=1"]
    done = python(
        *torchrun,
        "-m",
        "dataflow.torch",
        Path(__file__).with_name("two_ranks.py"),
        folder,
        tmp_path,
    )
    assert done.returncode == 0, done.stderr
    ranks = [json.loads((tmp_path / f"{rank}.json").read_text()) for rank in range(2)]
    for run in ("plain", "accelerate", "trainer", "lightning"):
        assert [sorted(ranks[0][run][n] + ranks[1][run][n]) for n in range(2)] == [EVERY_SAMPLE] * 2


SPAWNING = """
import multiprocessing, sys
from torch.utils.data import DataLoader
import neighbour

def report():
    print(DataLoader.__module__, sys.argv[1:], flush=True)

if __name__ == "__main__":
    report()
    child = multiprocessing.get_context("spawn").Process(target=report)
    child.start()
    child.join()
    sys.exit(7)
"""


@pytest.fixture
def launch(monkeypatch):
    """`python -m dataflow.torch` in this process, which has imported torch already."""
    for owner in (torch.utils.data, torch.utils.data.dataloader):
        monkeypatch.setattr(owner, "DataLoader", owner.DataLoader)
    monkeypatch.setattr(spawn, "get_preparation_data", spawn.get_preparation_data)
    monkeypatch.setattr(sys, "path", [str(ROOT), str(ROOT), *sys.path])

    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["launcher", *map(str, arguments)])
        launcher.main()

    return run


def test_a_script_keeps_its_arguments_imports_children_and_status(tmp_path, launch, capfd):
    (tmp_path / "train.py").write_text(SPAWNING)
    (tmp_path / "neighbour.py").touch()
    with pytest.raises(SystemExit, match="7"):
        launch(tmp_path / "train.py", "-m", "--", "--help")
    assert capfd.readouterr().out.splitlines() == ["dataflow.torch ['-m', '--', '--help']"] * 2


def test_a_module_is_run_with_m(tmp_path, launch, monkeypatch, capsys):
    (tmp_path / "train.py").write_text("import sys; print(__name__, sys.argv[1:])")
    monkeypatch.syspath_prepend(tmp_path)
    launch("-m", "train", "-x")
    assert capsys.readouterr().out == "__main__ ['-x']\n"
    with pytest.raises(SystemExit, match="2"):
        launch("train")
    assert "write -m before it" in capsys.readouterr().err
