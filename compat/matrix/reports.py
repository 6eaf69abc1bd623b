"""Writing a run's reports: `results.json`, `matrix.md` and `matrix.html`."""

from __future__ import annotations

import json
from collections.abc import Sequence
from importlib.resources import files
from pathlib import Path

import jinja2

from compat.errors import InputError
from compat.matrix import causes, tables, text
from compat.matrix.cells import KINDS, release_order
from compat.matrix.results import Result, in_order, load_results, to_document
from compat.outputs import write_text

TITLE = "RLlib compatibility matrix"
#: Our own Markdown and page begin with these, and only such files are ever replaced.
_OPENINGS = {"matrix.md": f"# {TITLE}\n", "matrix.html": f"<!doctype html>\n<!-- {TITLE} -->\n"}


def _all_tables(results: Sequence[Result]) -> list[tables.Table]:
    return [tables.totals_table(results), *tables.matrix_tables(results)]


def matrix_text(results: Sequence[Result]) -> str:
    """The matrix for a terminal, with the totals last."""
    totals, *rest = _all_tables(results)
    return text.to_plain([*rest, totals])


def matrix_markdown(results: Sequence[Result]) -> str:
    return text.to_markdown(TITLE, _all_tables(results))


def _headlines(results: Sequence[Result]) -> list[tables.Total]:
    """For each kind and route, the total in the newest target."""
    totals = sorted(tables.totals(results), key=lambda each: release_order(each.target))
    newest = {(each.kind, each.route): each for each in totals}.values()
    order = {kind: index for index, kind in enumerate(KINDS)}
    return sorted(
        newest,
        key=lambda it: (order.get(it.kind, len(KINDS)), it.route != "acts", it.route != "stock"),
    )


def matrix_page(results: Sequence[Result]) -> str:
    """One self-contained HTML file."""
    ordered = in_order(results)
    index = {result.key: position for position, result in enumerate(ordered)}
    environment = jinja2.Environment(
        autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    template = files("compat.matrix").joinpath("page.html.j2").read_text(encoding="utf-8")
    page = environment.from_string(template).render(
        title=TITLE,
        headlines=_headlines(ordered),
        tables=[*tables.matrix_tables(ordered), tables.totals_table(ordered)],
        causes=sorted({each.cause for each in ordered if each.cause}),
        advice=causes.ADVICE,
        cells=[{**each.to_json(), "summary": each.summary} for each in ordered],
        index=index,
        mark=tables.mark,
    )
    return page.encode(errors="backslashreplace").decode()


def require_writable(folder: Path) -> None:
    """Refuse a folder where the reports would replace files that are not reports."""
    if folder.exists() and not folder.is_dir():
        raise InputError(f"The reports need a folder, but {folder} is a file.")
    for name, opening in _OPENINGS.items():
        path = folder / name
        if path.exists() and not (
            path.is_file() and path.read_bytes().startswith(opening.encode())
        ):
            raise InputError(f"{path} is not one of our reports. Move it, or name another folder.")
    if (folder / "results.json").exists():
        try:
            load_results(folder / "results.json")
        except InputError as error:
            raise InputError(f"{error} Move it, or name another folder.") from error


def write_reports(folder: Path, results: Sequence[Result]) -> None:
    require_writable(folder)
    write_text(folder / "results.json", json.dumps(to_document(results), indent=1) + "\n")
    write_text(folder / "matrix.md", matrix_markdown(results))
    write_text(folder / "matrix.html", matrix_page(results))
