"""The matrix as tables of text, for the terminal, for Markdown and for the page's summaries."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from compat.matrix import causes
from compat.matrix.cells import KINDS, MIGRATING, ROUTES, release_order
from compat.matrix.reporting import history
from compat.matrix.results import FAILED, NOT_RUN, PASSED, CellResult, Status, in_order

#: Up to this many cells read better as a list, with their errors, than as a grid.
_LISTED = 24
#: A failure is marked by its stage's first letter, but for these.
_MARKS = {"resave": "S", "trajectory": "J"}
#: In a box, it holds the place of a route that has no cell there.
_NO_CELL = "."
_TITLES = {
    "checkpoint": "Trains on: checkpoints",
    "config": "Old configs",
    "env": "Old environments",
}
#: A cell on the acts route shows that a policy acts. One on any other, that it also trains on.
ACTS, TRAINS_ON = "acts", "trains on"


@dataclass(frozen=True)
class TableEntry:
    """One box of a table. It may stand for a share between 0 and 1, which the page shades."""

    text: str
    share: float | None = None


@dataclass(frozen=True)
class Table:
    title: str
    header: tuple[str, ...]
    rows: tuple[tuple[TableEntry, ...], ...]
    note: str = ""
    #: True if the boxes are marks under short column names.
    is_grid: bool = False


def mark(result: CellResult) -> str:
    """Return a result as one or two characters, so that no meaning rests on colour."""
    if result.status == PASSED:
        return "+*" if result.caveats else "+"
    stage = result.stage or "X"
    return "?" if result.status == NOT_RUN else _MARKS.get(stage, stage[0].upper())


def make_rows(rows: Iterable[Iterable[object]]) -> tuple[tuple[TableEntry, ...], ...]:
    return tuple(
        tuple(each if isinstance(each, TableEntry) else TableEntry(str(each)) for each in row)
        for row in rows
    )


def _releases(names: Iterable[str]) -> list[str]:
    return sorted(set(names), key=release_order)


def _grouped(
    results: Iterable[CellResult], *fields: str
) -> dict[tuple[str, ...], list[CellResult]]:
    groups = defaultdict(list)
    for result in results:
        groups[tuple(getattr(result, name) for name in fields)].append(result)
    return groups


def route_name(kind: str, route: str) -> str:
    return "adapted" if (kind, route) == ("env", "migrated") else route


def totals_table(results: Iterable[CellResult]) -> Table:
    statuses: tuple[Status, ...] = (PASSED, FAILED, NOT_RUN)
    groups = _grouped(in_order(results), "kind", "target", "route")
    rows = []
    for (kind, target, route), cells in groups.items():
        counts = Counter(each.status for each in cells)
        numbers = [len(cells), *(counts[status] for status in statuses)]
        proves = ACTS if route == "acts" else TRAINS_ON
        rows.append((kind, target, route_name(kind, route), *numbers, proves))
    header = ("kind", "target", "route", "cells", *statuses, "a pass")
    return Table("Totals", header, make_rows(rows))


def _legend(cells: Sequence[CellResult], routes: Sequence[str]) -> str:
    meanings = {}
    for cell in sorted(cells, key=lambda c: (c.status != PASSED, len(c.passed), bool(c.caveats))):
        meanings[mark(cell)] = f"failed at {cell.stage}" if cell.status == FAILED else cell.status
    if "+*" in meanings:
        meanings["+*"] = "passed, with a caveat"
    if len(routes) > 1:
        meanings[_NO_CELL] = "no cell on that route"
    order = ", then ".join(route_name(cells[0].kind, route) for route in routes)
    return f"Each box: {order}. {'; '.join(f'{sign} {it}' for sign, it in meanings.items())}."


def _box(cells: Sequence[CellResult], routes: Sequence[str]) -> str:
    marks = {each.route: mark(each) for each in cells}
    return " ".join(marks.get(route, _NO_CELL) for route in routes) if cells else ""


def _grid(title: str, cells: Sequence[CellResult]) -> Table:
    boxes = _grouped(cells, "row", "stack")
    stacks = _releases(each.stack for each in cells)
    routes = [route for route in ROUTES if any(each.route == route for each in cells)]
    rows = [
        [name, *(_box(boxes.get((name, stack), ()), routes) for stack in stacks)]
        for name in sorted({each.row for each in cells})
    ]
    header = ("written by Ray", *stacks)
    return Table(title, header, make_rows(rows), _legend(cells, routes), is_grid=True)


def explanation(result: CellResult) -> str:
    """What went wrong, or else the caveats.

    Of an error from Ray it is the first line, unless that only introduces the next ones. Our own
    refusals are kept whole, since they end with the keys at fault and what to do about them.
    """
    whole = (result.error or result.reason or "; ".join(result.caveats)).strip()
    if result.cause == "refused":
        return whole
    first = whole.partition("\n")[0]
    shown = whole if first.endswith(":") else first
    return shown if len(shown) <= 300 else f"{shown[:297]}..."


def _outcome(result: CellResult) -> str:
    if result.status == NOT_RUN and result.passed:
        return f"{result.summary} (passed {', '.join(result.passed)})"
    return result.summary


def _list(title: str, cells: Sequence[CellResult]) -> Table:
    rows = [
        (it.scenario, it.stack, route_name(it.kind, it.route), _outcome(it), explanation(it))
        for it in sorted(cells, key=lambda each: (release_order(each.stack), each.scenario))
    ]
    header = (cells[0].kind, "written by Ray", "route", "result", "detail")
    return Table(title, header, make_rows(rows))


def _laid_out(title: str, cells: Sequence[CellResult]) -> Iterator[Table]:
    """Lay cells out as a grid if there are many and their scenarios recur, else as a list.

    Releases with far fewer scenarios than the fullest get a grid of their own, to spare the holes.
    """
    boxes = _grouped(cells, "row", "stack")
    if len(cells) <= _LISTED or len({each.row for each in cells}) == len(boxes):
        yield _list(title, cells)
        return
    heights = Counter(stack for _, stack in boxes)
    short = {stack for stack, height in heights.items() if height < 0.4 * max(heights.values())}
    yield _grid(title, [it for it in cells if it.stack not in short])
    if few := [it for it in cells if it.stack in short]:
        yield _grid(f"{title}, from releases with few scenarios", few)


def _acts_tables(results: Sequence[CellResult]) -> Iterator[Table]:
    """Yield the tables of the acts route. They name the installed Ray only if there are several."""
    groups = _grouped((each for each in results if each.route == "acts"), "target")
    for (target,), cells in groups.items():
        beside = f", beside Ray {target}" if len(groups) > 1 else ""
        yield from _laid_out(f"Acts: checkpoints through load_policy{beside}", cells)


def _training_tables(results: Sequence[CellResult]) -> Iterator[Table]:
    """Yield a table for each kind and target, except older targets with many stock cells."""
    groups = _grouped((each for each in results if each.route != "acts"), "kind", "target")
    for kind in dict.fromkeys([*KINDS, *(each.kind for each in results)]):
        targets = _releases(target for other, target in groups if other == kind)
        for target in reversed(targets):
            cells = groups[kind, target]
            is_few = len(cells) <= _LISTED
            if is_few or target == targets[-1] or any(it.route != "stock" for it in cells):
                yield from _laid_out(f"{_TITLES.get(kind, kind)} in Ray {target}", cells)


def _causes(results: Sequence[CellResult]) -> Iterator[Table]:
    counts = Counter(each.cause for each in results if each.cause)
    rows = [(cause, count, causes.ADVICE.get(cause, "")) for cause, count in counts.most_common()]
    note = ""
    if any("Migrate it" in advice for _, _, advice in rows):
        note = f"Only {', '.join(MIGRATING)} migrate. With any other algorithm, use load_policy."
    if rows:
        yield Table("Causes", ("cause", "cells", "what it means"), make_rows(rows), note)


def _share(cells: Sequence[CellResult]) -> TableEntry:
    if not cells:
        return TableEntry("")
    count = sum(each.status == PASSED for each in cells)
    return TableEntry(f"{count}/{len(cells)}", share=count / len(cells))


def _by_release(results: Sequence[CellResult]) -> Iterator[Table]:
    """The summary of a run over several releases: a row for each route, in its newest target."""
    cells = [each for each in results if each.kind == "checkpoint"]
    stacks, rows = _releases(each.stack for each in cells), []
    by_route = _grouped(cells, "route")
    for route in ("acts", "stock", "migrated"):
        by_target = _grouped(by_route.get((route,), ()), "target")
        if not by_target:
            continue
        target = _releases(name for (name,) in by_target)[-1]
        graded = by_target[target,]
        label = ACTS if route == "acts" else f"{TRAINS_ON} in {target}, {route}"
        shares = [_share([each for each in graded if each.stack == stack]) for stack in stacks]
        rows.append((label, *shares, _share(graded)))
    if len(stacks) > 1:
        note = "Checkpoints that pass every stage of a route, out of those graded on it."
        yield Table("By release", ("written by Ray", *stacks, "all"), make_rows(rows), note, True)


def _writer_by_reader(cells: Sequence[CellResult]) -> Table:
    boxes, stacks = _grouped(cells, "target", "stack"), _releases(each.stack for each in cells)
    rows = [
        (f"read by {target}", *(_share(boxes.get((target, stack), [])) for stack in stacks))
        for target in _releases(each.target for each in cells)
    ]
    note = "Checkpoints that pass every stage on the stock route, out of those graded."
    return Table("Writer by reader", ("written by Ray", *stacks), make_rows(rows), note, True)


def _newest_reader(career: history.Career) -> str:
    result = career.newest_reader
    return "none" if result is None else result.target + "?" * (result.status != PASSED)


def _newest_readers(careers: Sequence[history.Career]) -> Table:
    title = "The newest Ray that restores each checkpoint"
    note = "Among the targets graded. A ? means that some stage could not be tried."
    if len({each.scenario for each in careers}) == len(careers):
        rows = [(each.scenario, each.stack, _newest_reader(each)) for each in careers]
        return Table(title, ("checkpoint", "written by Ray", "newest"), make_rows(rows), note)
    newest = {(each.row, each.stack): _newest_reader(each) for each in careers}
    stacks = _releases(each.stack for each in careers)
    grid = [
        (name, *(newest.get((name, stack), "") for stack in stacks))
        for name in sorted({each.row for each in careers})
    ]
    return Table(title, ("written by Ray", *stacks), make_rows(grid), note, True)


def _names(cells: Sequence[CellResult]) -> str:
    if len(cells) <= 2:
        return ", ".join(f"{each.scenario} ({each.stack})" for each in cells)
    return "written by " + ", ".join(_releases(each.stack for each in cells))


def _breaks(careers: Sequence[history.Career]) -> Iterator[Table]:
    failures = in_order(result for career in careers for result in career.breaks)
    rows = [
        (*group, len(cells), _names(cells))
        for group, cells in _grouped(failures, "target", "stage", "cause").items()
    ]
    note = "Each failure at the first graded target that shows it. It may have begun earlier."
    if rows:
        header = ("first target", "stage", "cause", "checkpoints", "which")
        yield Table("Where each break appears", header, make_rows(rows), note)


def _promise(results: Sequence[CellResult]) -> Iterator[Table]:
    rows = [
        (each.target, each.tried, each.loaded, each.passed) for each in history.promises(results)
    ]
    note = (
        f"Ray documents that checkpoints from {history.PROMISED_FROM} on stay loadable. "
        "These are the ones written since then by a release older than the target."
    )
    if rows:
        header = ("target", "tried", "load", "pass every stage")
        yield Table("Ray's promise", header, make_rows(rows), note)


def _across_targets(results: Sequence[CellResult]) -> Iterator[Table]:
    stock = history.stock_checkpoints(results)
    if len({each.target for each in stock}) > 1:
        careers = history.careers(stock)
        yield from (_writer_by_reader(stock), _newest_readers(careers), *_breaks(careers))
    yield from _promise(stock)


def summary_tables(results: Sequence[CellResult]) -> list[Table]:
    """The tables that add cells up. The page draws the cells and the causes itself."""
    return [*_by_release(results), *_across_targets(results), totals_table(results)]


def matrix_tables(results: Iterable[CellResult]) -> list[Table]:
    """Everything that the terminal and Markdown show, but for the totals."""
    ordered = in_order(results)
    cells = [*_acts_tables(ordered), *_training_tables(ordered)]
    return [*_by_release(ordered), *cells, *_across_targets(ordered), *_causes(ordered)]
