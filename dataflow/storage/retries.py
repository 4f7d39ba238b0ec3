"""Tries requests again, and waits for a store that is throttling them or is down."""

from __future__ import annotations

import asyncio
import random
import time
from collections.abc import Awaitable, Callable
from typing import TypeVar

from dataflow.errors import warn
from dataflow.storage.failures import Failure, StoreDown, classify

T = TypeVar("T")
Attempt = Callable[[], Awaitable[T]]

ATTEMPTS = 6
FIRST_PAUSE = 0.1  # Seconds. Each pause is about twice the last.
PATIENCE = 600  # Seconds that a request waits for its store.
QUIET = 10  # Seconds of that wait before a warning.
_MOST_DOUBLINGS = 7
_JITTER = random.SystemRandom()  # Leaves the global generator's state to the user.


class Store:
    """One host or bucket, as one process sees it. All of it runs on one event loop."""

    def __init__(self, name: str, connections: asyncio.Semaphore, attempts: int) -> None:
        self._name, self._connections, self._attempts = name, connections, attempts
        self._paused_until = 0.0
        self._warned_at: float | None = None
        self._served: dict[str, Attempt[object]] = {}  # A cheap request for the last two URLs.

    async def request(
        self, url: str, attempt: Attempt[T], probe: Attempt[object], is_patient: Callable[[], bool]
    ) -> tuple[T] | Failure:
        """The result or the last failure. `probe` is a cheap request for the same URL.

        Unless it `is_patient`, it makes a few attempts and no more, whatever the cause.
        """
        began, tries, faults = time.monotonic(), 0, 0
        down = False
        while isinstance(result := await self._try(attempt), Failure):
            tries, patient = tries + 1, is_patient()
            faults += not (result.throttled and patient)
            if result.passing and faults >= self._attempts:
                was_down, down = down, patient and await self._is_down(url)
                if down or was_down:  # Once the store is back, the file gets its own attempts.
                    faults = self._attempts - 1 if down else 0
            if not result.passing or faults >= self._attempts:
                return result._replace(reason=result.reason + f" ({tries} attempts)" * (tries > 1))
            pause = FIRST_PAUSE * 2 ** min(tries, _MOST_DOUBLINGS) * _JITTER.uniform(0.25, 0.75)
            if not (down or (result.throttled and patient)):
                await asyncio.sleep(pause)
                continue
            pause, waited = max(pause, result.wait), time.monotonic() - began
            if waited + pause > PATIENCE:
                asked = f", and it asks for {result.wait:,.0f} s more" * (result.wait >= 1)
                return Failure(StoreDown, f"{result.reason} after {waited:.0f} s{asked}")
            if waited + pause > QUIET:
                self._warn(result)
            self._paused_until = max(self._paused_until, time.monotonic() + pause)
        self._served.pop(url, None)
        self._served[url] = probe
        if len(self._served) > 2:
            del self._served[next(iter(self._served))]
        return result

    async def _try(self, attempt: Attempt[T]) -> tuple[T] | Failure:
        while True:
            async with self._connections:
                if (pause := self._paused_until - time.monotonic()) <= 0:
                    try:
                        return (await attempt(),)
                    except Exception as error:
                        return classify(error, bool(self._served))
            await asyncio.sleep(pause)

    async def _is_down(self, url: str) -> bool:
        """Whether what the store has served before fails too, if possible another file."""
        if not self._served:
            return False
        result = await self._try(self._served[max(self._served, key=lambda known: known != url)])
        return isinstance(result, Failure) and result.passing

    def _warn(self, failure: Failure) -> None:
        if self._warned_at is None or time.monotonic() > self._warned_at + PATIENCE:
            self._warned_at = time.monotonic()
            state = "is limiting the rate of requests" if failure.throttled else "is failing"
            warn(f"{self._name} {state}. Waiting for it, for up to {PATIENCE / 60:.0f} minutes.")
