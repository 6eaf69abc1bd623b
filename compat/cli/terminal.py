"""Printing. Text from an input stays text: it is never markup or a control sequence."""

from __future__ import annotations

import json
import os
import re
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, redirect_stdout
from typing import TYPE_CHECKING, Any

from compat.errors import show_if_verbose

if TYPE_CHECKING:
    from rich.console import Console

_CONTROLS = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def plain(text: object) -> str:
    """Escape the control characters that a terminal would act on."""
    return _CONTROLS.sub(lambda found: ascii(found.group())[1:-1], str(text))


def console(*, stderr: bool = False) -> Console:
    """Return a rich console that interprets no markup. Pass it text that went through `plain`."""
    from rich.console import Console

    return Console(stderr=stderr, markup=False, highlight=False, emoji=False, soft_wrap=True)


def emit_json(document: Any) -> None:
    """Print the one document of a `--json` run."""
    print(json.dumps(document, indent=2, allow_nan=False))


def emit_error(error: Exception, *, as_json: bool) -> None:
    """Report the error that ended a command."""
    show_if_verbose(error)
    print(f"error: {plain(error)}", file=sys.stderr)
    if as_json:
        emit_json({"error": str(error)})


@contextmanager
def guarded_stdout() -> Iterator[None]:
    """Send to standard error whatever Ray, child processes or a user's code print meanwhile."""
    sys.stdout.flush()
    saved = os.dup(1)
    os.dup2(2, 1)
    try:
        with redirect_stdout(sys.stderr):
            yield
    finally:
        sys.stdout.flush()
        os.dup2(saved, 1)
        os.close(saved)


@contextmanager
def progress(title: str, total: int | None) -> Iterator[Callable[[str], None]]:
    """Yield a function to call with one line per finished item. A terminal also gets a bar."""
    from rich.progress import BarColumn, MofNCompleteColumn, Progress, TimeElapsedColumn

    screen = console(stderr=True)
    columns = (title, BarColumn(), MofNCompleteColumn(), TimeElapsedColumn())
    with Progress(
        *columns, console=screen, redirect_stdout=False, disable=not screen.is_terminal
    ) as bar:
        task = bar.add_task(title, total=total)

        def advance(line: str) -> None:
            bar.advance(task)
            screen.print(f"[{int(bar.tasks[0].completed)}/{total or '?'}] {plain(line)}")

        yield advance
