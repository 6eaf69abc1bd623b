"""A file or a folder to read, with one interface wherever it lies. `paths` opens them."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import IO

import numpy as np

from compat.errors import InputError
from compat.reading import limits
from compat.reading.limits import Damaged, OverLimit
from compat.reading.storage import memory_maps

#: What macOS and Windows leave beside other files, such as `._state.pkl` beside `state.pkl`.
_LITTER = re.compile(r"(?s)\._.*|\.DS_Store|Thumbs\.db|desktop\.ini|.*:Zone\.Identifier")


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
                    return (
                        memory_maps.map_file(stream) if self.local else memory_maps.map_copy(stream)
                    )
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
