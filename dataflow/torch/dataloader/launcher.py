"""Runs an unedited script with our `DataLoader` under the names of torch's."""

from __future__ import annotations

import argparse
import os
import runpy
import sys
from multiprocessing import spawn
from typing import Any

_preparation_data = spawn.get_preparation_data


def main() -> None:
    parser = argparse.ArgumentParser(
        prog="python -m dataflow.torch",
        usage="%(prog)s [-m] SCRIPT [ARGS ...]",
        description="Run a script with dataflow.torch.DataLoader in the place of torch's.",
    )
    parser.add_argument("-m", action="store_true", help="SCRIPT is a module, as in python -m")
    parser.add_argument("script", metavar="SCRIPT", help="the file to run, before its arguments")
    # The script's own arguments are not parsed, so that they reach it as they were typed.
    end = 1 + next((at for at, word in enumerate(sys.argv) if at and word[:1] != "-"), 1)
    given = parser.parse_args(sys.argv[1:end])
    if not (given.m or os.path.exists(given.script)):
        parser.error(f"there is no file {given.script!r}; for a module, write -m before it")
    replace_torchs_loader()
    sys.argv[:end] = [given.script]
    if given.m:
        runpy.run_module(given.script, run_name="__main__", alter_sys=True)
        return
    if not getattr(sys.flags, "safe_path", False):
        sys.path[0] = os.path.dirname(os.path.realpath(given.script))
    runpy.run_path(os.path.abspath(given.script), run_name="__main__")


def replace_torchs_loader() -> None:
    """Holds in this process, and in those that `multiprocessing` starts from it."""
    import torch.utils.data

    from dataflow.torch.dataloader.loader import DataLoader

    for module in (torch.utils.data, torch.utils.data.dataloader):
        vars(module)["DataLoader"] = DataLoader
    spawn.get_preparation_data = _prepare_child


def _prepare_child(name: str) -> dict[str, Any]:
    """A spawned rank unpickles this before it imports the script again."""
    return {**_preparation_data(name), "dataflow": _ReplaceOnArrival()}


class _ReplaceOnArrival:
    def __reduce__(self) -> tuple[Any, ...]:
        return replace_torchs_loader, ()
