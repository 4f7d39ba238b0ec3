"""Finds the images of an uncompressed column in the file itself, where each can be read alone.

Hugging Face stores images so. Going through pyarrow would copy every one of them three more times.
Anything else that a column chunk may be, damaged included, is left to pyarrow.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any

Read = Callable[[int, int], bytes]  # Takes a size and an offset.

LENGTH_BYTES = 4  # Before each value.

_LONGEST_HEADER = 1 << 14
_DATA_PAGE, _DATA_PAGE_V2 = 0, 3
_PLAIN, _RLE = 0, 3


def spans(read: Read, metadata: Any, group: int, name: str) -> list[range] | None:
    """Where each row's bytes lie, for a binary or `{bytes, path}` column with no empty cell."""
    stored = metadata.row_group(group)
    for number in range(metadata.num_columns):
        leaf = metadata.schema.column(number)
        if leaf.path in (name, f"{name}.bytes") and leaf.physical_type == "BYTE_ARRAY":
            chunk = stored.column(number)
            if chunk.compression != "UNCOMPRESSED" or chunk.has_dictionary_page:
                return None
            start, levels = chunk.data_page_offset, leaf.max_definition_level > 0
            try:
                found = list(_values(read, start, start + chunk.total_compressed_size, levels))
            except (ValueError, LookupError, TypeError, RecursionError):
                return None
            return found if len(found) == stored.num_rows else None
    return None


def _values(read: Read, position: int, stop: int, levels: bool) -> Iterator[range]:
    def length_at(offset: int) -> int:
        return int.from_bytes(read(LENGTH_BYTES, offset), "little")

    while position < stop:
        thrift = _Thrift(read(_LONGEST_HEADER, position))
        header = thrift.struct()  # The numbers are those of PageHeader in parquet.thrift.
        position += thrift.position
        end = position + header[3]
        if (
            header[1] == _DATA_PAGE
            and header[5][2] == _PLAIN
            and (header[5][3] == _RLE or not levels)
        ):
            count = header[5][1]
            position += LENGTH_BYTES + length_at(position) if levels else 0
        elif header[1] == _DATA_PAGE_V2 and header[8][4] == _PLAIN:
            count = header[8][1]
            position += header[8][5] + header[8][6]
        else:
            raise ValueError("not a plain page")
        for _ in range(count):
            start = position + LENGTH_BYTES
            position = start + length_at(position)
            if position > end:  # The count includes empty cells, which have no value.
                raise ValueError("fewer values than rows")
            yield range(start, position)
        if position != end:
            raise ValueError("the page has more than its values")


class _Thrift:
    """As much of Thrift's compact encoding as a page header uses."""

    def __init__(self, data: bytes) -> None:
        self.data, self.position = data, 0

    def struct(self) -> dict[int, Any]:
        """The fields by number. Only integers and structs have their values."""
        fields: dict[int, Any] = {}
        number = 0
        while tag := self._byte():
            number += tag >> 4
            kind = tag & 15
            if tag < 16 or kind not in (1, 2, 5, 6, 8, 12):
                raise ValueError("an unexpected field")
            if kind in (5, 6):
                zigzag = self._varint()
                fields[number] = zigzag >> 1 if zigzag % 2 == 0 else None  # No size is negative.
            elif kind == 8:
                length = self._varint()
                self.position += length
            elif kind == 12:
                fields[number] = self.struct()
        return fields

    def _byte(self) -> int:
        self.position += 1
        return self.data[self.position - 1]

    def _varint(self) -> int:
        value, shift = 0, 0
        while (byte := self._byte()) & 128:
            value, shift = value | (byte & 127) << shift, shift + 7
        return value | byte << shift
