"""Walks the members of a tar file, and names them as WebDataset does.

`tarfile` takes several times as long over each header, which is minutes for a large dataset.
"""

from __future__ import annotations

import importlib
import io
import re
import zlib
from collections.abc import Iterator
from typing import BinaryIO, NamedTuple, cast

from dataflow.errors import OpError, printable
from dataflow.storage.listing import is_hidden

RECORD = 512
_END = bytes(RECORD)
_LONGEST_HEADER = 1 << 20
_LARGEST_MEMBER = 1 << 40
_PIECE = 64 << 20
_AGAIN = "copy or write the shard again"
RESERVED = re.compile(rb"__[^/]*__($|/)")  # Names that WebDataset keeps for what is no sample.
_FILES = (b"0", b"\0", b"7")
_CODECS = {
    b"\x1f\x8b\x08": "gzip",
    b"BZh": "bz2",
    b"\xfd7zXZ\0": "lzma",
    b"\x28\xb5\x2f\xfd": "zstd",
    # A frame that readers skip, with which pzstd starts.
    **{bytes([0x50 + n]) + b"\x2a\x4d\x18": "zstd" for n in range(16)},
}


class Member(NamedTuple):
    key: bytes  # The path up to the first dot of the file's name. A sample's members share it.
    extension: str
    size: int
    start: int  # Of its data.


class CutShort(OpError):
    """A shard ends early. What it holds up to there is sound."""


def damaged(why: str) -> OpError:
    return OpError(why, _AGAIN)


def cut_short() -> CutShort:
    return CutShort("it is cut short", _AGAIN)


def codec(head: bytes) -> str | None:
    """The compression of a file that starts with these bytes, or None."""
    if head[257:262] == b"ustar":  # A member's name could start like one of the marks.
        return None
    return next((name for mark, name in _CODECS.items() if head.startswith(mark)), None)


def decompress(file: BinaryIO, name: str | None) -> BinaryIO:
    if name == "zstd":
        import pyarrow as pa

        return cast(BinaryIO, _Forward(pa.CompressedInputStream(file, "zstd")))
    return file if name is None else cast(BinaryIO, importlib.import_module(name).open(file))


def decompression_errors() -> tuple[type[Exception], ...]:
    """What the decompressors raise. An `OSError` with an `errno` comes from the file instead."""
    import lzma

    return OSError, EOFError, zlib.error, lzma.LZMAError


class _Forward(io.BufferedIOBase):
    """A stream that seeks forwards by reading."""

    def __init__(self, stream: BinaryIO) -> None:
        self._stream, self._position = stream, 0

    def read(self, size: int | None = -1) -> bytes:
        data = self._stream.read(size or 0)
        self._position += len(data)
        return data

    def seek(self, offset: int, whence: int = 0) -> int:
        while self._position < offset and self.read(min(offset - self._position, 1 << 20)):
            pass
        return self._position


def members(file: BinaryIO) -> Iterator[Member]:
    """The files that belong to samples.

    When a member is yielded, `file` is positioned at its data. `file` only ever seeks forwards.
    It is read to its very end, which is where a decompressor checks its sum.
    """
    position = 0
    extended: dict[bytes, bytes] = {}
    while True:
        file.seek(position)
        header = file.read(RECORD)
        if header == _END:  # Archives that were joined with `cat` go on after their end.
            position, header = _after_end(file, position)
            if not header:
                return
        if len(header) < RECORD:
            raise cut_short() if position else damaged("it is not a tar file")
        kind, name, size = _parse(header, position)
        _check_size(size, position)
        if kind in (b"x", b"X", b"L", b"K", b"g"):  # Pax and GNU headers of the next member.
            data = file.read(size) if size <= _LONGEST_HEADER else b""
            if len(data) < size <= _LONGEST_HEADER:
                raise cut_short()
            if kind == b"L":
                if size > _LONGEST_HEADER:
                    raise damaged(f"it declares a name of {size:,} bytes, and 1 MiB is the most")
                extended[b"path"] = data.rstrip(b"\0")
            elif kind in b"xX" and (b" path=" in data or b" size=" in data or b"sparse" in data):
                extended.update(_pax(data))
            position += RECORD + size + -size % RECORD
            continue
        if extended:
            name, size = extended.get(b"path", name), int(extended.get(b"size", size))
            kind = b"S" if any(key.startswith(b"GNU.sparse") for key in extended) else kind
            extended = {}
            _check_size(size, position)
        start = position + RECORD
        position = start + (size + -size % RECORD if kind not in b"12345" else 0)  # No data.
        folder, slash, base = name.removeprefix(b"./").rpartition(b"/")
        stem, dot, extension = base.partition(b".")
        if not dot or not stem or kind == b"5" or _is_litter(folder, base):
            continue
        if kind not in _FILES:
            if RESERVED.match(folder + slash + stem):
                continue
            raise OpError(
                f"its member {printable(name.decode(errors='replace'))} is a link or a device",
                "write the shard with tar --dereference --hard-dereference, and without --sparse",
            )
        text = extension.decode(errors="replace").lower()
        yield Member(folder + slash + stem, text, size, start)


