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
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any
from urllib.parse import quote, unquote, urlsplit

from compat.errors import InputError
from compat.reading.limits import Damaged
from compat.reading.storage.archives import open_archive
from compat.reading.storage.nodes import Node, naming

_URI = re.compile(r"[A-Za-z][A-Za-z0-9+.-]+://")
_RESERVED = re.compile(r"(con|prn|aux|nul|com\d|lpt\d)(\..*)?", re.IGNORECASE)
#: The names that RLlib and Tune give to a checkpoint's files.
_CHECKPOINT_FILE = re.compile(
    r"checkpoint-\d+.*|\w*state\.\w+|class_and_ctor_args\.pkl|(rllib_checkpoint|\w*metadata)\.json"
    r"|params\.\w+|.*\.tune_metadata|\.is_checkpoint"
)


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
