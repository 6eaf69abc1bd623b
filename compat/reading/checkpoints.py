"""The ways in: find checkpoints, read one, or load a single file."""

from __future__ import annotations

import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from compat.reading import decoding, limits
from compat.reading.assembly import snapshot_of
from compat.reading.files import Node, naming, open_path, safe_name
from compat.reading.finding import Found, find_all
from compat.reading.snapshot import Location, Snapshot
from compat.reading.unpickle import Findings


@dataclass(frozen=True)
class Checkpoint:
    """A checkpoint that was found and not yet read."""

    _found: Found

    @property
    def location(self) -> Location:
        """Where it is."""
        return self._found.location

    def read(self) -> Snapshot:
        """Its snapshot. Raises InputError if this checkpoint is damaged or incomplete."""
        return snapshot_of(self._found)


def find(path: str | os.PathLike[str]) -> list[Checkpoint]:
    """Every checkpoint at or below `path`, in numeric order. Raises InputError if there is none."""
    return [Checkpoint(found) for found in find_all(path)]


def latest(path: str | os.PathLike[str]) -> Checkpoint:
    """`path` itself if it is a checkpoint, else the one inside it with the highest number."""
    everything = find_all(path)
    if everything[0].is_top:
        return Checkpoint(everything[0])
    return Checkpoint(max(reversed(everything), key=lambda f: (f.number, f.error is None)))


def read(path: str | os.PathLike[str]) -> Snapshot:
    """Read a checkpoint as plain data, running and importing nothing that it names.

    `path` is a checkpoint's folder, any file in it, a Tune trial or experiment folder, a zip or tar
    archive, or a URI. Where it holds several checkpoints, the one with the highest number is read.
    """
    return latest(path).read()


def load_pickle(path: str | os.PathLike[str]) -> Any:
    """The value in one pickle, torch or msgpack file, with stand-ins for code and objects."""
    return decoding.load(open_path(path), Findings())


@contextmanager
def on_disk(checkpoint: Checkpoint) -> Iterator[Path]:
    """The local path to give Ray's own restore call. What is not local is copied for the block."""
    found = checkpoint._found
    if found.error:
        raise found.error
    files = list(found.folder.walk()) if found.layout != "single" else [found.state]
    if found.restore_target.local and not any(
        f and f.local and "\\" in f.local.name for f in files
    ):
        yield found.restore_target.local
        return
    with tempfile.TemporaryDirectory(prefix="rllib-compat-") as scratch:
        folder = Path(scratch, safe_name(found.folder.name))
        try:
            _copy(found.folder, folder, 0 if found.layout == "single" else limits.FOLDER_DEPTH)
        finally:
            found.folder.release()
        is_folder = found.restore_target is found.folder
        yield folder if is_folder else folder / _file_name(found.restore_target.name)


def _file_name(name: str) -> str:
    """Ray looks files up by name, so keep any name that cannot lead elsewhere."""
    is_harmless = name not in ("", ".", "..") and not set(name) & set("/\\:\0")
    return name if is_harmless else safe_name(name)


def _copy(folder: Node, target: Path, depth: int) -> None:
    with naming(folder):
        target.mkdir()
    for node in folder.children.values():
        if node.is_file:
            with (
                naming(node),
                node.open() as data,
                open(target / _file_name(node.name), "xb") as out,
            ):
                shutil.copyfileobj(data, out)
        elif depth:
            _copy(node, target / _file_name(node.name), depth - 1)
