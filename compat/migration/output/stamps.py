"""`migration-stamp.json`: what a result was made from, and what was written.

The next run keeps the result if the inputs are the same, and replaces it only if the folder is.
"""

from __future__ import annotations

import json
import os
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from compat import reading
from compat.errors import InputError, require_known_format
from compat.fixtures.store import sha256
from compat.migration import report
from compat.outputs import is_incidental, require_vacant

FORMAT = 1
FILE_NAME = "migration-stamp.json"
_NEXT_STEP = "Move it away or remove it, and run again; or name another output folder."


@dataclass(frozen=True)
class Stamp:
    """The inputs that a result was made from, and the digests of its files."""

    source: str  #: the checkpoint's absolute path, or its URI
    inputs: Mapping[str, str] | None  #: its fingerprint's digests, if it had any
    files: Mapping[str, str]  #: by relative path: a file's digest, or "folder"

    @classmethod
    def load(cls, folder: Path) -> Stamp | None:
        """Read a folder's stamp.

        None if it is vacant. Raises InputError if it has files and no stamp.
        """
        path = folder / FILE_NAME
        if not is_in(folder):
            if os.path.isfile(folder / report.FILE_NAME):
                raise InputError(
                    f"{folder} already exists, and has no {FILE_NAME}: an earlier rllib-compat "
                    "wrote it. Nothing shows that it is current, or that it is safe to replace. "
                    + _NEXT_STEP
                )
            require_vacant(folder)
            return None
        try:
            fields = json.loads(path.read_text(encoding="utf-8"))
            require_known_format(path, fields["format"], FORMAT)
            inputs = fields["inputs"] and dict(fields["inputs"])
            return cls(str(fields["source"]), inputs or None, dict(fields["files"]))
        except (OSError, ValueError, TypeError, KeyError) as error:
            raise InputError(
                f"{folder} holds a result whose {FILE_NAME} cannot be read ({error}). {_NEXT_STEP}"
            ) from error

    def require_intact(self, folder: Path) -> None:
        """Refuse a result that lacks something that was written. Files may have been added."""
        present = _contents(folder)
        _refuse_changes(
            folder, [name for name, it in self.files.items() if present.get(name) != it]
        )

    def require_replaceable(self, folder: Path, source: str) -> None:
        """Refuse unless the folder is exactly what was written, for this same checkpoint."""
        if self.source != _absolute(source):
            raise InputError(
                f"{folder} already exists, and was migrated from another path, {self.source}. "
                + _NEXT_STEP
            )
        differing = _contents(folder).items() ^ self.files.items()
        _refuse_changes(folder, sorted({name for name, _ in differing}))


def is_in(folder: Path) -> bool:
    """Whether the folder has a stamp."""
    return os.path.isfile(folder / FILE_NAME)


def write(folder: Path, source: str, inputs: Mapping[str, str] | None) -> None:
    """Stamp a finished result."""
    stamp = Stamp(_absolute(source), inputs, _contents(folder))
    text = json.dumps({"format": FORMAT, **vars(stamp)}, indent=2)
    (folder / FILE_NAME).write_text(text + "\n", encoding="utf-8")


def _absolute(source: str) -> str:
    return source if reading.is_uri(source) else os.path.realpath(source)


def _contents(folder: Path) -> dict[str, str]:
    contents = {}
    try:
        for path in sorted(folder.rglob("*")):
            if is_incidental(path.relative_to(folder).parts[0]):
                continue
            if path.is_symlink() or not (path.is_dir() or path.is_file()):
                content = "neither file nor folder"
            else:
                content = "folder" if path.is_dir() else sha256(path)
            contents[path.relative_to(folder).as_posix()] = content
    except OSError as error:
        raise InputError(f"Cannot read {error.filename}: {error.strerror}.") from error
    contents.pop(FILE_NAME, None)
    return contents


def _refuse_changes(folder: Path, names: list[str]) -> None:
    if names:
        shown = ", ".join(names[:3]) + (", ..." if len(names) > 3 else "")
        raise InputError(
            f"{folder} was changed after it was migrated ({shown}), so it is left alone. "
            f"{_NEXT_STEP}"
        )
