"""Large files as memory maps, so that bytes which are never looked at are never read."""

from __future__ import annotations

import mmap
import shutil
import tempfile
from typing import IO


def map_file(file: IO[bytes]) -> memoryview:
    """The bytes of a file on disk. The view outlives the open file."""
    return memoryview(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ))


def map_copy(stream: IO[bytes]) -> memoryview:
    """The bytes of an archive's member or a remote file, by way of a nameless temporary file."""
    with tempfile.TemporaryFile() as spool:
        shutil.copyfileobj(stream, spool)
        spool.flush()
        return map_file(spool)


def release_pages(data: memoryview) -> None:
    """If these bytes are mapped, let go of those that were looked at. They can still be read."""
    if isinstance(data.obj, mmap.mmap):
        data.obj.madvise(mmap.MADV_DONTNEED)
