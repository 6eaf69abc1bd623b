"""Files as bytes that go with a task, since no disk is shared. A URI goes as it is."""

from __future__ import annotations

import io
import shutil
import zipfile
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from compat import reading
from compat.errors import InputError
from compat.fixtures.store import Fixture
from compat.scratch import scratch_folder

#: The keywords of `compat.migrate` that name a file.
_FILE_OPTIONS = ("spaces", "config", "weight_map")


@dataclass(frozen=True)
class Parcel:
    """A zip archive and a path inside it, or with no archive a URI."""

    path: str
    data: bytes = b""

    @classmethod
    def of_folder(cls, folder: Path, inside: Path | None = None) -> Parcel:
        buffer = io.BytesIO()
        with zipfile.ZipFile(buffer, "w", strict_timestamps=False) as archive:
            for file in sorted(folder.rglob("*")):
                archive.write(file, file.relative_to(folder))
        return cls((inside or folder).relative_to(folder).as_posix(), buffer.getvalue())

    def fetch(self, into: Path) -> str:
        """Put the content into a folder, and return its path.

        A task does this itself, since its worker's private home folder has no credentials.
        """
        if not self.data:
            into.mkdir()
            return str(reading.copy_into(reading.latest(self.path), into))
        with zipfile.ZipFile(io.BytesIO(self.data)) as archive:
            archive.extractall(into)
        return str(into / self.path)


def _of_files(files: list[Path], *, is_folder: bool) -> Parcel:
    with scratch_folder() as scratch:
        try:
            copies = [Path(shutil.copyfile(file, scratch / file.name)) for file in files]
        except OSError as error:
            raise InputError(f"Cannot read {error.filename}: {error.strerror}.") from error
        return Parcel.of_folder(scratch, None if is_folder else copies[0])


def of_source(path: str, *, is_fixture: bool) -> Parcel:
    """A fixture, or a checkpoint with its trial's config."""
    if is_fixture:
        fixture = Fixture.open(Path(path))
        if not fixture.is_packed:
            return Parcel.of_folder(fixture.folder)
        return _of_files(fixture.files, is_folder=True)
    if reading.is_uri(path):
        return Parcel(path)
    with scratch_folder() as scratch:
        inside = reading.copy_into(reading.latest(path), scratch)
        return Parcel.of_folder(scratch, inside)


def pack_options(given: Mapping[str, Any]) -> dict[str, Any]:
    """Migration's keywords, with a parcel in place of each file."""
    files = {name: given[name] for name in _FILE_OPTIONS if isinstance(given.get(name), str | Path)}
    return {**given, **{n: _of_files([Path(it)], is_folder=False) for n, it in files.items()}}


def unpack_options(given: Mapping[str, Any], into: Path) -> dict[str, Any]:
    """The same keywords, with files on this machine."""
    return {
        name: value.fetch(into / name) if isinstance(value, Parcel) else value
        for name, value in given.items()
    }
