"""The little of Protocol Buffers' wire format that an ONNX file needs.

The `onnx` package would do this, but importing it takes longer than all else that comes before a
policy's first action. It still checks every file that `export` writes.
"""

from __future__ import annotations

import struct
from collections.abc import Iterable, Iterator

Buffer = bytes | memoryview
#: A field's number, and its value. A nested message is bytes.
Field = tuple[int, int | float | str | Buffer]

_VARINT, _FIXED64, _SIZED, _FIXED32 = 0, 1, 2, 5


def encode(fields: Iterable[Field]) -> bytes:
    """Serialize a message. To repeat a field, give it several times."""
    pieces: list[Buffer] = []
    for number, value in fields:
        if isinstance(value, int):
            pieces += _varint(number << 3 | _VARINT), _varint(value % 2**64)
        elif isinstance(value, float):
            pieces += _varint(number << 3 | _FIXED32), struct.pack("<f", value)
        else:
            content = value.encode() if isinstance(value, str) else value
            pieces += _varint(number << 3 | _SIZED), _varint(len(content)), content
    return b"".join(pieces)


def decode(message: Buffer) -> Iterator[tuple[int, memoryview]]:
    """Yield the fields that hold text, bytes or a message, without a copy. Numbers are skipped.

    Raises ValueError if it is no message, or one that was cut short.
    """
    view, position = memoryview(message), 0
    while position < len(view):
        tag, position = _read_varint(view, position)
        number, kind = tag >> 3, tag & 7
        if kind == _VARINT:
            _, position = _read_varint(view, position)
            continue
        if kind == _SIZED:
            size, position = _read_varint(view, position)
        elif kind in (_FIXED32, _FIXED64):
            size = 4 if kind == _FIXED32 else 8
        else:
            raise ValueError("it is not a Protocol Buffers message")
        if position + size > len(view):
            raise ValueError("it ends too early")
        if kind == _SIZED:
            yield number, view[position : position + size]
        position += size


def values(message: Buffer, number: int) -> list[memoryview]:
    """Each value of one field."""
    return [value for found, value in decode(message) if found == number]


def texts(message: Buffer, number: int) -> list[str]:
    """Each value of one field of strings."""
    return [str(value, "utf-8") for value in values(message, number)]


def _varint(number: int) -> bytes:
    digits = bytearray()
    while number > 0x7F:
        digits.append(number & 0x7F | 0x80)
        number >>= 7
    digits.append(number)
    return bytes(digits)


def _read_varint(view: memoryview, start: int) -> tuple[int, int]:
    number = 0
    for count, digit in enumerate(view[start : start + 10]):
        number |= (digit & 0x7F) << 7 * count
        if digit < 0x80:
            return number, start + count + 1
    raise ValueError("it ends too early")
