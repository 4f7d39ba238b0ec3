"""Finds the samples that releases have left in samples/."""

import json
from pathlib import Path

import pytest

FOLDER = Path(__file__).with_name("samples")
ROOT_MARK = "/DATA"  # Stands for the data's folder in stored configs.


def files(pattern):
    """That file or those files of every release."""
    return sorted(FOLDER.glob(f"*/{pattern}"))


def name_of(file):
    return f"{file.relative_to(FOLDER).parts[0]}-{file.stem}"


def read(file):
    return json.loads(file.read_text("utf-8"))


def entries(name):
    """Each release's folder with each key and value of its JSON file `name`, as test cases."""
    return [
        pytest.param(file.parent, key, value, id=f"{file.parent.name}-{key}")
        for file in files(name)
        for key, value in read(file).items()
    ]
