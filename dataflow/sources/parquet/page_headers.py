"""Finds the offset of each image in a local Parquet file, which pyarrow does not tell.

A shuffle then holds offsets in place of whole row groups. For 110 KB photographs in uncompressed
row groups of 100, as Hugging Face writes them, that cuts the peak memory of one process from 940 MB
to 130 MB, in the same CPU time. With row groups of 1,000, the first batch takes 0.5 s, not 2 s.

Only uncompressed and Snappy columns are parsed. Any other, or a damaged one, is left to pyarrow.
"""

from __future__ import annotations

import zlib
from collections.abc import Iterator
from typing import Any

from dataflow.sources.parquet.direct_read import LENGTH_BYTES, InPlace, Page, Read, SnappyPage

_LONGEST_HEADER = 1 << 14
# These, and the numbers of the headers' fields, are those of parquet.thrift.
_DATA_PAGE, _DICTIONARY_PAGE, _DATA_PAGE_V2 = 0, 2, 3
_PLAIN, _PLAIN_DICTIONARY, _RLE, _RLE_DICTIONARY = 0, 2, 3, 8


def find(read: Read, metadata: Any, group: int, name: str) -> list[InPlace] | None:
    """Where each row's value lies, or None unless the column is binary and has no empty cell."""
    stored = metadata.row_group(group)
    for number in range(metadata.num_columns):
        leaf = metadata.schema.column(number)
        if leaf.path in (name, f"{name}.bytes") and leaf.physical_type == "BYTE_ARRAY":
            chunk = stored.column(number)
            if chunk.compression not in ("UNCOMPRESSED", "SNAPPY"):
                return None
            try:
                found = list(_values(read, chunk, leaf.max_definition_level))
            except (ValueError, LookupError, TypeError, RecursionError, OSError):
                return None
            return found if len(found) == stored.num_rows else None
    return None


def _values(read: Read, chunk: Any, filled: int) -> Iterator[InPlace]:
    """`filled` is the definition level of a cell that is not empty."""
    position = chunk.dictionary_page_offset or chunk.data_page_offset
    stop = position + chunk.total_compressed_size
    dictionary: list[InPlace] = []
    while position < stop:
        thrift = _Thrift(bytes(read(_LONGEST_HEADER, position)))
        header = thrift.struct(checksum=4)
        start, position = position + thrift.position, position + thrift.position + header[3]
        kind, packed, levels = header[1], chunk.compression == "SNAPPY", 0
        details = header[{_DATA_PAGE: 5, _DICTIONARY_PAGE: 7, _DATA_PAGE_V2: 8}[kind]]
        count, encoding, at = details[1], details[4 if kind == _DATA_PAGE_V2 else 2], 0
        if position > stop or count > chunk.num_values or (kind == _DATA_PAGE_V2 and details[2]):
            raise ValueError("a wrong size, or empty cells")
        if 4 in header and header[4] != zlib.crc32(read(position - start, start)):
            raise ValueError("a wrong checksum")
        if kind == _DATA_PAGE_V2:  # Its levels are never compressed.
            packed, levels = packed and details.get(7, True), details[5] + details[6]
        start, size = start + levels, header[2] - levels
        page = (
            SnappyPage(read, start, position - start, size) if packed else Page(read, start, size)
        )
        if kind == _DATA_PAGE and filled:
            at = _end_of_value(page, 0)
            found = _numbers(page.read(LENGTH_BYTES, at), filled.bit_length(), count)
            if details[3] != _RLE or set(found) - {filled}:
                raise ValueError("empty cells")
        if kind == _DICTIONARY_PAGE and encoding in (_PLAIN, _PLAIN_DICTIONARY):
            dictionary = list(_plain(page, 0, count))
        elif encoding == _PLAIN:
            yield from _plain(page, at, count)
        elif encoding in (_PLAIN_DICTIONARY, _RLE_DICTIONARY):
            data = page.read(at, size)
            yield from (dictionary[number] for number in _numbers(data[1:], data[0], count))
        else:
            raise ValueError("another encoding")


def _end_of_value(page: Page, at: int) -> int:
    end = at + LENGTH_BYTES + int.from_bytes(page.read(at, at + LENGTH_BYTES), "little")
    if end > page.size:
        raise ValueError("a value is longer than its page")
    return end


def _plain(page: Page, at: int, count: int) -> Iterator[InPlace]:
    """The values of a page in the PLAIN encoding, from the offset `at` on."""
    for _ in range(count):
        yield page.value(at, at := _end_of_value(page, at))
    if at != page.size:
        raise ValueError("the page has more than its values")


def _numbers(data: bytes, width: int, count: int) -> list[int]:
    """`count` numbers of `width` bits, from Parquet's hybrid of run lengths and bit packing."""
    runs = _Thrift(data)
    found: list[int] = []
    while len(found) < count:
        length, is_groups = divmod(runs.varint(), 2)
        for _ in range(min(length, count) if is_groups else 1):
            size = width if is_groups else -(-width // 8)
            bits = int.from_bytes(runs.take(size), "little")
            if is_groups:
                found += [bits >> n * width & (1 << width) - 1 for n in range(8)]
            else:
                found += [bits] * min(length, count)
    return found[:count]


class _Thrift:
    """As much of Thrift's compact encoding as a page header uses."""

    def __init__(self, data: bytes) -> None:
        self.data, self.position = data, 0

    def struct(self, checksum: int | None = None) -> dict[int, Any]:
        """The fields by number. Only flags, integers and structs have their values.

        `checksum` is the number of a field that holds any 32 bits.
        """
        fields: dict[int, Any] = {}
        number = 0
        while tag := self.take(1)[0]:
            number += tag >> 4
            kind = tag & 15
            if tag < 16 or kind not in (1, 2, 5, 6, 8, 12):
                raise ValueError("an unexpected field")
            if kind in (1, 2):
                fields[number] = kind == 1
            elif kind == 5 and number == checksum:
                zigzag = self.varint()
                fields[number] = (zigzag >> 1 ^ -(zigzag & 1)) & 0xFFFFFFFF
            elif kind in (5, 6):
                zigzag = self.varint()
                fields[number] = zigzag >> 1 if zigzag % 2 == 0 else None  # No size is negative.
            elif kind == 8:
                self.take(self.varint())
            elif kind == 12:
                fields[number] = self.struct()
        return fields

    def take(self, size: int) -> bytes:
        self.position += size
        if self.position > len(self.data):
            raise ValueError("cut short")
        return self.data[self.position - size : self.position]

    def varint(self) -> int:
        value, shift = 0, 0
        while (byte := self.take(1)[0]) & 128:
            value, shift = value | (byte & 127) << shift, shift + 7
        return value | byte << shift
