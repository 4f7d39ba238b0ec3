"""Which objects are Albumentations' own, of a release whose behaviour is known.

The library is not imported here: its objects are known by the modules of their classes.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from dataflow.ops.foreign.recognition import has_version

# The releases that the tests have run against. Any other runs as it is.
KNOWN_VERSIONS = ("2.0.8",)
CONTAINERS = ("Compose", "Sequential", "OneOf")

# An object that has one of these as an attribute of its own was patched by the user.
_METHODS = ("apply", "apply_with_params")


def derives_from(thing: Any, name: str) -> bool:
    """Whether `thing` is of Albumentations' class `name`, or of a subclass."""
    return any(base.__name__ == name and _is_theirs(base) for base in type(thing).__mro__)


def _is_theirs(kind: type) -> bool:
    return kind.__module__.startswith("albumentations.")


def own_name(step: Any) -> str | None:
    """The name of a plain transform's class. None for a subclass, or for one that keeps a log."""
    kind = type(step)
    if not _is_theirs(kind) or not (state := vars(step)).keys().isdisjoint(_METHODS):
        return None
    logs = state.get("replay_mode") or state.get("deterministic")
    return None if logs or state.get("save_applied_params") else kind.__name__


def is_known(pipeline: Any) -> bool:
    """Whether `pipeline` is a plain object of a known release."""
    return own_name(pipeline) is not None and has_version(pipeline, KNOWN_VERSIONS)


def opened(pipeline: Any) -> list[Any]:
    """The steps that are run one by one. A container that is not known is one step."""
    if own_name(pipeline) in CONTAINERS:
        return [step for member in pipeline.transforms for step in opened(member)]
    return [pipeline]


def walk(step: Any) -> Iterator[Any]:
    """`step` and all that it holds, containers included."""
    yield step
    if derives_from(step, "BaseCompose"):
        for member in step.transforms:
            yield from walk(member)


def leaves(pipeline: Any) -> list[Any]:
    """The transforms, with the containers opened."""
    return [step for step in walk(pipeline) if not derives_from(step, "BaseCompose")]


def holds_user_code(pipeline: Any) -> bool:
    """Whether a step may draw from the global generators, which the library's own never do."""
    return any(own_name(step) in (None, "Lambda") for step in walk(pipeline))
