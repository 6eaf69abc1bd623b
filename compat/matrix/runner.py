"""A whole run: every cell once, resumed if it was interrupted, and the reports at the end."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path

from compat.errors import InputError
from compat.matrix.cells import Cell
from compat.matrix.execution.journal import Journal
from compat.matrix.reporting.reports import require_writable, write_reports
from compat.matrix.results import CellResult, in_order

#: Gives one result for each cell, in any order. `Pool.run` is one.
Runner = Callable[[Sequence[Cell]], Iterable[CellResult]]
#: Told of each result, and whether it comes from the run that was interrupted.
Listener = Callable[[CellResult, bool], None]


def require_outside_inputs(folder: Path, cells: Iterable[Cell]) -> None:
    for source in {cell.source.path for cell in cells if cell.source}:
        if folder.resolve().is_relative_to(Path(source).resolve()):
            raise InputError(f"{folder} is inside the input {source}. Name a folder outside it.")


def _round(
    cells: Sequence[Cell], runner: Runner, journal: Journal | None, listener: Listener
) -> Iterator[CellResult]:
    pending = {}
    for cell in cells:
        if journal and (result := journal.recall(cell)):
            listener(result, True)
            yield result
        else:
            pending[cell.key] = cell
    for result in runner(list(pending.values())):
        if journal:
            journal.record(pending[result.key], result)
        listener(result, False)
        yield result


def run_cells(
    cells: Sequence[Cell],
    runner: Runner,
    folder: Path | None,
    listener: Listener,
    *,
    isolate: bool = False,
    then: Callable[[Sequence[CellResult]], Sequence[Cell]] = lambda results: (),
) -> list[CellResult]:
    """Grade the cells. With a folder, go on from its unfinished run, and write the reports.

    `isolate` says whether the runner gives each cell a fresh process. `then` is given the results
    so far, and names the cells of another round, until it names none.
    """
    journal = None
    if folder is not None:
        require_outside_inputs(folder, cells)
        require_writable(folder)
        journal = Journal(folder, isolate=isolate)
    results: list[CellResult] = []
    while cells:
        results += _round(cells, runner, journal, listener)
        cells = then(results)
    if folder is not None and journal is not None:
        write_reports(folder, results)
        journal.discard()
    return in_order(results)
