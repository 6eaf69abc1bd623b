"""The results of a run that is not over, kept so that an interrupted run can go on.

Each line holds one result under a digest of the cell, its files and the software that graded it. A
line is used again only if that digest is the same, and the file goes when the run is complete.
"""

from __future__ import annotations

import hashlib
import importlib.metadata
import json
import sys
from collections.abc import Iterator
from dataclasses import replace
from functools import cache
from pathlib import Path

from compat.errors import InputError
from compat.matrix import causes
from compat.matrix.cells import DEFAULT_TIMEOUT, Cell
from compat.matrix.results import FORMAT, NOT_RUN, Result, from_json

NAME = ".unfinished.jsonl"


@cache
def _software() -> list[str]:
    installed = (f"{each.name}=={each.version}" for each in importlib.metadata.distributions())
    return [sys.version, *sorted(installed)]


def _stamps(path: Path) -> Iterator[tuple[str, int, int]]:
    """A file's or folder's sizes and times. An old checkpoint's other files lie beside it."""
    beside = sorted(path.parent.glob("*")) if path.is_file() else sorted(path.rglob("*"))
    for file in filter(Path.is_file, beside):
        if path.is_dir() or file.name.startswith((path.name, "params.")):
            yield str(file), file.stat().st_size, file.stat().st_mtime_ns


def _digest(cell: Cell) -> str:
    stamps = list(_stamps(Path(cell.source.path))) if cell.source else []
    same_work = replace(cell, timeout=DEFAULT_TIMEOUT, command="")
    return hashlib.sha256(ascii([FORMAT, same_work, stamps, _software()]).encode()).hexdigest()


class Journal:
    def __init__(self, folder: Path) -> None:
        self._path = folder / NAME
        self._finished = dict(self._read())

    def _read(self) -> Iterator[tuple[str, Result]]:
        lines = self._path.read_bytes().splitlines() if self._path.is_file() else []
        for line in lines:
            try:
                digest, entry = json.loads(line)
                yield str(digest), from_json(entry)
            except (ValueError, TypeError):
                continue  # cut short by a kill, so that cell runs again

    def recall(self, cell: Cell) -> Result | None:
        return self._finished.get(_digest(cell)) if self._finished else None

    def record(self, cell: Cell, result: Result) -> None:
        """Keep a result, unless it may be the work of whatever interrupts the run."""
        is_untried = result.status == NOT_RUN and not result.passed
        if is_untried or result.cause in (causes.CRASHED, causes.TIMED_OUT):
            return
        try:
            self._path.parent.mkdir(parents=True, exist_ok=True)
            with self._path.open("a", encoding="utf-8") as file:
                file.write("\n" + json.dumps([_digest(cell), result.to_json()]))
        except OSError as error:
            raise InputError(f"Cannot write {self._path}: {error.strerror}.") from error

    def discard(self) -> None:
        self._path.unlink(missing_ok=True)
