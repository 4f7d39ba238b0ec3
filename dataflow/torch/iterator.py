"""One pass over the core loader, which can keep a batch on its way to the device."""

from __future__ import annotations

from typing import Any

from dataflow.errors import DataflowError
from dataflow.runtime.loader import Loader
from dataflow.torch.tensors import Selection
from dataflow.torch.transfer import Arrival, Transfer


class DeviceIterator:
    """With `ahead`, the next batch is sent before this one is handed out, so that its copy runs
    during the training step.

    The user cannot tell: `received` is the state without that batch, and an error in it is raised
    only when the batch is due.
    """

    def __init__(self, core: Loader, selection: Selection, transfer: Transfer, ahead: bool) -> None:
        self.received: dict[str, Any] | None = None  # None unless the core loader is ahead.
        self._core = core
        self._batches: Any = iter(core)
        self._selection = selection
        self._transfer = transfer
        self._ahead = ahead
        self._sent: Arrival | Exception | None = None
        self._overtaken = False

    def next(self) -> Any:
        if self._overtaken:
            raise DataflowError(
                "this loop has been overtaken: its loader was closed, moved, or looped over again",
                "start a new loop",
            )
        if isinstance(self._sent, Exception):
            try:
                raise self._sent
            finally:
                self._sent = None
        if self._sent is None:
            self.received = None
        arrival = self._sent or self._send()
        if self._ahead:
            self._sent = arrival  # If the wait below is interrupted, this batch is still due.
            # After the last batch, the core loader is not ahead.
            state = None if self._batches.ended else self._core.state_dict()
            try:
                self._sent = self._send()
            except StopIteration:
                self._sent = None  # The core iterator raises it again on the next call.
            except Exception as error:
                self._sent = error
            self.received = state
        return self._selection.shape(arrival())

    def stop(self) -> None:
        """Drop the batch that was sent ahead."""
        # The core loader refuses a stale iterator, unless the batch sent ahead was its last.
        self._overtaken |= self._sent is not None
        self._sent = None

    def _send(self) -> Arrival:
        return self._transfer.send(self._selection.pick(next(self._batches)))
