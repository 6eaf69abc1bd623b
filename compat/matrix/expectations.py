"""Known failures, as strict expectations: any other result than the listed one is a surprise.

The file is written here and not by tomli-w, which gives each item of an array a line of its own.
People review this file's diffs, and it would be two and a half times as long.
"""

from __future__ import annotations

import json
import textwrap
import tomllib
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from compat.errors import InputError
from compat.matrix import causes
from compat.matrix.cells import KINDS, ROUTES, CellKey, release_order
from compat.matrix.results import (
    FAILED,
    NOT_RUN,
    PASSED,
    CellResult,
    describe_verdict,
    require_format,
)
from compat.outputs import write_text

FORMAT = 1
_HEAD = """\
# Cells that are known not to pass, by target, stage and cause. Every other cell must pass.
# Under `cells`, each Ray release that wrote them lists its scenarios.
# A target that is not in `targets` is held to the entries of the newest one before it.
# An entry for the migrated or the acts route needs `evidence`, and is never added for you.
# Updating the file keeps `evidence` and drops comments.
"""
_FIELDS = {"target", "kind", "route", "status", "stage", "cause", "evidence", "cells"}


@dataclass(frozen=True)
class Known:
    """The expected result of a cell that does not pass."""

    status: str
    stage: str | None
    cause: str | None
    evidence: str | None = None

    @property
    def verdict(self) -> tuple[str, str | None, str | None]:
        return self.status, self.stage, self.cause


def _needs_evidence(route: str, cause: str | None) -> bool:
    """Whether an entry needs evidence. A failure on any route but stock may be our own fault."""
    return route != "stock" and cause != "no probe"


@dataclass(frozen=True)
class Expectations:
    targets: frozenset[str] = frozenset()
    known: Mapping[CellKey, Known] = field(default_factory=dict)

    def of(self, key: CellKey) -> Known | None:
        """The cell's entry, or None if it must pass."""
        earlier = [
            each for each in self.targets if release_order(each) <= release_order(key.target)
        ]
        return self.known.get(key._replace(target=max(earlier, key=release_order, default="")))

    def surprise(self, result: CellResult) -> str | None:
        """Say how a result differs from what was expected, or return None."""
        known = self.of(result.key)
        if known is None:
            label = "new failure" if result.status == FAILED else "unlisted"
            return None if result.status == PASSED else f"{label}: {result.summary}"
        if known.verdict == result.verdict:
            return None
        label = "unexpected pass" if result.status == PASSED else f"changed: {result.summary}"
        return f"{label}; expected {describe_verdict(*known.verdict)}"

    def updated(self, results: Iterable[CellResult]) -> Expectations:
        """Return a copy that expects these results. Other cells' entries stay."""
        known, targets = dict(self.known), set(self.targets)
        for result in results:
            before = self.of(result.key)
            targets.add(result.target)
            if before is not None and before.verdict == result.verdict:
                known[result.key] = before
            elif result.status == PASSED:
                known.pop(result.key, None)
            elif not _needs_evidence(result.route, result.cause):
                known[result.key] = Known(*result.verdict)
        return Expectations(frozenset(targets), known)


def _texts(value: Any, what: str) -> list[str]:
    if not isinstance(value, list) or not all(isinstance(each, str) for each in value):
        raise ValueError(f"{what} must be a list of quoted names, but found {value!r:.60}")
    return value


def _choice(entry: Mapping[str, Any], name: str, allowed: Iterable[str], default: str = "") -> str:
    value, choices = entry.get(name, default), list(allowed)
    if value not in choices:
        raise ValueError(f"{name} must be one of {choices}, but found {value!r}")
    return str(value)


