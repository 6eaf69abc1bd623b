"""The result of a cell, and `results.json`."""

from __future__ import annotations

import dataclasses
import json
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, Final, Literal, TypedDict

from compat.errors import InputError, require_known_format
from compat.matrix import causes
from compat.matrix.cells import Cell, CellKey
from compat.migration.report import FILE_NAME as REPORT

FORMAT = 1
Status = Literal["passed", "failed", "not run"]
PASSED: Final = "passed"
FAILED: Final = "failed"
NOT_RUN: Final = "not run"
_ERROR_LIMIT, _LOG_LIMIT = 1500, 6000
#: Fields that the first results of this format lack. They are written only if they are known.
_ADDED_LATER = ("api", "finished")


class CellOutcome(TypedDict, total=False):
    """What a worker reports of a cell. `result_of` makes a `CellResult` of it."""

    status: Status
    stage: str  #: the one that failed
    passed: list[str]
    cause: str  #: if it is left out, `causes` works it out from the error
    error: str | None
    reason: str | None
    traceback: str
    caveats: list[str]
    output: str  #: the end of what the worker printed
    seconds: float
    versions: dict[str, str]


@dataclass(frozen=True)
class CellResult:
    """The result of grading one cell, as `results.json` stores it."""

    kind: str
    stack: str
    scenario: str
    target: str
    route: str
    status: Status
    stage: str | None = None  #: the one that failed
    cause: str | None = None
    error: str | None = None
    reason: str | None = None  #: why the cell was not run, or not in full
    passed: tuple[str, ...] = ()  #: the stages that passed
    caveats: tuple[str, ...] = ()
    path: str | None = None
    #: The `--import` and `--set` values, and the like, that migration was given.
    given: Mapping[str, Any] = field(default_factory=dict)
    written_by: Mapping[str, str] = field(default_factory=dict)
    versions: Mapping[str, str] = field(default_factory=dict)  #: of the worker that graded it
    command: str = ""
    seconds: float = 0.0
    log: str = ""
    api: str | None = None  #: that it was written on
    finished: str | None = field(default=None, compare=False)  #: when, in ISO 8601

    @property
    def key(self) -> CellKey:
        return CellKey(self.kind, self.route, self.stack, self.scenario, self.target)

    @property
    def family(self) -> str:
        """Its scenario, without the suffix that marks the API that was not the default."""
        return self.scenario.removesuffix(f"-{self.api}api")

    @property
    def row(self) -> str:
        """Its row in a table: one scenario on one API, whichever was the release's default."""
        return self.scenario if self.api is None else f"{self.family}, {self.api} API"

    @property
    def verdict(self) -> tuple[str, str | None, str | None]:
        """What expectations and diffs compare."""
        return self.status, self.stage, self.cause

    @property
    def summary(self) -> str:
        return describe_verdict(*self.verdict)

    @property
    def is_no(self) -> bool:
        """Whether it counts against the exit status: it failed, or not one stage passed."""
        return self.status == FAILED or (self.status == NOT_RUN and not self.passed)

    def to_json(self) -> dict[str, Any]:
        fields = dataclasses.asdict(self).items()
        return {name: it for name, it in fields if it is not None or name not in _ADDED_LATER}


def describe_verdict(status: str, stage: str | None, cause: str | None) -> str:
    return status + (f" at {stage}" if stage else "") + (f": {cause}" if cause else "")


def _shorten(text: str, limit: int) -> str:
    """Keep both ends, and replace what UTF-8 cannot hold."""
    if len(text) > limit:
        text = f"{text[: limit // 3]}\n[...]\n{text[-(limit * 2 // 3) :]}"
    return text.encode(errors="backslashreplace").decode()


