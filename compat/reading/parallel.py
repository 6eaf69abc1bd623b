"""One function over many checkpoints, on all cores."""

from __future__ import annotations

import os
import signal
import sys
from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")

#: Neighbours go to one worker, since a trial's checkpoints share their advice.
_RUN = 16
_MOST_WORKERS = 8

_job: tuple[Callable[[Any], Any], Sequence[Any]]  # set in each worker


def usable_cores() -> int:
    """The cores that this process may run on."""
    return len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1


def map_in_order(function: Callable[[Item], Result], items: Sequence[Item]) -> Iterator[Result]:
    """Like `map`. Workers are forked, so only the results need to be picklable.

    A few items, and all on a system where forking is unsafe, are done in this process.
    """
    workers = min(usable_cores(), len(items) // _RUN, _MOST_WORKERS)
    if workers < 2 or sys.platform != "linux":
        yield from map(function, items)
        return
    import multiprocessing
    from concurrent.futures import ProcessPoolExecutor

    yield function(items[0])  # Whatever this imports and caches, each worker inherits.
    pool = ProcessPoolExecutor(
        workers, multiprocessing.get_context("fork"), _start_worker, (function, items)
    )
    try:
        yield from pool.map(_do, range(1, len(items)), chunksize=_RUN)
    finally:
        pool.shutdown(cancel_futures=True)


def _start_worker(function: Callable[[Any], Any], items: Sequence[Any]) -> None:
    import threading

    global _job
    _job = function, items
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is the parent's to handle.
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    threading.Thread(target=_end_with_parent, daemon=True).start()


def _end_with_parent() -> None:
    import multiprocessing

    parent = multiprocessing.parent_process()
    assert parent is not None
    parent.join()
    os._exit(1)


def _do(index: int) -> Any:
    function, items = _job
    return function(items[index])
