"""The folder that holds built stacks.

Checkpoints embed the paths of the environment that wrote them. So the folder lies in the system's
temporary folder and is named by user id, never by user name. `RLLIB_COMPAT_CACHE` moves it.
"""

from __future__ import annotations

import fcntl
import hashlib
import os
import shutil
import tempfile
import weakref
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from compat.errors import StackError
from compat.outputs import new_folder

GUEST = Path(__file__).parent.parent / "guest" / "rllib_compat_guest"
#: The file that is written last in an environment.
STAMP = ".complete"


def cache_root() -> Path:
    """The cache folder, created if need be."""
    chosen = os.environ.get("RLLIB_COMPAT_CACHE")
    default = Path(tempfile.gettempdir()) / f"rllib-compat-{os.getuid()}"
    root = Path(chosen).expanduser().resolve() if chosen else default
    root.mkdir(mode=0o700, parents=True, exist_ok=True)
    # We run programs from here, and anyone can create a name in the temporary folder.
    if root.lstat().st_uid != os.getuid():
        raise StackError(f"{root} belongs to another user. Set RLLIB_COMPAT_CACHE to your own.")
    return root


def bytecode_variables() -> dict[str, str]:
    """Variables that keep bytecode in the cache, where the user wants none beside the sources.

    uv installs no bytecode. With none kept, each process compiles Ray and torch again, and takes
    three times as long to start.
    """
    if not os.environ.get("PYTHONDONTWRITEBYTECODE"):
        return {}
    return {"PYTHONDONTWRITEBYTECODE": "", "PYTHONPYCACHEPREFIX": str(_bytecode_folder())}


def _bytecode_folder() -> Path:
    return cache_root() / "tools" / "bytecode"


def packages_folder() -> Path:
    """uv's cache. It lies beside the stacks, since a hard link cannot leave its file system."""
    return cache_root() / "tools" / "packages"


def short_digest(*parts: str) -> str:
    return hashlib.sha256("\0".join(parts).encode()).hexdigest()[:10]


def guard(path: Path) -> FileLock:
    """A lock across processes, to hold while `path` is checked, built or removed."""
    path.parent.mkdir(parents=True, exist_ok=True)
    return FileLock(path.with_name(f".{path.name}.lock"))


def _use_file(folder: Path) -> Path:
    return folder.with_name(f".{folder.name}.use")


class Lease:
    """Keeps a folder from being removed, by any process, for as long as this object lives."""

    def __init__(self, folder: Path) -> None:
        folder.parent.mkdir(parents=True, exist_ok=True)
        descriptor = os.open(_use_file(folder), os.O_CREAT | os.O_RDWR, 0o600)
        self.end = weakref.finalize(self, os.close, descriptor)
        fcntl.flock(descriptor, fcntl.LOCK_SH)
        os.utime(descriptor)


def last_use(folder: Path) -> float:
    """When a lease on the folder was last taken."""
    return _use_file(folder).stat().st_mtime if _use_file(folder).exists() else 0


@contextmanager
def if_idle(folder: Path) -> Iterator[bool]:
    """Yield whether nobody builds or leases the folder. If so, nobody can until the block ends."""
    with ExitStack() as held:
        try:
            held.enter_context(guard(folder).acquire(timeout=0))
            use = held.enter_context(_use_file(folder).open("a"))
            fcntl.flock(use, fcntl.LOCK_EX | fcntl.LOCK_NB)
            is_idle = True
        except (Timeout, BlockingIOError):
            is_idle = False
        yield is_idle


def remove(folder: Path) -> None:
    """Remove a built folder with its bytecode. The stamp goes first, so no remnant seems whole."""
    (folder / STAMP).unlink(missing_ok=True)
    for each in (folder, _bytecode_folder() / folder.relative_to(folder.anchor)):
        shutil.rmtree(each, ignore_errors=True)


def guest_folder() -> Path:
    """Copy the guest into the cache, so that the source paths in pickled lambdas name nobody."""
    sources = {
        str(path.relative_to(GUEST.parent)): path.read_text(encoding="utf-8")
        for path in sorted(GUEST.rglob("*.py"))
    }
    folder = cache_root() / "guest" / short_digest(*sources, *sources.values())
    with guard(folder):
        if not all((folder / name).exists() for name in sources):
            with new_folder(folder, replace=True) as partial:
                for name, text in sources.items():
                    (partial / name).parent.mkdir(exist_ok=True)
                    (partial / name).write_text(text, encoding="utf-8")
    return folder


def _size(folder: Path, seen: set[int]) -> int:
    total = 0
    for parent, _, names in os.walk(folder):
        for status in (os.lstat(os.path.join(parent, name)) for name in names):
            if status.st_ino not in seen:
                seen.add(status.st_ino)
                total += status.st_size
    return total


def clean(*, dry_run: bool = False) -> dict[str, int]:
    """Remove what was built, except what is in use. Return each folder's bytes.

    A file that several stacks share counts once.
    """
    sizes: dict[str, int] = {}
    is_busy = False
    seen: set[int] = set()
    for kind in ("stacks", "pythons", "guest", "locks", "tools"):
        if kind != "stacks" and is_busy:  # A stack in use needs its Python and the guest.
            break
        for folder in sorted((cache_root() / kind).glob("[!.]*/")):
            with if_idle(folder) as is_idle:
                is_busy |= kind == "stacks" and not is_idle
                if is_idle:
                    sizes[f"{kind}/{folder.name}"] = _size(folder, seen)
                if is_idle and not dry_run:
                    remove(folder)
    return sizes
