"""Writing files and folders so that they appear whole or not at all."""

from __future__ import annotations

import os
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from compat.errors import InputError


def _beside(path: Path) -> Path:
    """A hidden name on the same file system, so that the final rename is atomic."""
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
    """An output folder as the user named it. A URI would turn into a local folder named `s3:`."""
    folder = Path(path).expanduser()
    if folder.parts[1:] and folder.parts[0].endswith(":"):
        raise InputError(f"Outputs go to a local folder, not to a {folder.parts[0]}// URI.")
    return folder


def require_vacant(path: Path) -> None:
    """Refuse an output path that holds anything."""
    try:
        is_taken = path.exists() and not (path.is_dir() and not any(path.iterdir()))
    except OSError as error:
        raise InputError(f"Cannot use {path}: {error.strerror}.") from error
    if is_taken:
        raise InputError(f"{path} already exists. Name a new or empty folder, or remove it first.")


def publish_folder(source: Path, path: Path, *, replace: bool = False) -> None:
    """Copy a finished folder to `path`, where it appears in one step."""
    with new_folder(path, replace=replace) as partial:
        shutil.copytree(source, partial, dirs_exist_ok=True)


@contextmanager
def new_folder(path: Path, *, replace: bool = False) -> Iterator[Path]:
    """Yield an empty folder, which becomes `path` only if the block ends without an error."""
    path = path.resolve()
    if not replace:
        require_vacant(path)
    partial, previous = _beside(path), _beside(path)
    try:
        partial.mkdir()
    except OSError as error:
        raise InputError(f"Cannot write in {path.parent}: {error.strerror}.") from error
    try:
        yield partial
        if not replace:
            require_vacant(path)
        elif path.exists():
            os.replace(path, previous)
        os.replace(partial, path)
    finally:
        if previous.exists() and not path.exists():
            os.replace(previous, path)
        shutil.rmtree(partial, ignore_errors=True)
        shutil.rmtree(previous, ignore_errors=True)
