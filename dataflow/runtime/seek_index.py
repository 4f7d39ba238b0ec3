"""A loader's JPEG seek index: the memory that a host's workers share, and its copy on disk."""

from __future__ import annotations

import hashlib
import json
import os
import resource
import threading
import warnings
from functools import cached_property
from pathlib import Path
from typing import Any

from dataflow.errors import DataflowWarning, printable
from dataflow.host import machine
from dataflow.host.shared_memory import Handle, Segment, has_memfd
from dataflow.kernels.decode.open_image import SeekIndex
from dataflow.plan.caching.folder import checked_folder, refuse_among_data
from dataflow.plan.node import Node, walk
from dataflow.plan.source import Source
from dataflow.runtime.options import Options

_PURPOSE = "the seek index's entries"
# For each sample. The first holds the entry of 100 megapixels, and costs only what is written.
_SPARSE_ROOM, _RESERVED_ROOM = 256 << 10, 32 << 10


class SharedSeekIndex:
    """Pickling it gives the same index in another process of this host."""

    def __init__(self, segment: Segment, file: Path | None = None) -> None:
        self._segment = segment
        self._file = file
        self._maker = os.getpid()
        self._saved = 0
        self._saving = threading.Lock()

    @classmethod
    def create(cls, tree: Node, options: Options) -> SharedSeekIndex | None:
        """None if it is turned off or could not be used. The ranks of a host get the same."""
        sources = [node for node in walk(tree) if isinstance(node, Source) and _may_decode(node)]
        if not (options.seek_index and sources and SeekIndex.available()):
            return None
        readers = [source.open() for source in sources]
        name = hashlib.sha256(json.dumps([r.identity() for r in readers]).encode()).hexdigest()

        def size(ranks: int = 1) -> int:
            if options.seek_index is not True:
                return options.seek_index
            each = _SPARSE_ROOM if has_memfd() else _RESERVED_ROOM
            return min(_affordable() // ranks, each * (2 + sum(map(len, readers))))

        file = None
        if options.cache_dir is not None:
            folder = checked_folder("cache_dir", options.cache_dir)
            refuse_among_data("cache_dir", folder, tree)
            file = Path(folder, f"{name[:16]}.seek")
        ranks = machine.local_ranks() or 1
        if has_memfd() and max(ranks, options.world_size or 1) > 1:
            shared = cls(Segment.of_host(f"seek {name} {options.seek_index}", size, _PURPOSE), file)
        else:
            shared = cls.blank(size(ranks), file)
        if file is not None:
            shared._sync(save=False)
        return shared

    @classmethod
    def blank(cls, size: int, file: Path | None = None) -> SharedSeekIndex:
        # Pages are taken as entries arrive, except from /dev/shm, where running out is a bus error.
        remedy = "give seek_index a smaller number of bytes, or False"
        return cls(Segment.create(size, _PURPOSE, remedy, not has_memfd()), file)

    @property
    def handle(self) -> Handle:
        return self._segment.handle

    def __reduce__(self) -> tuple[Any, ...]:
        return SharedSeekIndex, (self._segment,)

    @cached_property
    def index(self) -> SeekIndex:
        return SeekIndex(self._segment.memory)

    def save_soon(self) -> None:
        """Save beside the running loop, if the index has grown by enough to be worth it."""
        if self._file and not self._saving.locked() and self._entries() > self._saved * 1.05:
            threading.Thread(target=self.save, name="dataflow-seek-index").start()

    def save(self) -> None:
        if self._file and os.getpid() == self._maker:
            with self._saving:
                if self._entries() > self._saved:
                    self._sync(save=True)

    def _entries(self) -> int:
        return self.index.stats().entries

    def _sync(self, save: bool) -> None:
        """Loading first keeps what other ranks have saved."""
        assert self._file is not None
        try:
            self.index.load(self._file)
            self._saved = self._entries()
            if save:
                self.index.save(self._file)
        except OSError as error:
            message = f"The seek index cannot be kept in {printable(self._file)}: {error.strerror}."
            warnings.warn(message, DataflowWarning, stacklevel=2)


def _affordable() -> int:
    """A scheduler's `ulimit -v` or `-f` counts shared memory in full, written or not."""
    limits = (resource.getrlimit(kind)[0] for kind in (resource.RLIMIT_AS, resource.RLIMIT_FSIZE))
    shares = [limit // 8 for limit in limits if limit != resource.RLIM_INFINITY]
    return min([machine.free_memory() // 4, *shares])


def _may_decode(source: Source) -> bool:
    row = source.spec
    return row.open or any(spec.kind in ("encoded", "unknown", "bytes") for spec in row.values())