def _read_entry(entry: Any, targets: list[str]) -> Iterator[tuple[CellKey, Known]]:
    if not isinstance(entry, dict) or not isinstance(entry.get("cells"), dict):
        raise ValueError("each [[known]] needs a table of cells")
    if unknown := entry.keys() - _FIELDS:
        raise ValueError(f"{sorted(unknown)} is not among the keys {sorted(_FIELDS)}")
    target = _choice(entry, "target", targets)
    kind, route = _choice(entry, "kind", KINDS, "checkpoint"), _choice(entry, "route", ROUTES)
    status = _choice(entry, "status", (FAILED, NOT_RUN), FAILED)
    cause, stage = _choice(entry, "cause", causes.ADVICE), entry.get("stage")
    if isinstance(stage, str) != (status == FAILED):
        raise ValueError(f"a failure needs a stage, and `not run` has none, but found {stage!r}")
    evidence = str(entry.get("evidence", "")).strip() or None
    if evidence is None and _needs_evidence(route, cause):
        raise ValueError(f"the {route}-route entry for {cause!r} needs `evidence`")
    for stack, scenarios in entry["cells"].items():
        for scenario in _texts(scenarios, f"cells.{stack}"):
            yield (
                CellKey(kind, route, stack, scenario, target),
                Known(status, stage, cause, evidence),
            )


def load_expectations(path: Path, *, missing_ok: bool = False) -> Expectations:
    if missing_ok and not path.exists():
        return Expectations()
    try:
        document = tomllib.loads(path.read_text(encoding="utf-8-sig"))
        require_format(document.get("format"), FORMAT, path)
        targets = _texts(document.get("targets", []), "targets")
        known: dict[CellKey, Known] = {}
        for entry in document.get("known", []):
            for key, value in _read_entry(entry, targets):
                if known.setdefault(key, value) != value:
                    raise ValueError(f"{key} is listed twice")
    except OSError as error:
        raise InputError(f"Cannot read the expectations {path}: {error.strerror}.") from error
    except (ValueError, TypeError) as error:
        raise InputError(f"{path} is not a valid expectations file: {error}.") from error
    return Expectations(frozenset(targets), known)


def _quoted(text: str) -> str:
    return json.dumps(text, ensure_ascii=False).replace("\x7f", "\\u007f")


def _array(name: str, texts: Iterable[str]) -> str:
    items = [_quoted(text) for text in texts]
    line = f"{name} = [{', '.join(items)}]"
    if len(line) <= 100:
        return line
    rows = [""]
    for item in items:
        if rows[-1] and len(rows[-1]) + len(item) > 94:
            rows.append("")
        rows[-1] += f" {item},"
    return f"{name} = [\n" + textwrap.indent("\n".join(rows), "   ", lambda _: True) + "\n]"


def _write_entry(key: CellKey, known: Known, cells: Mapping[str, list[str]]) -> Iterator[str]:
    fields = {
        "target": key.target,
        "kind": key.kind,
        "route": key.route,
        "status": None if known.status == FAILED else known.status,
        "stage": known.stage,
        "cause": known.cause,
        "evidence": known.evidence,
    }
    yield "\n[[known]]"
    yield from (f"{name} = {_quoted(value)}" for name, value in fields.items() if value)
    yield from (_array(f"cells.{_quoted(stack)}", names) for stack, names in cells.items())


def save_expectations(path: Path, expectations: Expectations) -> None:
    groups: dict[tuple[CellKey, Known], dict[str, list[str]]] = defaultdict(
        lambda: defaultdict(list)
    )
    for key in sorted(expectations.known, key=lambda key: key.order):
        group = key._replace(stack="", scenario=""), expectations.known[key]
        groups[group][key.stack].append(key.scenario)
    targets = sorted(expectations.targets, key=release_order)
    lines = [f"{_HEAD}format = {FORMAT}", _array("targets", targets)]
    for group in sorted(groups, key=lambda group: (group[0].order, str(group[1]))):
        lines += _write_entry(*group, groups[group])
    write_text(path, "\n".join(lines) + "\n")


def update_file(path: Path, results: Iterable[CellResult]) -> Expectations:
    """Write the results into an expectations file, which need not exist yet."""
    expectations = load_expectations(path, missing_ok=True).updated(results)
    save_expectations(path, expectations)
    return expectations
