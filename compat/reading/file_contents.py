"""From one file to its value, however it is encoded: pickle, `torch.save`, msgpack or JSON."""

from __future__ import annotations

import io
import json
import re
import struct
from functools import cache
from typing import Any

from compat import git_lfs
from compat.reading import arrays, limits
from compat.reading.limits import Damaged, OverLimit
from compat.reading.pickles.machine import DICT, RecordedCall
from compat.reading.pickles.unpickler import TORCH_MAGIC, Findings, Unpickler
from compat.reading.storage import archives
from compat.reading.storage.nodes import Node, naming

#: What a file is, by how it starts, when it is not what a checkpoint should hold.
_FOREIGN = {
    rb"\Z": "it is empty",
    git_lfs.POINTER: git_lfs.CAUSE,
    rb"\.?/?(\.\./)*(\.git/)?annex/objects/": "it is a git-annex pointer. Run `git annex get`",
    rb"\s*<(?i:!doctype|html)": "it is a web page. Download the raw file instead",
    rb"\x89HDF": "it is an HDF5 file, as Keras writes, not an RLlib checkpoint",
    rb"\x93NUMPY": "it is a NumPy array, not an RLlib checkpoint",
    rb"(?s).{4}\0{4}\{\"": "it is a safetensors file, not an RLlib checkpoint",
    rb"\0{16}": "it starts with zeros, so it was never fully written",
}
_PICKLE = re.compile(rb"\x80[\x02-\xff]|\x80\Z|[(}\]][dlpq(X]|c\w[\w.]*\n\w[\w.]*\n")


def refuse_foreign(head: bytes) -> None:
    """Raise `Damaged`, saying what the file is, if it is of a known kind that is no checkpoint."""
    for pattern, cause in _FOREIGN.items():
        if re.match(pattern, head):
            raise Damaged(cause)


def is_msgpack(head: bytes) -> bool:
    """Whether a file starts as a msgpack map does, with a text key."""
    return head == b"\x80" or bool(re.match(rb"(?s)([\x81-\x8f]|\xde..)[\xa0-\xbf\xd9]", head))


def is_torch(head: bytes) -> bool:
    """Whether a file starts as `torch.save` writes one."""
    zipped = head.startswith(b"PK\x03\x04") and b"/data.pkl" in head[:300]
    return zipped or TORCH_MAGIC in head[:24]


def load(node: Node, findings: Findings, *, skim: bool = False) -> Any:
    """Load a pickle, torch or msgpack file. The code that it names is added to `findings`.

    With `skim`, the arrays of a large pickle or torch file are views of the mapped file.
    """
    with naming(node):
        head = node.head()
        if is_msgpack(head) and (node.size > 1 or ".msgp" in node.name):
            return _msgpack(node, findings)
        if head.startswith(b"PK") and is_torch(head):
            return _torch_zip(node.read(skim=skim), findings)
        if not _PICKLE.match(head):
            refuse_foreign(head)
            raise Damaged("it is neither a pickle nor msgpack, so it is no RLlib checkpoint file")
        return Unpickler(findings, node.size).load(node.read(skim=skim))


def load_json(node: Node) -> dict[str, Any]:
    """Load the object in a JSON file, within the reader's limits."""
    with naming(node):
        data = bytes(node.read(limits.JSON_BYTES))
        try:
            value = json.loads(data, object_pairs_hook=_as_call)
        except RecursionError as error:
            raise OverLimit(f"it nests deeper than the limit of {limits.DEPTH} levels") from error
        except ValueError as error:
            refuse_foreign(data[:512])
            raise Damaged(f"it is truncated, or not JSON ({error})") from error
        if not isinstance(value, RecordedCall):
            raise Damaged("it holds no JSON object")
        return Unpickler(Findings(), node.size).finish(value)


def _as_call(pairs: Any) -> RecordedCall:
    """Record a dict as the pickle machine does, so that the same limits apply."""
    call = RecordedCall(DICT)
    call.pairs = [part for pair in pairs for part in pair]
    return call


def _msgpack(node: Node, findings: Findings) -> Any:
    import msgpack

    if node.size > limits.FILE_BYTES:
        raise OverLimit(f"its {node.size:,} bytes are over the limit of {limits.FILE_BYTES:,}")
    made = 0

    def counted(items: Any) -> Any:
        nonlocal made
        made += len(items) + 1
        if made > limits.PICKLE_STEPS:
            raise OverLimit(f"it holds more than the limit of {limits.PICKLE_STEPS:,} values")
        return items

    with node.open() as stream:
        unpacker = msgpack.Unpacker(
            stream,
            strict_map_key=False,
            list_hook=counted,
            object_pairs_hook=lambda pairs: _msgpack_map(counted(list(pairs))),
            ext_hook=lambda code, data: data,
            max_buffer_size=min(max(node.size, limits.MIB), 2**32 - 1),
            max_array_len=limits.VALUES,
            max_map_len=limits.VALUES,
        )
        try:
            notes = unpacker.unpack()
        except msgpack.StackError as error:
            raise OverLimit(f"it nests deeper than the limit of {limits.DEPTH} levels") from error
        except (msgpack.UnpackException, ValueError) as error:
            raise Damaged("it is msgpack, but truncated or damaged") from error
    return Unpickler(findings, node.size).finish(notes)


def _msgpack_map(pairs: list[tuple[Any, Any]]) -> Any:
    """Decode a map, which may be an array as msgpack-numpy writes it, with byte keys."""
    fields = {key: value for key, value in pairs if type(key) is bytes}
    dtype = arrays.plain_dtype(fields.get(b"type"))
    if b"nd" not in fields or dtype is None:
        return _as_call(pairs)
    array = arrays.from_bytes(fields[b"data"], dtype, fields.get(b"shape", ()))
    return array if fields[b"nd"] else array[()]


class _Stream(io.RawIOBase):
    """Bytes as a file, without the copy that `io.BytesIO` makes."""

    def __init__(self, data: memoryview) -> None:
        self._data, self._position = data, 0

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = 0) -> int:
        self._position = max(0, offset + (0, self._position, len(self._data))[whence])
        return self._position

    def readinto(self, buffer: Any) -> int:
        chunk = self._data[self._position : self._position + len(buffer)]
        buffer[: len(chunk)] = chunk
        self._position += len(chunk)
        return len(chunk)


def _torch_zip(data: memoryview, findings: Findings) -> Any:
    stream: Any = _Stream(data)
    archive = archives.checked_zip(stream, len(data))
    members = {info.filename.partition("/")[2]: info for info in archive.infolist()}

    @cache
    def member(name: str) -> memoryview:
        if name not in members:
            raise Damaged(f"it is a torch file that lacks its part {name!r}")
        info = members[name]
        if info.compress_type:
            with archive.open(info) as packed:
                return memoryview(packed.read(info.file_size))
        start = info.header_offset + 30
        start += sum(struct.unpack("<HH", data[start - 4 : start]))
        return data[start : start + info.file_size]

    if "byteorder" in members and member("byteorder") != b"little":
        raise Damaged("it is a torch file from a big-endian machine")
    unpickler = Unpickler(findings, len(data), lambda key: member(f"data/{key}"))
    return unpickler.load(member("data.pkl"))
