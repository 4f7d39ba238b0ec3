"""Checks the folders that `.cache()` and the seek index write to."""

from __future__ import annotations

import os
from pathlib import Path

from dataflow.errors import ArgumentError, ArgumentTypeError, PlanError, printable
from dataflow.plan.node import Node, walk
from dataflow.plan.source import Source


def checked_folder(name: str, path: object) -> str:
    """The absolute path of the argument `name`."""
    text = os.fspath(path) if isinstance(path, os.PathLike) else path
    if not isinstance(text, str):
        raise ArgumentTypeError(f"{name} must be a folder, not {path!r}", "give its path as text")
    if not text or "://" in text or "\0" in text:
        raise ArgumentError(f"{name} must name a local folder", "leave it out to use memory")
    return os.path.abspath(os.path.expanduser(text))


def refuse_among_data(name: str, folder: str | os.PathLike[str], tree: Node) -> None:
    """A new folder in an ImageFolder's root would be a class in the next run, and move labels."""
    real = Path(os.path.realpath(folder))
    for node in walk(tree):
        if not isinstance(node, Source) or node.args.class_folder is None:
            continue
        root = os.path.realpath(node.args.class_folder)
        if real.is_relative_to(root) and not any(
            part.startswith(".") for part in real.relative_to(root).parts[:1]
        ):
            raise PlanError(
                f"{name} {printable(folder)} lies in the ImageFolder's root, where it would be "
                "read as data",
                "choose a folder outside it",
            )