def _unless_too_large(cell: Cell, outcome: CellOutcome) -> CellOutcome:
    """Turn a failure into "not run" if the config asks for more than a worker has."""
    lacked = outcome.get("cause") == causes.TIMED_OUT or "GPU" in (outcome.get("error") or "")
    if cell.demands.fit or outcome["status"] != FAILED or not lacked:
        return outcome
    reason = f"Its config asks for more than a worker has: {outcome['error']}"
    return {
        **outcome,
        "status": NOT_RUN,
        "cause": causes.TOO_LARGE,
        "reason": reason,
        "error": None,
    }


def result_of(cell: Cell, outcome: CellOutcome) -> CellResult:
    """Join a cell with what its worker reported, and name the cause."""
    outcome = _unless_too_large(cell, outcome)
    status = outcome["status"]
    error, reason = outcome.get("error") or None, outcome.get("reason") or None
    log = "\n".join(filter(None, [outcome.get("output"), outcome.get("traceback")]))
    cause = outcome.get("cause")
    if cause is None and status == FAILED:
        cause = causes.of_failure(
            cell.kind, outcome["stage"], error or "", outcome.get("traceback") or ""
        )
        if cell.source and (cell.route == "migrated" or Path(cell.source.path, REPORT).is_file()):
            cause = causes.after_migration(cause, cell.route)
    elif cause is None and status == NOT_RUN:
        cause = causes.of_not_run(reason or "")
    return CellResult(
        **cell.key._asdict(),
        status=status,
        stage=outcome["stage"] if status == FAILED else None,
        cause=cause,
        error=error and _shorten(error, _ERROR_LIMIT),
        reason=reason and _shorten(reason, _ERROR_LIMIT),
        passed=tuple(outcome.get("passed") or ()),
        caveats=tuple(outcome.get("caveats") or ()),
        path=cell.source.path if cell.source else None,
        given=cell.arguments.get("given", {}),
        written_by=cell.written_by,
        api=cell.api,
        versions=outcome.get("versions", {}),
        command=cell.command,
        seconds=round(outcome.get("seconds", 0.0), 2),
        log="" if status == PASSED else _shorten(log, _LOG_LIMIT),
        finished=datetime.now(UTC).isoformat(timespec="seconds"),
    )


def in_order(results: Iterable[CellResult]) -> list[CellResult]:
    return sorted(results, key=lambda result: result.key.order)


def to_document(results: Iterable[CellResult]) -> dict[str, Any]:
    """The content of `results.json`."""
    return {"format": FORMAT, "cells": [result.to_json() for result in in_order(results)]}


def from_json(entry: Any) -> CellResult:
    """One entry of `cells`. Fields that this version does not know are left out."""
    if not isinstance(entry, dict):
        raise ValueError(f"a cell must be an object, but found {entry!r:.60}")
    for name in (*CellKey._fields, "status"):
        if not isinstance(entry.get(name), str):
            raise ValueError(f"a cell must have the text {name!r}, but found {entry!r:.120}")
    if entry["status"] not in (PASSED, FAILED, NOT_RUN):
        raise ValueError(f"{entry['status']!r} is not a status")
    names = {each.name for each in dataclasses.fields(CellResult)}
    known = {name: value for name, value in entry.items() if name in names and value is not None}
    known |= {name: tuple(value) for name, value in known.items() if isinstance(value, list)}
    return CellResult(**known)


def require_format(found: Any, supported: int, path: Path) -> None:
    """Refuse a file that has no format version, or a newer one."""
    if not isinstance(found, int) or isinstance(found, bool) or found < 1:
        raise InputError(f"{path} should state format {supported}, but found {found!r:.40}.")
    require_known_format(path, found, supported)


def load_results(path: Path) -> list[CellResult]:
    """Read a `results.json`, or the one in a folder."""
    path = path / "results.json" if path.is_dir() else path
    try:
        document = json.loads(path.read_bytes())
        if not isinstance(document, dict):
            raise ValueError("it must hold an object with 'format' and 'cells'")
        require_format(document.get("format"), FORMAT, path)
        if not isinstance(document.get("cells"), list):
            raise ValueError("it has no list of 'cells'")
        return [from_json(entry) for entry in document["cells"]]
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from error
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path} is not a results file: {error}.") from error
