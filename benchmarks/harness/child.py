"""The program in a contender's process: answers one JSON request a line. Standard library only."""

from __future__ import annotations

import gc
import importlib
import json
import os
import sys
from time import perf_counter

WARM_UP_SECONDS = 0.4


def window(stream, seconds: float, period: int) -> float:
    """The stream's steady rate, in images a second.

    Taking a batch is far quicker than making one, so the warm-up empties any prefetch queue.
    The window then opens and closes on an arrival, a multiple of `period` batches apart,
    because that many workers in lockstep deliver in bursts.
    """
    start = perf_counter()
    while perf_counter() - start < WARM_UP_SECONDS:
        next(stream)
    start = perf_counter()
    images = 0
    while (elapsed := perf_counter() - start) < seconds or not images:
        images += sum(len(next(stream)) for _ in range(period))
    return images / elapsed


class Server:
    stream = None

    def call(self, target, options):
        module, name = target.split(":")
        return getattr(importlib.import_module(module), name)(**options)

    def open(self, target, options):
        self.close()
        self.stream = self.call(target, options)
        batch = next(self.stream)
        return f"{str(batch.dtype).removeprefix('torch.')} {tuple(batch.shape)}"

    def measure(self, seconds, period):
        return window(self.stream, seconds, period)

    def close(self):
        if self.stream is not None:
            self.stream.close()
            self.stream = None
            gc.collect()


def main() -> None:
    # Libraries print to standard output, so the answers get a descriptor of their own.
    answers = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)
    server = Server()
    for line in sys.stdin:
        method, *arguments = json.loads(line)
        print(json.dumps(getattr(server, method)(*arguments)), file=answers, flush=True)


if __name__ == "__main__":
    main()
