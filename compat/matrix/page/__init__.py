"""`matrix.html`: a run's results as one self-contained page.

The template holds the words and the summary tables. The cells go in as JSON, and the scripts draw
whichever of them match the filter in the page's address.
"""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import replace
from importlib.resources import files

import jinja2

from compat.errors import InputError
from compat.matrix import causes
from compat.matrix.cells import MIGRATING, release_order
from compat.matrix.reporting import tables
from compat.matrix.results import NOT_RUN, CellResult, in_order
from compat.releases.targets import OLDEST_TARGET, require_recent

#: They become one script, in this order, and share their top-level names.
_SCRIPTS = ("report.js", "answer.js", "filters.js", "grids.js", "dialog.js", "main.js")
_COLOUR_CODE = re.compile(r"\x1b\[[\d;]*m")


def _source(name: str) -> str:
    return files(__name__).joinpath(name).read_text(encoding="utf-8")


def _encodable(text: str) -> str:
    return text.encode(errors="backslashreplace").decode()


def _outline(result: CellResult) -> dict[str, object]:
    """What the page needs to count, filter and draw a cell."""
    # The name goes into the page's address, which cannot hold a path that is not UTF-8.
    result = replace(result, scenario=_encodable(result.scenario))
    flags = {
        "isPartlyRun": result.status == NOT_RUN and bool(result.passed),
        "hasOptions": bool(result.given),
    }
    return {
        **result.key._asdict(),
        **{name: True for name, is_set in flags.items() if is_set},
        "family": result.family,
        "row": result.row,
        "status": result.status,
        "stage": result.stage,
        "cause": result.cause,
        "mark": tables.mark(result),
    }


def _details(results: Sequence[CellResult]) -> dict[str, object]:
    """What only the dialog shows, which the page parses when it is first needed.

    Logs repeat each other's lines, so a log is a list of indexes into one table of lines.
    """
    lines: dict[str, int] = {}
    cells = []
    for result in results:
        log = _COLOUR_CODE.sub("", result.log).splitlines()
        facts = {
            "passed": result.passed,
            "reason": result.reason,
            "caveats": result.caveats,
            "error": result.error,
            "writtenBy": result.written_by,
            "versions": result.versions,
            "given": result.given,
            "command": result.command,
            "log": [lines.setdefault(line, len(lines)) for line in log],
        }
        cells.append({name: value for name, value in facts.items() if value})
    return {"lines": list(lines), "cells": cells}


def _dates(results: Sequence[CellResult]) -> list[str]:
    """The first and the last day of the run. Results of earlier versions have none."""
    days = sorted({each.finished[:10] for each in results if each.finished})
    return days if len(days) < 2 else [days[0], days[-1]]


def _is_writable(release: str) -> bool:
    """Whether `migrate` and `convert-config` take this release as their `--target`."""
    try:
        require_recent(release)
    except InputError:
        return False
    return True


def render_page(title: str, results: Sequence[CellResult]) -> str:
    ordered = in_order(results)
    releases = {name for each in ordered for name in (each.stack, each.target)}
    environment = jinja2.Environment(
        autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    page = environment.from_string(_source("page.html.j2")).render(
        title=title,
        dates=_dates(ordered),
        summaries=tables.summary_tables(ordered),
        report={
            "cells": [_outline(each) for each in ordered],
            "releases": sorted(releases, key=release_order),
            "advice": causes.ADVICE,
            "migrating": MIGRATING,
            "writable": sorted(filter(_is_writable, releases)),
            "oldestTarget": OLDEST_TARGET,
        },
        details=_details(ordered),
        style=_source("page.css"),
        script="\n".join(map(_source, _SCRIPTS)),
    )
    return _encodable(page)
