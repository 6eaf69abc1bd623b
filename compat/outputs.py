"""Writing files and folders so that they appear whole or not at all."""

from __future__ import annotations

import errno
import fcntl
import os
import re
import shutil
import uuid
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from compat.errors import InputError

_PARTIAL = re.compile(r"\..*\.partial-[0-9a-f]{8}", re.DOTALL)
#: What a new file system holds at its top.
_OF_THE_VOLUME = "lost+found"


class FullDiskError(InputError):
    """There is no room for an output, or for the temporary files on the way to it."""


def _beside(path: Path) -> Path:
    """Return a hidden name on the same file system, so that the final rename is atomic."""
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"Cannot create the folder {path.parent}: {error.strerror}.") from error
    return path.with_name(f".{path.name}.partial-{uuid.uuid4().hex[:8]}")


def write_text(path: Path, text: str) -> None:
    """Write or replace a UTF-8 file in one step."""
    partial = _beside(path)
    try:
        partial.write_text(text, encoding="utf-8")
        os.replace(partial, path)
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror}.") from error
    finally:
        partial.unlink(missing_ok=True)


def local_folder(path: str | os.PathLike[str]) -> Path:
    """Return an output path with `~` expanded. Refuse a URI, which would become a folder `s3:`."""
    folder = Path(path).expanduser()
    if folder.parts[1:] and folder.parts[0].endswith(":"):
        raise InputError(f"Outputs go to a local folder, not to a {folder.parts[0]}// URI.")
    return folder


def _is_vacant(path: Path) -> bool:
    """Whether a folder holds only empty folders and the leftovers of unfinished runs."""
    return path.is_dir() and all(
        is_incidental(it.name) or (not it.is_symlink() and _is_vacant(it)) for it in path.iterdir()
    )


def require_vacant(path: Path) -> None:
    """Refuse an output path that holds anything."""
    try:
        is_taken = path.exists() and not _is_vacant(path)
    except OSError as error:
        raise InputError(f"Cannot use {path}: {error.strerror}.") from error
    if is_taken:
        raise InputError(f"{path} already exists. Name a new or empty folder, or remove it first.")


def is_incidental(name: str) -> bool:
    """Whether an entry of an output folder is neither the user's nor part of a result."""
    return name == _OF_THE_VOLUME or bool(_PARTIAL.fullmatch(name))


@contextmanager
def naming_full_disk(folder: Path | str) -> Iterator[None]:
    """Raise `FullDiskError` if the block, which writes to `folder`, fails for lack of space.

    Ray, Arrow and shutil each pass on only the words of the system's error.
    """
    try:
        yield
    except Exception as error:
        cause: BaseException | None = error
        while cause is not None and not isinstance(cause, FullDiskError):
            for words in map(os.strerror, (errno.ENOSPC, errno.EDQUOT)):
                if words in str(cause):
                    raise FullDiskError(
                        f"The disk that holds {folder} is full ({words}). "
                        "Make room, and run the same command again."
                    ) from error
            cause = cause.__cause__ or cause.__context__
        raise


@contextmanager
def _claimed(folder: Path) -> Iterator[None]:
    """Hold a folder's lock, which a killed process loses. Raises OSError if another has it."""
    descriptor = os.open(folder, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        yield
    finally:
        os.close(descriptor)


def clear_abandoned(path: Path) -> None:
    """Remove what killed runs left unfinished for this output, beside it or inside."""
    for folder in (path.parent, path):
        with suppress(OSError):
            for entry in list(folder.iterdir()):
                if entry.name.startswith(f".{path.name}.") and _PARTIAL.fullmatch(entry.name):
                    with suppress(OSError), _claimed(entry):
                        shutil.rmtree(entry)


def _must_stay(path: Path) -> bool:
    """Whether a folder cannot be replaced by a rename, as with a Docker volume."""
    return path.is_dir() and (
        os.path.ismount(path) or path == Path.cwd() or not os.access(path.parent, os.W_OK)
    )


def _move_entries(source: Path, target: Path) -> None:
    for entry in sorted(source.iterdir(), key=Path.is_file):
        if not is_incidental(entry.name):
            shutil.move(entry, target / entry.name)


def _swap(new: Path, path: Path, previous: Path) -> None:
    """Move whatever is at `path` to `previous`, and then `new` to `path`."""
    if not _must_stay(path):
        try:
            with suppress(FileNotFoundError):
                os.replace(path, previous)
        except OSError as error:
            if error.errno != errno.EBUSY:  # `ismount` misses a bind mount within a file system.
                raise
        else:
            os.replace(new, path)
            return
    previous.mkdir()
    _move_entries(path, previous)
    _move_entries(new, path)


@contextmanager
def new_folder(path: Path, *, replace: bool = False) -> Iterator[Path]:
    """Yield an empty folder, which becomes `path` only if the block ends without an error.

    A folder that must stay where it is gets the finished entries instead, one by one.
    """
    path = path.resolve()
    if not replace:
        require_vacant(path)
    clear_abandoned(path)
    neighbour = path / path.name if _must_stay(path) else path
    with naming_full_disk(path), ExitStack() as held:
        partial, previous = _beside(neighbour), _beside(neighbour)
        try:
            partial.mkdir()
        except OSError as error:
            raise InputError(f"Cannot write in {partial.parent}: {error.strerror}.") from error
        try:
            with suppress(OSError):  # Some network file systems have no locks.
                held.enter_context(_claimed(partial))
            yield partial
            if not replace:
                require_vacant(path)
            _swap(partial, path, previous)
        finally:
            if previous.exists() and not path.exists():
                os.replace(previous, path)
            shutil.rmtree(partial, ignore_errors=True)
            shutil.rmtree(previous, ignore_errors=True)
