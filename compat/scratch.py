"""Temporary folders, and clearing the folders and the processes that a killed run left.

Nothing is touched without proof that it is ours and that its owner is dead: a claim of this user's
that nobody holds locked. See the guest's `owned_folders`.
"""

from __future__ import annotations

import fcntl
import os
import tempfile
from contextlib import AbstractContextManager, suppress
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING

from rllib_compat_guest.owned_folders import CLAIM_SUFFIX, owned_folder, remove, short_parent

if TYPE_CHECKING:
    import psutil

#: The longest parent that leaves room for a folder of ours, one of Ray's in that, and its sockets.
_LONGEST_PARENT = 13


def scratch_folder() -> AbstractContextManager[Path]:
    """Return a context manager for a temporary folder that holds only files."""
    clear_leftovers()
    return owned_folder("rllib-compat-")


def process_folder() -> AbstractContextManager[Path]:
    """Return a context manager for the temporary home of a process that may start Ray."""
    clear_leftovers()
    return owned_folder("rc", short_parent(_LONGEST_PARENT))


def _was_started_in(process: psutil.Process, folder: Path) -> bool:
    """Whether a process has its home in this folder, or belongs to the Ray that runs there.

    Ray's agents and actors overwrite their variables with their name, so their open logs tell.
    """
    if process.name().startswith("ray::"):
        files = [os.path.realpath(it) for it in Path(f"/proc/{process.pid}/fd").iterdir()]
        return any(Path(file).is_relative_to(folder.resolve()) for file in files)
    return Path(process.environ().get("HOME", "")).is_relative_to(folder)


def _end_processes(folder: Path) -> None:
    import psutil

    ended = []
    for process in psutil.process_iter():
        with suppress(psutil.Error, OSError):
            is_another = process.uids().real == os.getuid() and process.pid != os.getpid()
            if is_another and _was_started_in(process, folder):
                process.kill()
                ended.append(process)
    psutil.wait_procs(ended, timeout=1)


def _clear(claim: Path) -> None:
    """Remove a claimed folder and end its processes. Raises BlockingIOError if its owner lives."""
    if claim.lstat().st_uid != os.getuid() or claim.is_symlink():
        return
    folder = claim.with_name(claim.name.removesuffix(CLAIM_SUFFIX))
    with claim.open("rb") as file:
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        inode = file.read()
        if not inode.isdigit():
            return
        # A folder that has taken the name since is somebody else's.
        if not os.path.lexists(folder) or folder.lstat().st_ino == int(inode):
            _end_processes(folder)
            remove(folder)
        claim.unlink()


@cache
def clear_leftovers() -> None:
    """Remove the folders and processes of killed runs. This happens once in each process."""
    for parent in {tempfile.gettempdir(), short_parent(_LONGEST_PARENT)}:
        for claim in Path(parent).glob(f"?*{CLAIM_SUFFIX}"):
            with suppress(OSError):  # Its owner lives, or another run has just cleared it.
                _clear(claim)
