"""Git LFS pointers: the few lines of text that a clone has in place of a large file."""

from __future__ import annotations

import re
from pathlib import Path

from compat.errors import InputError

#: How a pointer starts. An editor may have put a byte order mark before it.
POINTER = rb"(\xef\xbb\xbf)?version https://git-lfs"
CAUSE = "it is a Git LFS pointer, not the file itself. Run `git lfs pull` in its repository"


def refuse_pointer(path: Path, head: bytes | None = None) -> None:
    """Raise InputError if the file is a pointer. `head` is its start, if that is already read."""
    if head is None:
        with path.open("rb") as file:
            head = file.read(64)
    if re.match(POINTER, head):
        raise InputError(f"Cannot read {path}: {CAUSE}.")
