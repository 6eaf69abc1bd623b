"""The package's entry points: finding checkpoints, reading one, and copying one to disk."""

from __future__ import annotations

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from compat.reading import file_contents, limits, trial_log
from compat.reading.discovery import (
    TUNE_METADATA,
    Found,
    config_files,
    enclosing,
    find_all,
    trial_folders,
)
from compat.reading.formats.assembly import snapshot_of
from compat.reading.pickles.unpickler import Findings
from compat.reading.snapshot import Location, Snapshot
from compat.reading.storage.nodes import Node, naming
from compat.reading.storage.paths import address_of, open_path, safe_name

_MARKERS = (TUNE_METADATA, ".is_checkpoint")


@dataclass(frozen=True)
class Checkpoint:
    """A checkpoint that was found and not yet read."""

    _found: Found
    _searched: str

    @property
    def address(self) -> str:
        """A path or URI that opens just this checkpoint. It keeps a URI's options."""
        return address_of(self.location.path, self._searched)

    @property
    def location(self) -> Location:
        """Where it is."""
        return self._found.location

    def read(self, *, skim: bool = False) -> Snapshot:
        """Read the snapshot. Raises InputError if the checkpoint is damaged or incomplete.

        With `skim`, large files are mapped and not read, so they must not change while the
        snapshot is in use.
        """
        return snapshot_of(self._found, skim=skim)

    def logged_seconds(self) -> dict[int, float]:
        """Return the training time at each iteration, as far as its trial's log tells."""
        try:
            return trial_log.seconds_by_iteration(self._found)
        finally:
            self._found.folder.release()


def find(path: str | os.PathLike[str]) -> list[Checkpoint]:
    """Find every checkpoint at or below `path`, in numeric order. Raises InputError if none."""
    return [Checkpoint(found, os.fspath(path)) for found in find_all(path)]


def latest(path: str | os.PathLike[str]) -> Checkpoint:
    """Return the checkpoint at `path`, or else the one below it with the highest number."""
    everything = find_all(path)
    last = max(reversed(everything), key=lambda found: (found.number, found.error is None))
    return Checkpoint(everything[0] if everything[0].is_top else last, os.fspath(path))


def read(path: str | os.PathLike[str]) -> Snapshot:
    """Read a checkpoint as plain data, running and importing nothing that it names.

    Args:
        path: A checkpoint's folder, any file in it, a Tune trial or experiment folder, a zip or tar
            archive, or a URI. Of several checkpoints, the one with the highest number is read.

    Returns:
        The snapshot: the config, the counters, and each policy's weights, spaces, filter and
        optimizer state. Code and objects in it are inert stand-ins.

    Raises:
        InputError: There is no checkpoint, or it is damaged, incomplete or over a limit.
    """
    return latest(path).read()


def load_pickle(path: str | os.PathLike[str]) -> Any:
    """Load one pickle, torch or msgpack file, with stand-ins for code and objects."""
    return file_contents.load(open_path(path), Findings())


@contextmanager
def on_disk(checkpoint: Checkpoint) -> Iterator[Path]:
    """Yield a local path for Ray's restore call. A remote or packed checkpoint is copied first."""
    found = checkpoint._found
    if found.error:
        raise found.error
    files = list(found.folder.walk()) if found.layout != "single" else [found.state]
    if found.restore_target.local and not any(
        f and f.local and "\\" in f.local.name for f in files
    ):
        yield found.restore_target.local
        return
    from compat.scratch import scratch_folder  # It needs POSIX, and plain reading does not.

    with scratch_folder() as scratch:
        yield copy_into(checkpoint, scratch)


def copy_into(checkpoint: Checkpoint, parent: Path) -> Path:
    """Copy a checkpoint, with its trial's config and times, and return its path in `parent`.

    A part of an algorithm's checkpoint comes with the whole, which has its config and filter.
    """
    found = checkpoint._found
    if found.error:
        raise found.error
    whole = enclosing(found.folder) or found
    trial = parent / safe_name(whole.folder.parent.name if whole.folder.parent else "trial")
    folder = trial / _file_name(whole.folder.name)
    try:
        trial.mkdir()
        _copy_own_files(whole, folder)
        for file in next(filter(None, map(config_files, trial_folders(whole))), []):
            _copy(file, trial / file.name, 0)
        trial_log.copy_times(whole, trial)
    finally:
        found.folder.release()
    inside = found.restore_target.label.removeprefix(whole.folder.label).split("/")
    return folder.joinpath(*map(_file_name, filter(None, inside)))


def _copy_own_files(found: Found, target: Path) -> None:
    """Copy only this checkpoint's files, since a one-file checkpoint may share its folder."""
    if found.layout != "single" or found.state is None:
        _copy(found.folder, target, limits.FOLDER_DEPTH)
        return
    target.mkdir()
    for name, node in found.folder.children.items():
        if name == found.state.name or name.endswith(_MARKERS):
            _copy(node, target / _file_name(name), 0)


def _file_name(name: str) -> str:
    """Return a safe file name. Ray looks files up by name, so a harmless one stays as it is."""
    is_harmless = name not in ("", ".", "..") and not set(name) & set("/\\:\0")
    return name if is_harmless else safe_name(name)


def _copy(node: Node, target: Path, depth: int) -> None:
    with naming(node):
        if node.is_file:
            with node.open() as data, open(target, "xb") as out:
                shutil.copyfileobj(data, out)
        elif depth:
            target.mkdir()
            for child in node.children.values():
                _copy(child, target / _file_name(child.name), depth - 1)
