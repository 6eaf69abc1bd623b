"""Zip and tar archives as folders. No member is ever written to a path of its own choosing."""

from __future__ import annotations

import tempfile
import weakref
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from importlib import import_module
from typing import IO, TYPE_CHECKING, Any

from compat.reading import limits
from compat.reading.limits import Damaged, OverLimit
from compat.reading.storage.nodes import Node, naming

if TYPE_CHECKING:
    import zipfile

SUFFIXES = (".zip", ".tar", ".tgz", ".tar.gz", ".tar.bz2", ".tar.xz")

_COMPRESSORS = {b"\x1f\x8b": "gzip", b"BZh": "bz2", b"\xfd7zXZ": "lzma"}


class _Handle:
    """An archive that opens on demand, so that a folder may hold thousands of them."""

    def __init__(self, node: Node, wrap: Callable[[IO[bytes]], Any]) -> None:
        self._node, self._wrap = node, wrap
        self._archive: Any = None
        self._open = ExitStack()
        weakref.finalize(self, self._open.close)

    def get(self) -> Any:
        if self._archive is None:
            stream = self._open.enter_context(self._node.open())
            self._archive = self._open.enter_context(self._wrap(stream))
        return self._archive

    def release(self) -> None:
        self._archive = None
        self._open.close()


def open_archive(node: Node) -> Node | None:
    """The archive's top folder, or None if the file is no archive. Its content decides."""
    head = node.head()
    with naming(node):
        if head.startswith((b"PK\x03\x04", b"PK\x05\x06")):
            return _zip(node)
        for magic, module in _COMPRESSORS.items():
            if head.startswith(magic):
                return _tar(node, _decompressed(node, module))
        return _tar(node, node) if head[257:262] == b"ustar" else None


def checked_zip(stream: IO[bytes], size: int) -> zipfile.ZipFile:
    """A zip file whose directory keeps within the limits."""
    import zipfile

    try:
        archive = zipfile.ZipFile(stream)
    except zipfile.BadZipFile as error:
        raise Damaged(
            "it is a zip file with no directory, so it is truncated or damaged"
        ) from error
    members = archive.infolist()
    _check_count(len(members))
    limits.check_expansion(size, sum(member.file_size for member in members))
    if any(member.flag_bits & 1 for member in members):
        raise Damaged("it is encrypted. Unpack it yourself")
    # zipfile inflates the other methods with no bound, whatever size the directory gives.
    if any(m.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED) for m in members):
        raise Damaged("it uses a compression other than deflate. Unpack it yourself")
    return archive


def _check_count(count: int) -> None:
    if count > limits.FILES:
        raise OverLimit(f"it has more than the limit of {limits.FILES:,} members")


def _top(node: Node, handle: _Handle) -> Node:
    suffix = next((s for s in SUFFIXES if node.name.lower().endswith(s)), "")
    name = node.name[: len(node.name) - len(suffix)]
    return Node(name, node.label, release=handle.release)


def _zip(node: Node) -> Node:
    handle = _Handle(node, lambda stream: checked_zip(stream, node.size))
    top = _top(node, handle)
    try:
        for member in handle.get().infolist():
            is_folder = member.filename.endswith(("/", "\\"))
            opener = None if is_folder else partial(lambda m: handle.get().open(m), member)
            entry = Node("", "", size=member.file_size, opener=opener, release=handle.release)
            top.graft(member.filename, entry)
    finally:
        handle.release()
    return top


def _decompressed(node: Node, module: str) -> Node:
    """Decompress a tar into a temporary file, since each seek in a compressed one starts over."""
    spool = tempfile.TemporaryFile()  # noqa: SIM115
    plain = Node(node.name, node.label, opener=lambda: _reopened(spool))
    weakref.finalize(plain, spool.close)
    with node.open() as packed, import_module(module).open(packed) as stream:
        try:
            while chunk := stream.read(limits.MIB):
                if not plain.size and chunk[257:262] != b"ustar":
                    raise Damaged("it is compressed, but not a tar archive. Decompress it yourself")
                plain.size += len(chunk)
                limits.check_expansion(node.size, plain.size)
                spool.write(chunk)
        except EOFError as error:
            raise Damaged("it is a truncated archive") from error
    spool.flush()
    return plain


def _reopened(spool: IO[bytes]) -> IO[bytes]:
    stream = open(spool.fileno(), "rb", closefd=False)  # noqa: SIM115
    stream.seek(0)
    return stream


def _tar(node: Node, plain: Node) -> Node:
    import tarfile

    handle = _Handle(plain, lambda stream: tarfile.TarFile(fileobj=stream))
    top, expanded = _top(node, handle), 0
    files: dict[str, tarfile.TarInfo] = {}
    try:
        for count, member in enumerate(handle.get(), 1):
            _check_count(count)
            # A hard link is another name for an earlier member. Symbolic links are left out.
            source = files.get(member.linkname, member) if member.islnk() else member
            if source.size < 0:
                raise Damaged("it is a damaged tar archive")
            expanded += source.size
            limits.check_expansion(node.size, expanded)
            if source.isfile():
                files[member.name] = source
                opener = partial(lambda m: handle.get().extractfile(m), source)
                entry = Node("", "", size=source.size, opener=opener, release=handle.release)
                top.graft(member.name, entry)
            elif source.isdir():
                top.graft(member.name, Node("", "", release=handle.release))
        if handle.get().offset + tarfile.BLOCKSIZE > plain.size:  # it ends with a block of zeros
            raise Damaged("it is a truncated tar archive")
    except tarfile.TarError as error:
        raise Damaged("it is a truncated or damaged tar archive") from error
    finally:
        handle.release()
    return top
