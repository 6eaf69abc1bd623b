"""One view of files and folders, whether they are on disk, in an archive or behind a URI.

fsspec offers the same view, and is not used. It has no bound on what an archive expands to, takes
members' names as they come, and needs another package for each cloud. pyarrow, which Ray needs
anyway, opens URIs with the options and credentials that Tune wrote them with.
"""

from __future__ import annotations

import hashlib
import os
import posixpath
import re
import stat
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import cached_property, partial
from pathlib import Path
from typing import IO, Any
from urllib.parse import quote, unquote, urlsplit

import numpy as np

from compat.errors import InputError
from compat.reading import limits, mapping
from compat.reading.limits import Damaged, OverLimit

_URI = re.compile(r"[A-Za-z][A-Za-z0-9+.-]+://")
_RESERVED = re.compile(r"(con|prn|aux|nul|com\d|lpt\d)(\..*)?", re.IGNORECASE)
#: What macOS and Windows leave beside other files, such as `._state.pkl` beside `state.pkl`.
_LITTER = re.compile(r"(?s)\._.*|\.DS_Store|Thumbs\.db|desktop\.ini|.*:Zone\.Identifier")
#: The names that RLlib and Tune give to a checkpoint's files.
_CHECKPOINT_FILE = re.compile(
    r"checkpoint-\d+.*|\w*state\.\w+|class_and_ctor_args\.pkl|(rllib_checkpoint|\w*metadata)\.json"
    r"|params\.\w+|.*\.tune_metadata|\.is_checkpoint"
)


class Node:
    """A file, if it has an `opener`, or else a folder. Folders are listed when first looked in."""

    def __init__(
        self,
        name: str,
        label: str,
        *,
        above: Callable[[], Node | None] = lambda: None,
        local: Path | None = None,
        size: int = 0,
        opener: Callable[[], IO[bytes]] | None = None,
        lister: Callable[[Node], Iterable[Node]] = lambda folder: (),
        release: Callable[[], None] = lambda: None,
    ) -> None:
        self.name = name
        self.label = label  #: the path, for people
        self.local = local
        self.size = size
        self.opener = opener
        self.above = above
        self.release = release  #: closes the archive that holds it, until the next read
        self._lister = lister

    @property
    def is_file(self) -> bool:
        """Whether it has bytes rather than children."""
        return self.opener is not None

    @cached_property
    def parent(self) -> Node | None:
        """The folder that holds it."""
        return self.above()

    @cached_property
    def children(self) -> dict[str, Node]:
        """What a folder holds. Names with backslashes, as Windows archives leave, are paths."""
        children: dict[str, Node] = {}
        with naming(self):
            listed = sorted(self._lister(self), key=lambda node: node.name)
        self.__dict__["children"] = children
        for node in listed:
            if "\\" not in node.name and not _is_litter(node.name, node):
                children[node.name] = node
        for node in listed:
            if "\\" in node.name and node.is_file:
                self.graft(node.name, node)
        return children

    def graft(self, path: str, node: Node) -> None:
        """Put a node at a relative path. No spelling of the path leads above this folder."""
        parts = [part for part in re.split(r"[/\\]", path) if part not in ("", ".", "..")]
        if len(parts) > limits.FOLDER_DEPTH:
            raise OverLimit(f"its folders nest past the limit of {limits.FOLDER_DEPTH} levels")
        folder = self
        for part in parts[:-1]:
            folder = folder._adopt(part, Node(part, "", release=node.release))
        if parts and not _is_litter(parts[-1], node):
            folder._adopt(parts[-1], node)

    def _adopt(self, name: str, node: Node) -> Node:
        present = self.children.get(name)
        if present is not None and not present.is_file and not node.is_file:
            return present
        node.name, node.label, node.above = name, f"{self.label}/{name}", lambda: self
        self.children[name] = node
        return node

    def at(self, *parts: str) -> Node | None:
        """What lies at a path below this folder."""
        node: Node | None = self
        for part in parts:
            node = node.children.get(part) if node else None
        return node

    def file(self, *names: str) -> Node | None:
        """The first of these files that the folder holds."""
        return next((n for name in names if (n := self.children.get(name)) and n.is_file), None)

    def folders(self) -> list[Node]:
        """The folders in this folder."""
        return [node for node in self.children.values() if not node.is_file]

    @property
    def identity(self) -> object:
        """The same for a folder and for every link to it."""
        return os.path.realpath(self.local) if self.local else self

    def walk(self, depth: int = 8, seen: set[object] | None = None) -> Iterator[Node]:
        """This file, or the files below this folder."""
        seen = set() if seen is None else seen
        if self.is_file:
            yield self
        elif depth and self.identity not in seen:
            seen.add(self.identity)
            for node in self.children.values():
                yield from node.walk(depth - 1, seen)

    def open(self) -> IO[bytes]:
        """The file, for reading."""
        if self.opener is None:
            raise Damaged("it is a folder, where a file was expected")
        return self.opener()

    def head(self, count: int = 512) -> bytes:
        """The first bytes."""
        with naming(self), self.open() as stream:
            return stream.read(count)

    def read(self, limit: int = limits.FILE_BYTES, *, skim: bool = False) -> memoryview:
        """All the bytes, in memory once. With `skim`, a large file is mapped instead."""
        with naming(self):
            if self.size > limit:
                raise OverLimit(f"its {self.size:,} bytes are over the limit of {limit:,}")
            if skim and self.size > limits.SKIM_BYTES:
                with self.open() as stream:
                    return mapping.map_file(stream) if self.local else mapping.map_copy(stream)
            data, filled = np.empty(self.size, np.uint8).data, 0
            with self.open() as stream:
                while chunk := stream.read(min(limits.MIB, self.size - filled)):
                    data[filled : filled + len(chunk)] = chunk
                    filled += len(chunk)
            return data[:filled].toreadonly()


