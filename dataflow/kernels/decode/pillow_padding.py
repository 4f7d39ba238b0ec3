"""Pads truncated files whose decoders give nothing unless the file has the length it states."""

from __future__ import annotations

_MAX_PADDING = 64 << 20
_JP2 = b"\x00\x00\x00\x0cjP  "
_CODESTREAM, _TILE_PART, _END = b"\xff\x4f\xff\x51", b"\xff\x90", b"\xff\xd9"


def pad_truncated(data: bytes) -> bytes:
    """A truncated WebP, AVIF or JPEG 2000 file padded with zeros. Any other file is unchanged."""
    end = b""
    if data[:4] == b"RIFF" and data[8:12] == b"WEBP":
        length = 8 + int.from_bytes(data[4:8], "little")
    elif data[4:8] == b"ftyp":
        length = _end_of_boxes(data)
    elif data.startswith((_JP2, _CODESTREAM)):
        length, end = _end_of_tile_parts(data), _END
    else:
        return data
    missing = length - len(data)
    return data + bytes(missing) + end if 0 <= missing <= _MAX_PADDING else data


def _number(data: bytes, offset: int, size: int) -> int:
    return int.from_bytes(data[offset : offset + size], "big")


def _end_of_boxes(data: bytes) -> int:
    offset = 0
    while (size := _number(data, offset, 4)) and offset + 8 <= len(data):
        offset += max(8, _number(data, offset + 8, 8) if size == 1 else size)
    return offset


def _end_of_tile_parts(data: bytes) -> int:
    offset = data.find(_CODESTREAM) + 2
    while offset + 12 <= len(data) and (marker := data[offset : offset + 2]) != _END:
        if marker != _TILE_PART:
            offset += 2 + _number(data, offset + 2, 2)
        elif size := _number(data, offset + 6, 4):
            offset += size
        else:  # The last part may leave its length open.
            return 0 if data.endswith(_END) else len(data)
    return offset
