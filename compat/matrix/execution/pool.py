"""The pool of warm workers.

A cell's work takes about a second and a fresh process many times that, so each of a few threads
keeps one worker alive and feeds it every cell that fits its profile.
"""

from __future__ import annotations

import threading
import time
from collections import Counter, deque
from collections.abc import Iterable, Iterator
from concurrent.futures import Future, as_completed
from dataclasses import dataclass, field
from typing import Self

import psutil

from compat.errors import CompatError
from compat.matrix.cells import Cell
from compat.matrix.execution.cell_folders import Unfit, staged
from compat.matrix.execution.interpreters import Interpreter, Profile, find_interpreter
from compat.matrix.execution.workers import Worker
from compat.matrix.results import NOT_RUN, CellOutcome, CellResult, result_of
from compat.reading.parallel import usable_cores

#: A second worker for a profile pays for its start only if this many cells wait for each.
_CELLS_PER_START = 12
_BYTES_PER_WORKER = 2 * 2**30


def default_jobs() -> int:
    """One worker a core, as far as memory allows, and at most eight."""
    affordable = psutil.virtual_memory().available // _BYTES_PER_WORKER
    return max(1, min(usable_cores(), affordable, 8))


@dataclass
class _Line:
    """The queue of cells for one profile."""

    waiting: deque[tuple[Cell, Future[CellResult]]] = field(default_factory=deque)
    interpreter: Interpreter | None = None
    #: Why no worker starts. Once known, it is not tried again for every cell.
    obstacle: str | None = None
    lock: threading.Lock = field(default_factory=threading.Lock)


class Pool:
    """Runs cells on this machine. With `isolate`, each cell gets a fresh process."""

    def __init__(self, jobs: int | None = None, *, isolate: bool = False) -> None:
        #: The seconds that each worker took to start.
        self.starts: list[float] = []
        self._isolate = isolate
        self._lines: dict[Profile, _Line] = {}
        self._serving: Counter[Profile] = Counter()
        self._changed = threading.Condition()
        self._closed = threading.Event()
        count = jobs or default_jobs()
        self._threads = [threading.Thread(target=self._serve, daemon=True) for _ in range(count)]
        for thread in self._threads:
            thread.start()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def submit(self, cells: Iterable[Cell]) -> list[Future[CellResult]]:
        """Queue cells. Those of one profile begin in the order given."""
        futures: list[Future[CellResult]] = []
        with self._changed:
            for cell in cells:
                futures.append(future := Future[CellResult]())
                if cell.obstacle:
                    future.set_result(result_of(cell, {"status": NOT_RUN, "reason": cell.obstacle}))
                else:
                    self._lines.setdefault(Profile.of(cell), _Line()).waiting.append((cell, future))
            self._changed.notify_all()
        return futures

    def run(self, cells: Iterable[Cell]) -> Iterator[CellResult]:
        """One result for each cell, as they finish."""
        return (future.result() for future in as_completed(self.submit(cells)))

    def close(self) -> None:
        """Abandon what is not finished, and end every worker."""
        self._closed.set()
        with self._changed:
            for line in self._lines.values():
                while line.waiting:
                    line.waiting.popleft()[1].cancel()
            self._changed.notify_all()
        for thread in self._threads:
            thread.join(30)  # one that is still installing a stack has no worker to end

    def _choose(self, current: Profile | None) -> Profile | None:
        """Pick the next profile: the warm worker's, else the least served that is worth a start."""
        if current is not None and self._lines[current].waiting:
            return current
        for profile, line in sorted(self._lines.items(), key=lambda it: self._serving[it[0]]):
            threshold = 0 if self._isolate else self._serving[profile] * _CELLS_PER_START
            if len(line.waiting) > threshold:
                return profile
        return None

    def _take(self, current: Profile | None) -> tuple[Profile, Cell, Future[CellResult]] | None:
        with self._changed:
            while (profile := self._choose(current)) is None:
                if self._closed.is_set():
                    return None
                self._changed.wait()
            if current is not None:
                self._serving[current] -= 1
            self._serving[profile] += 1
            self._changed.notify_all()
            return profile, *self._lines[profile].waiting.popleft()

    def _serve(self) -> None:
        profile: Profile | None = None
        warm: list[Worker] = []  # this thread's worker, if it has one
        try:
            while (job := self._take(profile)) is not None:
                profile, cell, future = job
                if not future.set_running_or_notify_cancel():
                    continue
                if warm and warm[0].profile != profile:
                    warm.pop().close()
                try:
                    future.set_result(result_of(cell, self._outcome(cell, profile, warm)))
                except Exception as error:  # a fault of ours, or the pool closing: not a result
                    future.set_exception(error)
                if not (line := self._lines[profile]).waiting:
                    with line.lock:
                        line.interpreter = None  # Its stack may be evicted once its workers end.
                if warm and (self._isolate or future.exception() or not warm[0].usable):
                    warm.pop().close()
        finally:
            for worker in warm:
                worker.close()

    def _outcome(self, cell: Cell, profile: Profile, warm: list[Worker]) -> CellOutcome:
        try:
            with staged(cell) as paths:
                if not warm:
                    warm.append(self._start(profile))
                return warm[0].run(cell, paths)
        except Unfit as unfit:
            return unfit.outcome

    def _start(self, profile: Profile) -> Worker:
        line = self._lines[profile]
        try:
            with line.lock:
                if line.obstacle is None and line.interpreter is None:
                    line.interpreter = find_interpreter(profile)
                interpreter = line.interpreter
            if line.obstacle is None and interpreter is not None:
                return self._start_twice(interpreter, profile)
        except CompatError as error:
            line.obstacle = str(error)
        raise Unfit({"status": NOT_RUN, "reason": line.obstacle})

    def _start_twice(self, interpreter: Interpreter, profile: Profile) -> Worker:
        """Start a worker, and retry once: on a busy machine Ray can lose a port or time out."""
        start = time.monotonic()
        try:
            worker = Worker(interpreter, profile, self._closed)
        except CompatError:
            worker = Worker(interpreter, profile, self._closed)
        self.starts.append(time.monotonic() - start)
        return worker