def _is_litter(name: str, node: Node) -> bool:
    return node.is_file and bool(_LITTER.fullmatch(name))


@contextmanager
def naming(node: Node) -> Iterator[None]:
    """Turn whatever goes wrong with a file into an error that names it.

    This is where reading ends: a file may hold any structure, and libraries fail in many ways.
    """
    try:
        yield
    except Damaged as error:
        raise InputError(f"Cannot read {node.label}: {error}.") from error
    except InputError:
        raise
    except MemoryError as error:
        raise InputError(f"Cannot read {node.label}: it does not fit in memory.") from error
    except OSError as error:
        raise InputError(f"Cannot read {node.label}: {error.strerror or error}.") from error
    except Exception as error:
        cause = f"{type(error).__name__}: {str(error)[:200]}"
        raise InputError(
            f"Cannot read {node.label}: it is damaged, or not laid out as RLlib does ({cause})."
        ) from error


def open_path(path: str | os.PathLike[str]) -> Node:
    """The file or folder at a path or URI. A path may go on inside an archive."""
    text = os.fspath(path)
    if _URI.match(text):
        return _open_uri(text)
    label = os.path.expanduser(text)
    try:
        if "\\" in label and not os.path.lexists(label):
            label = label.replace("\\", "/")
        if label:
            return _open_local(label)
    except ValueError:
        pass
    raise InputError(f"Expected the path of a checkpoint, but got {text!r}.")


def _open_local(label: str) -> Node:
    from compat.reading.archives import open_archive

    whole = Path(label)
    try:
        start = next(path for path in (whole, *whole.parents) if os.path.exists(path))
        node: Node | None = _local(_home(start), str(start))
        if start == whole and node is None:
            raise InputError(f"Cannot read {label}: it is neither a file nor a folder.")
        if start != whole:
            archive = open_archive(node) if node and node.is_file else None
            node = archive.at(*whole.relative_to(start).parts) if archive else None
            if node is None:
                os.stat(whole)
    except (FileNotFoundError, NotADirectoryError, StopIteration):
        node = None
    except OSError as error:
        raise InputError(f"Cannot read {label}: {error.strerror}.") from error
    if node is None:
        raise InputError(f"Cannot read {label}: there is no such file or folder.")
    return node


def _home(path: Path) -> Path:
    """The absolute path at which a file lies among the other files of its checkpoint.

    A link may be a shortcut to such a file. Or it may stand in the file's place, and lead to a
    store where contents have other names, as in the caches of Hugging Face, DVC and git-annex.
    """
    if not path.is_file():
        return path.resolve()
    home = path = path.parent.resolve() / path.name
    while path.is_symlink():
        target = path.parent / path.readlink()
        path = target.parent.resolve() / target.name
        if _CHECKPOINT_FILE.fullmatch(path.name):
            home = path
    return home