def _after_end(file: BinaryIO, end: int) -> tuple[int, bytes]:
    """The position and the first header of an archive that follows, or else no header.

    Other bytes may follow too, such as an index or a signature. Those are told from the rest of a
    damaged archive, which has a hole of zeros, by having no header and no end of their own.
    """
    position, zeros, foreign = end + RECORD, 1, False
    while len(record := _read_trailing(file)) == RECORD:
        if record == _END:
            zeros += 1
        elif position == end + RECORD:
            break
        elif not _is_header(record):
            zeros, foreign = 0, True
        elif foreign:
            break
        else:
            return position, record
        position += RECORD
    else:
        if not foreign or zeros < 2:
            return position, b""
    raise damaged(f"it is damaged at byte {end:,}")


def _read_trailing(file: BinaryIO) -> bytes:
    try:
        return file.read(RECORD)
    except OSError as error:
        if str(error).startswith("Not a gzipped file"):  # The stream's sum is checked before.
            return b""
        raise


def _is_header(record: bytes) -> bool:
    """Whether it is one, or was before it was damaged."""
    try:
        return record[257:262] == b"ustar" or bool(_parse(record, 0))
    except OpError:
        return False


def _check_size(size: int, position: int) -> None:
    if size > _LARGEST_MEMBER:
        raise damaged(f"it declares {size:,} bytes at byte {position:,}, and 1 TiB is the most")


def read_data(file: BinaryIO, size: int) -> bytes:
    """A member's data. It is read in pieces, so that a wrong size takes no memory."""
    pieces = []
    while size:
        pieces.append(file.read(min(size, _PIECE)))
        if not pieces[-1]:
            raise cut_short()
        size -= len(pieces[-1])
    return b"".join(pieces)


def describes(header: bytes, size: int) -> bool:
    """A quick check that this is the header of a file of that size."""
    try:
        return size >= 8**11 or _number(header[124:136]) == size  # A larger size lies elsewhere.
    except (ValueError, IndexError):
        return False


def _is_litter(folder: bytes, base: bytes) -> bool:
    """Whether a member is hidden or in a hidden folder, as macOS's `._` files are."""
    parts = folder.split(b"/") if folder else ()
    return is_hidden(base) or any(part != b".." and is_hidden(part) for part in parts)


def _parse(header: bytes, position: int) -> tuple[bytes, bytes, int]:
    """A header's type flag, name and size, after checking its checksum."""
    try:
        # Adler-32's low half is one more than the sum, modulo a prime that real headers stay below.
        total = (zlib.adler32(header) & 0xFFFF) - 1 - sum(header[148:156]) + 8 * 32
        sound = (_number(header[148:156]) - total) % 65521 == 0
        size = _number(header[124:136])
    except ValueError:
        sound = False
    if not sound or size < 0:
        raise damaged(f"it is damaged at byte {position:,}" if position else "it is not a tar file")
    name = header[:100].partition(b"\0")[0]
    if header[257:263] == b"ustar\0" and header[345]:
        name = header[345:500].partition(b"\0")[0] + b"/" + name
    return header[156:157], name, size


def _number(field: bytes) -> int:
    if field[0] == 0x80:
        return int.from_bytes(field[1:], "big")
    return int(field.partition(b"\0")[0].strip() or b"0", 8)


def _pax(data: bytes) -> Iterator[tuple[bytes, bytes]]:
    """Records of the form "<length> <key>=<value>", each with a newline."""
    while data:
        length = data.partition(b" ")[0]
        if not length.isdigit() or len(length) > 20 or int(length) <= len(length):
            raise damaged("an extended header is damaged")
        key, _, value = data[len(length) + 1 : int(length) - 1].partition(b"=")
        if key == b"size" and not (value.isdigit() and len(value) < 100):
            raise damaged("an extended header is damaged")
        yield key, value
        data = data[int(length) :]
