"""The cells that differ between two runs."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from compat.matrix.cells import CellKey
from compat.matrix.reporting.tables import Table, explanation, make_rows
from compat.matrix.results import FAILED, PASSED, CellResult

TITLE = "Cells that changed"
_ORDER = ("broke", "changed", "fixed", "added", "removed")


@dataclass(frozen=True)
class Change:
    """One cell's results in two runs. One of them is None if that run lacks the cell."""

    old: CellResult | None
    new: CellResult | None

    @property
    def cell(self) -> CellResult:
        cell = self.new or self.old
        assert cell is not None
        return cell

    @property
    def label(self) -> str:
        if self.old is None or self.new is None:
            return "added" if self.old is None else "removed"
        if self.new.status == PASSED:
            return "fixed"
        newly_failed = self.new.status == FAILED and self.old.status != FAILED
        return "broke" if newly_failed or self.old.status == PASSED else "changed"

    def to_json(self) -> dict[str, Any]:
        sides = {"old": _side_as_json(self.old), "new": _side_as_json(self.new)}
        return {**self.cell.key._asdict(), "change": self.label, **sides}


def _side_as_json(side: CellResult | None) -> dict[str, str | None] | None:
    if side is None:
        return None
    return {"target": side.target, "status": side.status, "stage": side.stage, "cause": side.cause}


def changes(old: Iterable[CellResult], new: Iterable[CellResult]) -> list[Change]:
    """Cells whose status, stage or cause differs, the broken ones first.

    If each run has one target, they are compared even if it differs: that is an upgrade.
    """
    old, new = list(old), list(new)
    is_upgrade = all(len({each.target for each in run}) == 1 for run in (old, new))

    def key(result: CellResult) -> CellKey:
        return result.key._replace(target="") if is_upgrade else result.key

    before, after = ({key(each): each for each in run} for run in (old, new))
    pairs = (Change(before.get(name), after.get(name)) for name in before.keys() | after.keys())
    found = [c for c in pairs if not (c.old and c.new and c.old.verdict == c.new.verdict)]
    return sorted(found, key=lambda change: (_ORDER.index(change.label), change.cell.key.order))


def headline(found: Sequence[Change]) -> str:
    counts = Counter(change.label for change in found)
    return ", ".join(f"{count} {label}" for label, count in counts.items()) or "No cell changed"


def changes_table(found: Sequence[Change]) -> Table:
    rows = [
        (
            change.label,
            change.cell.key,
            change.old.summary if change.old else "",
            change.new.summary if change.new else "",
            explanation(change.new) if change.new and change.old else "",
        )
        for change in found
    ]
    return Table(headline(found), ("change", "cell", "before", "after", "detail"), make_rows(rows))
