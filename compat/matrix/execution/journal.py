"""The results of a run that is not over, kept so that an interrupted run can go on.

Each line holds one result under its cell's fingerprint, which was taken before the cell ran. A line
is used again only if the fingerprint is the same, and the file goes when the run is complete.
"""

from __future__ import annotations

import json
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from compat import reading, stacks
from compat.errors import CompatError, InputError
from compat.fingerprints import Fingerprint, Fingerprinter
from compat.fixtures import Fixture
from compat.matrix import causes
from compat.matrix.cells import DEFAULT_TIMEOUT, Cell, CellKey, CellSource, Target
from compat.matrix.execution.interpreters import has_tensorflow
from compat.matrix.results import NOT_RUN, CellResult, from_json
from compat.stacks.venvs import lock_digest

NAME = ".unfinished.jsonl"
#: Of one line. A line in any other format, or in none, is passed over, and its cell runs again.
FORMAT = 1


def _lock_of(target: Target, *, tensorflow: bool) -> str | None:
    """Return the digest of a target's lock file, or None for the installed packages."""
    if target.stack is None and (not tensorflow or has_tensorflow()):
        return None
    stack = stacks.find_stack(target.stack or target.ray, additions=target.additions, tf=tensorflow)
    return lock_digest(stack, "tf" if tensorflow else None)


def _snapshot_of(source: CellSource) -> reading.Snapshot:
    if source.is_fixture:
        return reading.read(Fixture.open(Path(source.path)).source)
    return reading.read(source.address or source.path)


class Journal:
    """The finished cells of a run. Call `recall` before a cell runs, and `record` after."""

    def __init__(self, folder: Path, *, isolate: bool = False) -> None:
        self._path = folder / NAME
        self._isolate = isolate
        self._fingerprinter = Fingerprinter()
        self._finished = {result.key: (inputs, result) for inputs, result in self._read()}
        self._before: dict[CellKey, Fingerprint] = {}
        self._locks: dict[tuple[Target, bool], str | None] = {}

    def _read(self) -> Iterator[tuple[dict[str, str], CellResult]]:
        lines = self._path.read_bytes().splitlines() if self._path.is_file() else []
        for line in lines:
            try:
                entry = json.loads(line)
                if entry["format"] == FORMAT:
                    yield entry["inputs"], from_json(entry["result"])
            except (ValueError, TypeError, KeyError):
                continue  # cut short by a kill, so that cell runs again

    def _fingerprint(self, cell: Cell) -> Fingerprint:
        if cell.obstacle:
            return Fingerprint(None, cell.obstacle)
        source, imports = cell.source, list(cell.imports)
        saved_config = None
        stack = cell.target, cell.framework != "torch"
        try:
            if stack not in self._locks:
                self._locks[stack] = _lock_of(cell.target, tensorflow=stack[1])
            if source and cell.route == "stock":
                # Ray's own loader imports what the pickles and the config's texts name.
                snapshot = _snapshot_of(source)
                imports += [reference.module for reference in snapshot.references]
                saved_config = snapshot.config
        except CompatError as error:
            return Fingerprint(None, str(error))
        # What timed out is never kept, so the limit may be raised for the cells that are left.
        same_work = replace(cell, timeout=DEFAULT_TIMEOUT)
        return self._fingerprinter.take(
            (source.address or source.path) if source else None,
            is_fixture=bool(source and source.is_fixture),
            given=cell.arguments.get("given", {}),
            imports=imports,
            more=[same_work, self._locks[stack], self._isolate, saved_config],
        )

    def recall(self, cell: Cell) -> CellResult | None:
        """The cell's result from the unfinished run, if none of its inputs has changed."""
        now = self._before[cell.key] = self._fingerprint(cell)
        inputs, result = self._finished.get(cell.key, (None, None))
        return result if now.matches(inputs) else None

    def record(self, cell: Cell, result: CellResult) -> None:
        """Append a result, unless an interruption may have caused it, as with a crash."""
        is_untried = result.status == NOT_RUN and not result.passed
        if is_untried or result.cause in (causes.CRASHED, causes.TIMED_OUT):
            return
        inputs = self._before[cell.key].digests
        if not self._fingerprint(cell).matches(inputs):
            return  # Of an input that was edited meanwhile, nobody knows which version was read.
        entry = {"format": FORMAT, "inputs": inputs, "result": result.to_json()}
        try:
            self._path.parent.mkdir(parents=True, exist_ok=True)
            with self._path.open("a", encoding="utf-8") as file:
                file.write("\n" + json.dumps(entry))
        except OSError as error:
            raise InputError(f"Cannot write {self._path}: {error.strerror}.") from error

    def discard(self) -> None:
        self._path.unlink(missing_ok=True)
