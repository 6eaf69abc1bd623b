"""Finding the newest Ray that still restores a checkpoint, without trying them all.

The newest listed release is tried first, then the one that wrote the checkpoint, and then the gap
between the two is halved. So a break is taken to last, unless the newest release has mended it.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

from compat import stacks
from compat.errors import CompatError, InputError
from compat.matrix import causes
from compat.matrix.cells import Cell
from compat.matrix.planner import CheckPlan, CheckRequest, plan
from compat.matrix.reporting.history import restores
from compat.matrix.results import FAILED, CellResult
from compat.model import sources
from compat.model.hints import Hints
from compat.model.run import Run
from compat.stacks.catalog import parse_version

BISECT = "bisect"


@dataclass(frozen=True)
class BisectionResult:
    """Where the search for one checkpoint ended."""

    scenario: str
    stack: str
    #: In the newest Ray that gets as far with it as its own release does. None if none was found.
    newest: CellResult | None
    #: In the release after that. Without `newest`, the last that was tried.
    after: CellResult | None
    #: False if a release could not be tried, as when its stack could not be built.
    is_settled: bool = True

    def to_json(self) -> dict[str, Any]:
        return {
            "scenario": self.scenario,
            "stack": self.stack,
            "newest": self.newest.target if self.newest and self.is_settled else None,
            "restores": bool(self.newest and self.is_settled and restores(self.newest)),
            "breaks_in": self.after.target if self.after and self.is_settled else None,
            "message": str(self),
        }

    def __str__(self) -> str:
        newest, after = self.newest, self.after
        name = self.scenario + (f" of Ray {self.stack}" if self.stack != "unknown" else "")
        ending = f" In {after.target}: {after.summary}." if after else ""
        if not self.is_settled:
            return f"{name}: the search could not go on.{ending}"
        if newest is None:
            return f"{name}: no Ray that was tried loads it, not even its own.{ending}"
        if after and after.cause == causes.OTHER_PYTHON:
            python = newest.versions.get("python", "that wrote it")
            ending += f" With the Python {python}, a later Ray may still do."
        if restores(newest):
            return f"{name}: the newest Ray that restores it is {newest.target}.{ending}"
        return (
            f"{name}: the newest Ray that loads it is {newest.target}. Its own release "
            f"does no better than that one, where it {newest.summary}.{ending}"
        )


@dataclass(frozen=True)
class Search:
    """The binary search for one checkpoint, over its cells in each release from its own on."""

    cells: Sequence[Cell]
    #: How many of the first ones can have written it.
    writers: int

    def step(self, graded: Mapping[str, CellResult]) -> Cell | BisectionResult:
        """Return the next cell to grade, or the final result. `graded` is by target."""
        found = [graded.get(cell.target.ray) for cell in self.cells]
        first, high = self.cells[0], len(found) - 1
        if untried := [it for it in found if it and it.status != FAILED and not it.passed]:
            return BisectionResult(first.scenario, first.stack, None, untried[0], is_settled=False)
        if (newest := found[high]) is None:
            return self.cells[high]
        if restores(newest):
            return BisectionResult(first.scenario, first.stack, newest, None)
        for low in reversed(range(self.writers)):
            if (own := found[low]) is None:
                return self.cells[low]
            if own.passed:
                break
        else:
            return BisectionResult(first.scenario, first.stack, None, found[0])
        assert own is not None
        if len(newest.passed) >= len(own.passed):
            return BisectionResult(first.scenario, first.stack, newest, None)
        while high - low > 1:
            middle = (low + high) // 2
            if (result := found[middle]) is None:
                return self.cells[middle]
            is_as_good = len(result.passed) >= len(own.passed)
            low, high = (middle, high) if is_as_good else (low, middle)
        return BisectionResult(first.scenario, first.stack, found[low], found[high])


def _writing_minors(cell: Cell, from_ray: str | None) -> tuple[tuple[int, ...], tuple[int, ...]]:
    """The first and the last minor release that can have written a checkpoint."""
    ends: Iterable[str | None] = [from_ray if cell.stack == "unknown" else cell.stack] * 2
    if cell.stack == "unknown" and not from_ray and cell.source:
        path = cell.source.address or cell.source.path
        with suppress(CompatError), sources.opened(sources.latest_job(path)) as opened:
            possible = Run(opened, Hints()).possible_releases
            ends = possible[0], possible[-1]
    first, last = (parse_version(it).release[:2] if it else () for it in ends)
    return first, last


def _search(cells: Sequence[Cell], from_ray: str | None) -> Search:
    first, last = _writing_minors(cells[0], from_ray)
    minors = [parse_version(cell.target.ray).release[:2] for cell in cells]
    later = [cell for cell, minor in zip(cells, minors, strict=True) if minor >= first]
    return Search(later or cells[-1:], max(sum(first <= it <= last for it in minors), 1))


class Bisection:
    """The searches for all the checkpoints of a request, which go on side by side."""

    def __init__(self, request: CheckRequest) -> None:
        if set(request.targets) != {BISECT} or set(request.routes) - {"stock"}:
            raise InputError("--target bisect goes with no other target, and grades only stock.")
        self.plan: CheckPlan = plan(
            replace(request, targets=[it.ray for it in stacks.all_stacks()])
        )
        by_checkpoint = defaultdict(list)
        for cell in self.plan.cells:
            by_checkpoint[cell.stack, cell.scenario].append(cell)
        from_ray = request.given.get("from_ray")
        self._searches = {name: _search(cells, from_ray) for name, cells in by_checkpoint.items()}

    def _steps(self, results: Sequence[CellResult]) -> list[Cell | BisectionResult]:
        graded: dict[tuple[str, str], dict[str, CellResult]] = defaultdict(dict)
        for result in results:
            graded[result.stack, result.scenario][result.target] = result
        return [search.step(graded[name]) for name, search in self._searches.items()]

    def next_cells(self, results: Sequence[CellResult]) -> list[Cell]:
        """Return the cells to grade after these results. Empty once every search has ended."""
        return [step for step in self._steps(results) if isinstance(step, Cell)]

    def findings(self, results: Sequence[CellResult]) -> list[BisectionResult]:
        return [step for step in self._steps(results) if isinstance(step, BisectionResult)]
