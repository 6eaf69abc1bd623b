"""Arrays from their bytes. Only booleans and numbers are rebuilt, and every size is checked."""

from __future__ import annotations

import base64
import io
import math
import re
import zlib
from dataclasses import dataclass
from typing import Any

import numpy as np

from compat.reading import limits
from compat.reading.limits import Damaged, OverLimit

_PLAIN = re.compile(r"[<>|=]?(b1|[iu][1248]|f(2|4|8|16)|c(8|16|32))")
BFLOAT = "BFloat16Storage"
_STORAGES = {
    "DoubleStorage": "<f8",
    "FloatStorage": "<f4",
    "HalfStorage": "<f2",
    BFLOAT: "<u2",
    "LongStorage": "<i8",
    "IntStorage": "<i4",
    "ShortStorage": "<i2",
    "CharStorage": "i1",
    "ByteStorage": "u1",
    "BoolStorage": "b1",
    "ComplexFloatStorage": "<c8",
    "ComplexDoubleStorage": "<c16",
}


@dataclass(frozen=True)
class Storage:
    """The numbers behind one or more torch tensors. The device that they were on is ignored."""

    numbers: np.ndarray


def plain_dtype(code: Any) -> np.dtype | None:
    """Return the dtype for a code such as "<f4", or None unless it is a number or a boolean."""
    return np.dtype(code) if isinstance(code, str) and _PLAIN.fullmatch(code) else None


def _sizes(values: Any) -> tuple[int, ...]:
    sizes = tuple(values)
    if len(sizes) > 32 or not all(isinstance(n, int | np.integer) and n >= 0 for n in sizes):
        raise Damaged("it holds an array with an impossible shape")
    return tuple(map(int, sizes))


def from_bytes(data: Any, dtype: np.dtype, shape: Any, order: str = "C") -> np.ndarray:
    """A view of `data` as an array."""
    shape = _sizes(shape)
    if isinstance(data, str):  # as Python 2 wrote bytes
        data = data.encode("latin-1")
    if math.prod(shape) * dtype.itemsize != len(data):
        raise Damaged(f"it holds a {dtype} array of shape {shape} with {len(data):,} bytes of data")
    return np.frombuffer(data, dtype).reshape(shape, order="F" if order == "F" else "C")


def storage_width(kind: str) -> int:
    """The bytes that one number takes in a torch storage."""
    if kind not in _STORAGES:
        raise Damaged(f"it holds a torch {kind}, and only plain numbers are read")
    return np.dtype(_STORAGES[kind]).itemsize


def storage(kind: str, data: memoryview) -> Storage:
    """Build a torch storage. bfloat16, which NumPy lacks, widens to float32 without loss."""
    count = len(data) // storage_width(kind)
    numbers = from_bytes(data, np.dtype(_STORAGES[kind]), (count,))
    if kind == BFLOAT:
        numbers = (numbers.astype(np.uint32) << 16).view(np.float32)
    return Storage(numbers)


def tensor(source: Storage, offset: int, shape: Any, strides: Any) -> np.ndarray:
    """A view of a torch storage."""
    numbers, shape, strides = source.numbers, _sizes(shape), _sizes(strides)
    if not math.prod(shape):
        return np.zeros(shape, numbers.dtype)
    (offset,) = _sizes([offset])
    last = offset + sum((size - 1) * stride for size, stride in zip(shape, strides, strict=True))
    if last >= numbers.size or math.prod(shape) > max(numbers.size, limits.VALUES):
        raise Damaged(f"it holds a tensor of shape {shape} with only {numbers.size:,} numbers")
    steps = [stride * numbers.itemsize for stride in strides]
    return np.lib.stride_tricks.as_strided(numbers[offset:], shape, steps, writeable=False)


def from_text(value: Any) -> np.ndarray:
    """Decode an array as RLlib writes it in spaces and filters: `.npy`, zlib, base64."""
    if not isinstance(value, str):
        return numeric(value)
    inflater = zlib.decompressobj()
    data = inflater.decompress(base64.b64decode(value), limits.ARCHIVE_ALLOWANCE)
    if inflater.unconsumed_tail:
        raise OverLimit(f"a packed array is over the limit of {limits.ARCHIVE_ALLOWANCE:,} bytes")
    stream = io.BytesIO(data)
    np.lib.format.read_magic(stream)
    shape, fortran, dtype = np.lib.format.read_array_header_1_0(stream)
    if plain_dtype(dtype.str) is None:
        raise Damaged(f"it holds an array of {dtype} where numbers belong")
    return from_bytes(memoryview(data)[stream.tell() :], dtype, shape, "F" if fortran else "C")


def numeric(value: Any) -> np.ndarray:
    """Convert a value to an array of plain numbers, or raise `Damaged`."""
    array = np.asarray(value)
    if array.dtype.kind not in "biufc":
        raise Damaged(f"it holds a {type(value).__name__} where numbers belong")
    return array


def number(value: Any) -> int | float | None:
    """A Python number for a scalar of any kind, or None for anything else."""
    if isinstance(value, np.ndarray | np.generic) and value.size == 1:
        value = value.item()
    return value if isinstance(value, int | float) and not isinstance(value, bool) else None
