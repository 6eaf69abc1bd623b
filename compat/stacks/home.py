"""The home folder of a user's command: the real one seen through links, plus Ray's private files.

The private Ray needs a file in the home folder that must not be left in the real one. But a script
still reads its own files below `~`, and Tune writes to `~/ray_results`.
"""

from __future__ import annotations

import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from compat.stacks.cache import Lease, cache_root, guard, if_idle, short_digest

#: Ray's own files, which are neither taken from the real home folder nor put there.
_PRIVATE = ("ray_bootstrap_config.yaml", ".ray")


def _is_link(entry: Path, real: Path) -> bool:
    return entry.is_symlink() and entry.readlink() == real / entry.name


def _link(real: Path, mirror: Path) -> None:
    mirror.mkdir(exist_ok=True)
    for entry in mirror.iterdir():
        if _is_link(entry, real) and not entry.exists():
            entry.unlink()
    for entry in real.glob("*"):
        link = mirror / entry.name
        if entry.name not in _PRIVATE and not (link.is_symlink() or link.exists()):
            link.symlink_to(entry)


def _hand_back(real: Path, mirror: Path, say: Callable[[str], None]) -> None:
    """Move what a command made at the top of its home folder to the real one."""
    for entry in sorted(mirror.iterdir()):
        place = real / entry.name
        if entry.name in _PRIVATE or _is_link(entry, real):
            continue
        if place.is_dir():
            say(f"{place} exists, so what the command wrote under that name stays in {entry}.")
            continue
        try:
            shutil.move(entry, place)
        except OSError as error:
            say(f"Cannot write {place} ({error}), so it stays in {entry}.")


@contextmanager
def mirrored_home(say: Callable[[str], None]) -> Iterator[Path]:
    """Yield the folder. It keeps its path, since Tune and checkpoints store paths below it."""
    real = Path.home()
    mirror = cache_root() / "homes" / short_digest(str(real))
    with guard(mirror):
        lease = Lease(mirror)
        _link(real, mirror)
    try:
        yield mirror
    finally:
        lease.end()
        with if_idle(mirror) as is_last:  # Another command may still be writing there.
            if is_last:
                _hand_back(real, mirror, say)
                _link(real, mirror)