def _local(path: Path, label: str, parent: Node | None = None) -> Node | None:
    """None for what is neither file nor folder: a pipe, a device, a broken link."""
    try:
        status = path.stat()
    except OSError:  # a checkpoint that is gone must not be passed over in silence
        is_lost = path.name.startswith("checkpoint_") and os.path.islink(path)
        return Node(path.name, label, above=lambda: parent) if is_lost else None

    def above() -> Node | None:
        if parent or path.parent == path:
            return parent
        shown = os.path.normpath(os.path.join(label, ".."))
        same = os.path.realpath(shown) == str(path.parent)
        return _local(path.parent, shown if same else str(path.parent))

    if stat.S_ISDIR(status.st_mode):
        return Node(path.name, label, above=above, local=path, lister=_list_local)
    if not stat.S_ISREG(status.st_mode):
        return None
    opener: Callable[[], Any] = partial(open, path, "rb")
    return Node(path.name, label, above=above, local=path, size=status.st_size, opener=opener)


def _list_local(folder: Node) -> Iterator[Node]:
    assert folder.local is not None
    for name in os.listdir(folder.local):
        if node := _local(folder.local / name, str(Path(folder.label, name)), folder):
            yield node


def _open_uri(uri: str) -> Node:
    from pyarrow import fs

    with naming(Node(uri, uri.partition("?")[0])):
        try:
            system, path = fs.FileSystem.from_uri(uri)
        except (ValueError, ImportError) as error:
            raise Damaged(f"pyarrow.fs cannot open it ({error})") from error
        if isinstance(system, fs.LocalFileSystem):
            return _open_local(path)
        return remote(system, path.rstrip("/"), _uri_label(uri))


def is_uri(path: str) -> bool:
    """Whether a path names something behind pyarrow.fs, which other machines may reach too."""
    return bool(_URI.match(path)) and not path.startswith("file:")


def _uri_label(uri: str) -> str:
    """A URI for people: without its options and its secret key, and with nothing escaped."""
    parts = urlsplit(uri)
    host = parts.netloc.rpartition("@")[2] if parts.password else parts.netloc
    return f"{parts.scheme}://{host}{unquote(parts.path)}".rstrip("/")


def address_of(label: str, searched: str) -> str:
    """What opens something again that was found by searching a path or URI."""
    if not is_uri(searched):
        return label
    path = label.partition("://")[2].partition("/")[2]
    return urlsplit(searched)._replace(path=f"/{quote(path)}").geturl()


def remote(system: Any, path: str, label: str) -> Node:
    """The file or folder at a path of a pyarrow file system."""
    from pyarrow import fs

    from compat.reading.archives import open_archive

    def make(info: Any, label: str, parent: Node | None = None) -> Node:
        def above() -> Node | None:
            outer = posixpath.dirname(info.path)
            if parent or outer in ("", info.path):
                return parent
            return make(fs.FileInfo(outer, fs.FileType.Directory), label.rpartition("/")[0])

        def lister(folder: Node) -> Iterator[Node]:
            for entry in system.get_file_info(fs.FileSelector(info.path)):
                yield make(entry, f"{label}/{entry.base_name}", folder)

        if info.type == fs.FileType.File:
            opener = partial(system.open_input_file, info.path)
            return Node(info.base_name, label, above=above, size=info.size, opener=opener)
        return Node(info.base_name, label, above=above, lister=lister)

    inside: list[str] = []  # the path may go on inside an archive
    info = system.get_file_info(path)
    while info.type == fs.FileType.NotFound and "/" in info.path:
        inside.insert(0, info.base_name)
        info = system.get_file_info(posixpath.dirname(info.path))
    node: Node | None = make(info, label.rsplit("/", len(inside))[0])
    if node and inside:
        archive = open_archive(node) if node.is_file else None
        node = archive and archive.at(*inside)
    if node is None or info.type == fs.FileType.NotFound:
        raise InputError(f"Cannot read {label}: there is no such file or folder.")
    return node


def safe_name(text: str) -> str:
    """A name for one file or folder that stays in its folder on any system.

    An ordinary name comes back as it is. Any other gets a digest, so that names stay distinct.
    """
    name = re.sub(r"[^\w.,=+@ -]", "_", text)[:200].strip(". ")
    if name == text and name and not _RESERVED.fullmatch(name) and len(name.encode()) < 250:
        return name
    return f"{name[:50].replace('.', '_')}-{hashlib.sha256(ascii(text).encode()).hexdigest()[:8]}"
