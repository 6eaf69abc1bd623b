"""Giving a cell a scratch folder and its checkpoint on the local disk, for as long as it runs."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from compat.errors import CompatError
from compat.fixtures import Fixture
from compat.matrix import causes
from compat.matrix.cells import STAGES, Cell, CellSource
from compat.matrix.results import FAILED, NOT_RUN, CellOutcome
from compat.scratch import scratch_folder


class Unfit(Exception):
    """The cell ended before it reached a worker."""

    def __init__(self, outcome: CellOutcome) -> None:
        super().__init__(outcome)
        self.outcome = outcome


def _unpack_fixture(folder: Path, into: Path) -> Path:
    try:
        fixture = Fixture.open(folder)
        fixture.verify()
    except CompatError as error:
        outcome: CellOutcome = {
            "status": NOT_RUN,
            "cause": causes.DAMAGED_FIXTURE,
            "reason": str(error),
        }
        raise Unfit(outcome) from error
    return fixture.unpack(into)


def _fetch(source: CellSource, cleanup: ExitStack) -> Path:
    if source.address is None:
        return Path(source.path).absolute()
    from compat import reading

    return cleanup.enter_context(reading.on_disk(reading.latest(source.address))).absolute()


def _paths_of(source: CellSource, root: Path, cleanup: ExitStack) -> dict[str, Path | None]:
    try:
        if not source.is_fixture:
            return {"checkpoint": _fetch(source, cleanup), "fixture": None}
        folder = Path(source.path).absolute()
        return {"checkpoint": _unpack_fixture(folder, root / "source"), "fixture": folder}
    except CompatError as error:
        outcome: CellOutcome = {"status": FAILED, "stage": STAGES[0], "cause": causes.DAMAGED_FILE}
        raise Unfit({**outcome, "error": str(error)}) from error


@contextmanager
def staged(cell: Cell) -> Iterator[dict[str, Path | None]]:
    """Yield the paths that the cell's handler takes. Raises Unfit if the source is not usable."""
    with ExitStack() as cleanup:
        root = cleanup.enter_context(scratch_folder())
        (root / "scratch").mkdir()
        paths = _paths_of(cell.source, root, cleanup) if cell.source else {}
        yield {"scratch": root / "scratch", **paths}
