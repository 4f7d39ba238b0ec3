"""What `Loader` must know of a Lightning run that calls it, in order to resume at the right batch.

Lightning gives a loader no handle on the run, so its objects are found on the stack.
"""

from __future__ import annotations

import inspect
from typing import Any

_PACKAGES = ("lightning.pytorch.", "pytorch_lightning.")


def _caller(method: str, attribute: str) -> Any:
    """The object of Lightning's with that attribute whose `method` is running, or None."""
    frame = inspect.currentframe()
    while frame is not None:
        module = str(frame.f_globals.get("__name__"))
        is_theirs = frame.f_code.co_name == method and module.startswith(_PACKAGES)
        if is_theirs and hasattr(found := frame.f_locals.get("self"), attribute):
            return found
        frame = frame.f_back
    return None


def is_fetching_ahead() -> bool:
    """Whether Lightning will stay one batch ahead of its training, as it does without a `len`."""
    return _caller("__iter__", "prefetch_batches") is not None


def fetch_again() -> None:
    """At the start of an epoch, have Lightning drop the batch that it has fetched ahead."""
    if (loop := _caller("on_advance_start", "_data_fetcher")) is not None:
        iter(loop._data_fetcher)


def resumes_mid_epoch() -> bool:
    """At the start of an epoch, whether Lightning is in fact going on with one."""
    loop = _caller("on_advance_start", "restarted_mid_epoch")
    return bool(
        loop and loop.restarted_mid_epoch and not loop.epoch_loop.batch_progress.is_last_batch
    )


def forgotten_state(loader: object) -> Any:
    """At the start of an epoch, the state in the checkpoint that Lightning has not loaded, if any.

    It loads states only as it sets its loaders up. `trainer.estimated_stepping_batches` makes it
    do that before it has read the checkpoint.
    """
    loop = _caller("on_advance_start", "_combined_loader_states_to_load")
    if loop is None or not loop.restarting:
        return None
    stateful = [
        each
        for each in loop._combined_loader.flattened
        if hasattr(each, "state_dict") and hasattr(each, "load_state_dict")
    ]
    pairs = zip(stateful, loop._combined_loader_states_to_load, strict=False)
    return next((state for each, state in pairs if each is loader), None)
