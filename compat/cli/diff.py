"""`rllib-compat diff`."""

from __future__ import annotations

from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option

from compat.cli import options
from compat.cli.terminal import emit_json


def run(
    old: Annotated[Path, Argument(metavar="OLD.json", help="The earlier run's results.")],
    new: Annotated[Path, Argument(metavar="NEW.json", help="The later run's results.")],
    markdown: Annotated[bool, Option("--markdown", help="Print Markdown.")] = False,
    as_json: options.Json = False,
) -> None:
    """Show the cells whose status, stage or cause changed. Exit 1 if one broke."""
    from compat.matrix.reporting import text
    from compat.matrix.reporting.changes import TITLE, changes, changes_table
    from compat.matrix.results import load_results

    found = changes(load_results(old), load_results(new))
    if as_json:
        emit_json({"changes": [change.to_json() for change in found]})
    elif markdown:
        print(text.to_markdown(TITLE, [changes_table(found)]))
    else:
        print(text.to_plain([changes_table(found)]), end="")
    raise Exit(int(any(change.label == "broke" for change in found)))
