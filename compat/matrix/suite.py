"""The part of the pytest plugin that loads only when a run has cells.

When the first cell's test begins, all the selected cells go to the pool. Each test then waits for
its own.
"""

from __future__ import annotations

import os
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import Future
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pytest

from compat.errors import CompatError, InputError
from compat.matrix.cells import DEFAULT_TIMEOUT, Cell
from compat.matrix.execution.pool import Pool
from compat.matrix.expectations import Expectations, load_expectations, update_file
from compat.matrix.planner import CheckRequest, plan
from compat.matrix.reporting.reports import (
    PAGE,
    matrix_text,
    require_writable,
    surprises_text,
    write_reports,
)
from compat.matrix.reporting.text import wrapped
from compat.matrix.results import PASSED, CellResult

PathLike = str | os.PathLike[str]
_NAME = "rllib-compat-suite"
#: More would push the totals off the screen. pytest has listed them all by then.
_SURPRISES_SHOWN = 10


@dataclass(eq=False)
class Case:
    """One cell as one test."""

    suite: Suite
    cell: Cell
    expectations: Expectations
    file: Path | None
    future: Future[CellResult] | None = None

    def __str__(self) -> str:
        return str(self.cell.key)

    def result(self) -> CellResult:
        self.suite.start(self)
        assert self.future is not None
        return self.future.result()

    def surprise(self, result: CellResult) -> str | None:
        """How the result differs from what is expected, once any update has been made."""
        is_updated = self.file and self.suite.option.rllib_update
        expectations = self.expectations.updated([result]) if is_updated else self.expectations
        return expectations.surprise(result)

    def verify(self) -> None:
        """Pass, end as an expected failure, or fail on any surprise."""
        result = self.result()
        if surprise := self.surprise(result):
            parts = [surprise, result.error, result.reason, result.log, f"Rerun: {result.command}"]
            pytest.fail("\n\n".join(filter(None, parts)), pytrace=False)
        if result.status != PASSED:
            pytest.xfail(result.summary)


def _from_here(path: Path) -> str:
    """Return a path relative to the working folder if it lies there, to keep reports short."""
    path = Path(os.path.normpath(path))
    return str(path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path)


class Suite:
    """The cells of one pytest run."""

    def __init__(self, config: pytest.Config) -> None:
        self.option = config.option
        #: The cases that are left after `-k` and the like.
        self.selected: list[Case] = []
        self._notes: list[str] = []
        self._pool: Pool | None = None
        # Under pytest-xdist each process is told its tests one at a time, and sees only a part.
        self._is_shared = hasattr(config, "workerinput")
        output = config.option.rllib_output
        self._output = Path(output).absolute() if output else None

    @classmethod
    def of(cls, config: pytest.Config) -> Suite:
        suite = config.pluginmanager.get_plugin(_NAME)
        if suite is None:
            config.pluginmanager.register(suite := cls(config), _NAME)
        return suite

    def collect(
        self,
        folder: Path,
        *,
        paths: Sequence[PathLike],
        trust: bool,
        expectations: PathLike | None,
        targets: Sequence[str] = (),
        routes: Sequence[str] = (),
        given: Mapping[str, Any] | None = None,
        always_acts: bool = False,
        more: Callable[[CheckRequest], Iterable[Cell]] = lambda request: (),
    ) -> list[Case]:
        """The cases of one test function. `more` adds cells to those of the checkpoints."""
        option, file = self.option, folder / expectations if expectations else None
        request = CheckRequest(
            option.rllib_fixtures or [_from_here(folder / path) for path in paths],
            trust,
            option.rllib_target or targets,
            () if option.rllib_target else routes,
            given or {},
            option.rllib_timeout or DEFAULT_TIMEOUT,
            not option.rllib_no_tensorflow,
            always_acts,
        )
        try:
            known = self._prepare(request, file)
            planned = plan(request)
            cells = [*planned.cells, *more(request)]
        except CompatError as error:
            raise pytest.Collector.CollectError(str(error)) from None
        self._notes += planned.notes
        return [Case(self, cell, known, file) for cell in cells]

    def _prepare(self, request: CheckRequest, file: Path | None) -> Expectations:
        update = self.option.rllib_update
        if not request.paths:
            raise InputError("Name at least one folder of fixtures.")
        if update and (file is None or self._is_shared):
            raise InputError("--rllib-update needs an expectations file, and a run without xdist.")
        if self._output:
            require_writable(self._output)
        return load_expectations(file, missing_ok=update) if file else Expectations()

    def start(self, wanted: Case) -> None:
        if wanted.future is not None:
            return
        if self._pool is None:
            jobs = 1 if self._is_shared else self.option.rllib_jobs
            self._pool = Pool(jobs, isolate=self.option.rllib_isolate)
        others = [] if self._is_shared else self.selected
        cases = [case for case in dict.fromkeys([*others, wanted]) if case.future is None]
        for case, future in zip(cases, self._pool.submit(c.cell for c in cases), strict=True):
            case.future = future

    def _finished(self) -> list[tuple[Case, CellResult]]:
        return [
            (case, future.result())
            for case in self.selected
            if (future := case.future) and future.done()
            if not future.cancelled() and future.exception() is None
        ]

    def pytest_collection_finish(self, session: pytest.Session) -> None:
        specs = (getattr(item, "callspec", None) for item in session.items)
        self.selected = [s.params["rllib_cell"] for s in specs if s and "rllib_cell" in s.params]

    def pytest_sessionfinish(self) -> None:
        if self._pool is None:
            return
        self._pool.close()
        finished = self._finished()
        if self._output and finished and not self._is_shared:
            write_reports(self._output, [result for _, result in finished])
        if self.option.rllib_update:
            by_file = defaultdict(list)
            for case, result in finished:
                by_file[case.file].append(result)
            for file, results in by_file.items():
                update_file(Path(str(file)), results)

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_terminal_summary(self, terminalreporter: pytest.TerminalReporter) -> Iterator[None]:
        """End on the totals, the surprises and the page's path, after pytest's own lists."""
        yield
        finished = self._finished()
        if not finished:
            return
        surprises = {it.key: text for case, it in finished if (text := case.surprise(it))}
        lines = [line for note in dict.fromkeys(self._notes) for line in wrapped(f"note: {note}")]
        lines += [matrix_text([result for _, result in finished])]
        lines += [surprises_text(surprises, len(finished), most=_SURPRISES_SHOWN)]
        if unfinished := len(self.selected) - len(finished):
            lines += [f"{unfinished} more did not finish, and are in no report"]
        if self._output and not self._is_shared:
            lines += [f"The page is {_from_here(self._output / PAGE)}"]
        terminalreporter.section("RLlib compatibility")
        terminalreporter.line("\n".join(lines))
