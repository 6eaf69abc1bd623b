"""`rllib-compat make`."""

from __future__ import annotations

from collections import Counter
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

from compat.cli import options, terminal


def run(
    stack: Annotated[
        list[str] | None, typer.Option(metavar="V", help="A Ray version. Default: all listed.")
    ] = None,
    scenario: Annotated[
        list[str] | None, typer.Option(metavar="S", help="A scenario. Default: all.")
    ] = None,
    out: Annotated[
        Path, typer.Option("--output", "-o", metavar="DIR", help="Where the fixtures go.")
    ] = Path("checkpoints"),
    force: Annotated[bool, typer.Option("--force", help="Remake what is up to date too.")] = False,
    jobs: Annotated[int | None, typer.Option(min=1, help="Stacks to run at once.")] = None,
    as_json: options.Json = False,
) -> None:
    """Train the scenarios in real historical stacks, and write fixtures."""
    from compat.recording import maker

    orders = maker.plan(stack or [], scenario or [], out.expanduser())
    with terminal.progress("making", len(orders)) as advance:

        def report(made: maker.OrderResult) -> None:
            detail = f"\n{made.error.rstrip()}" if made.error else ""
            advance(f"ray-{made.stack}/{made.scenario}: {made.status}{detail}")

        results = maker.make(orders, report, force=force, jobs=jobs)
    if as_json:
        terminal.emit_json({"fixtures": [asdict(made) for made in results]})
    else:
        counts = Counter(made.status for made in results)
        print(", ".join(f"{count} {status}" for status, count in counts.items()))
    raise typer.Exit(1 if any(made.error for made in results) else 0)
