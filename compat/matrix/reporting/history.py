"""Writer by reader: how far each checkpoint gets as Ray moves on, on the stock route."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass

from compat.matrix.cells import STAGES, release_order
from compat.matrix.results import FAILED, PASSED, CellResult

#: Ray documents that checkpoints written by this release or a later one stay loadable.
PROMISED_FROM = "2.40.0"


def _is_release(text: str) -> bool:
    return release_order(text)[0] == 0


def is_backward(result: CellResult) -> bool:
    """Whether the reader is at least as new as the writer, or the writer is not known."""
    known = _is_release(result.stack)
    return not known or release_order(result.stack) <= release_order(result.target)


def restores(result: CellResult) -> bool:
    """Whether it loaded, and no stage that could be tried failed."""
    return result.status != FAILED and STAGES[0] in result.passed


@dataclass(frozen=True)
class Career:
    """One checkpoint's results in each target, oldest first."""

    stack: str
    scenario: str
    results: tuple[CellResult, ...]

    @property
    def row(self) -> str:
        return self.results[0].row

    @property
    def newest_reader(self) -> CellResult | None:
        """The result in the newest target that restores it."""
        return next(filter(restores, reversed(self.results)), None)

    @property
    def breaks(self) -> list[CellResult]:
        """Each failure, in the first target that has it.

        Targets older than the writer are skipped.
        """
        found: list[CellResult] = []
        previous = None
        for result in filter(is_backward, self.results):
            if result.status == FAILED and result.verdict != previous:
                found.append(result)
            if result.status == FAILED or restores(result):
                previous = result.verdict
        return found


def stock_checkpoints(results: Iterable[CellResult]) -> list[CellResult]:
    return [each for each in results if (each.kind, each.route) == ("checkpoint", "stock")]


def careers(results: Iterable[CellResult]) -> list[Career]:
    grouped = defaultdict(list)
    for result in sorted(stock_checkpoints(results), key=lambda each: release_order(each.target)):
        grouped[result.stack, result.scenario].append(result)
    order = sorted(grouped, key=lambda name: (release_order(name[0]), name[1]))
    return [Career(*name, tuple(grouped[name])) for name in order]


@dataclass(frozen=True)
class Promise:
    """How many checkpoints from `PROMISED_FROM` on load and pass in one later target."""

    target: str
    tried: int
    loaded: int
    passed: int


def promises(results: Iterable[CellResult]) -> list[Promise]:
    covered = defaultdict(list)
    for result in stock_checkpoints(results):
        writer = release_order(result.stack)
        in_range = release_order(PROMISED_FROM) <= writer < release_order(result.target)
        if in_range and (result.status == FAILED or result.passed):
            covered[result.target].append(result)
    return [
        Promise(
            target,
            tried=len(covered[target]),
            loaded=sum(STAGES[0] in each.passed for each in covered[target]),
            passed=sum(each.status == PASSED for each in covered[target]),
        )
        for target in sorted(covered, key=release_order)
    ]
