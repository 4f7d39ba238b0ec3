import json
import shutil
from typing import NamedTuple

import pytest

from dataflow.cli import main


class Result(NamedTuple):
    status: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)


@pytest.fixture
def command(capsys):
    """Runs `dataflow` in this process. An exception that it lets out fails the test."""

    def command(*arguments):
        capsys.readouterr()
        with pytest.raises(SystemExit) as stop:
            main([str(argument) for argument in arguments])
        return Result(stop.value.code, *capsys.readouterr())

    return command


@pytest.fixture
def own_folder(folder, tmp_path):
    """A copy of `folder` that the test may spoil."""
    return shutil.copytree(folder, tmp_path / "train")


@pytest.fixture
def config(tmp_path, folder):
    """Writes a config over `folder`, from the lines that follow its source."""

    def config(text):
        path = tmp_path / "config.yaml"
        path.write_text(f"source: {{ImageFolder: {folder}}}\n{text}")
        return path

    return config
