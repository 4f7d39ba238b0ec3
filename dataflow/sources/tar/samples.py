"""Groups a shard's members into samples."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from typing import BinaryIO, NamedTuple

from dataflow.sources.tar.members import RESERVED, Member, members
from dataflow.storage.listing import is_image_extension


class Sample(NamedTuple):
    key: bytes
    members: dict[str, Member]  # By extension, in the order of the shard.
    data: dict[str, bytes]  # By extension, for those that were read.
    whole: bool = True  # False if the shard failed before it showed that the sample had ended.


def samples(tar: BinaryIO, read: Callable[[Member], bytes | None]) -> Iterator[Sample]:
    """`read` is called with `tar` at each member's data, and gives what is to be kept of it.

    Before an error is raised, the sample that was under way is yielded.
    """
    sample = None
    try:
        for member in members(tar):
            if sample is None or member.key != sample.key or member.extension in sample.members:
                if sample is not None and not is_metadata(sample.key, sample.members):
                    yield sample
                sample = Sample(member.key, {}, {})
            if (data := read(member)) is not None:
                sample.data[member.extension] = data
            sample.members[member.extension] = member
    except Exception:
        if sample is not None and not is_metadata(sample.key, sample.members):
            yield sample._replace(whole=False)
        raise
    if sample is not None and not is_metadata(sample.key, sample.members):
        yield sample


def is_metadata(key: bytes, extensions: Iterable[str]) -> bool:
    """Whether files have a name such as `__meta__`. With an image they are a sample anyway."""
    return bool(RESERVED.match(key)) and not any(is_image_extension(e) for e in extensions)
