"""Temporary folders that show whether their owner still lives.

Beside each folder lies a claim: a file that the owner keeps locked. The system ends a lock with its
process, however that dies, so a claim that can be locked is a dead owner's. `compat.scratch` clears
what such an owner left.
"""

from __future__ import annotations

import fcntl
import os
import shutil
import tempfile
from contextlib import contextmanager
from pathlib import Path
from typing import Iterator

CLAIM_SUFFIX = ".rllib-compat-claim"


def short_parent(longest: int) -> str:
    """The temporary folder, or /tmp if its path is longer. Ray's sockets need under 108 bytes."""
    default = tempfile.gettempdir()
    return default if len(default) <= longest or not os.path.isdir("/tmp") else "/tmp"


def remove(folder: Path) -> None:
    shutil.rmtree(folder, ignore_errors=True)
    if folder.exists():  # A copy of a read-only checkpoint is read-only too.
        for parent, _, _ in os.walk(folder):
            os.chmod(parent, 0o700)
        shutil.rmtree(folder, ignore_errors=True)


@contextmanager
def owned_folder(prefix: str, parent: str | None = None) -> Iterator[Path]:
    """A new temporary folder, which is removed after the block."""
    folder = Path(tempfile.mkdtemp(prefix=prefix, dir=parent))
    claim = folder.with_name(folder.name + CLAIM_SUFFIX)
    with claim.open("x") as file:
        try:
            fcntl.flock(file, fcntl.LOCK_EX)
            # Written under the lock, so that an empty claim is known to be one that is being made.
            file.write(str(folder.stat().st_ino))
            file.flush()
            yield folder
        finally:
            remove(folder)
            claim.unlink(missing_ok=True)
