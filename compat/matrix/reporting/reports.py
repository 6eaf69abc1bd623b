"""Writing a run's reports: `results.json`, `matrix.md` and `matrix.html`."""

from __future__ import annotations

import json
from collections.abc import Mapping, Sequence
from pathlib import Path

from compat.errors import InputError
from compat.matrix.cells import CellKey
from compat.matrix.page import render_page
from compat.matrix.reporting import tables, text
from compat.matrix.results import CellResult, load_results, to_document
from compat.outputs import write_text

TITLE = "RLlib compatibility matrix"
PAGE = "matrix.html"
#: Our own Markdown and page begin with these, and only such files are ever replaced.
_OPENINGS = {"matrix.md": f"# {TITLE}\n", PAGE: f"<!doctype html>\n<!-- {TITLE} -->\n"}


def matrix_text(results: Sequence[CellResult]) -> str:
    """The matrix for a terminal, with the totals last."""
    return text.to_plain([*tables.matrix_tables(results), tables.totals_table(results)])


def surprises_text(surprises: Mapping[CellKey, str], total: int, *, most: int | None = None) -> str:
    """For a terminal: how many of `total` cells ended as expected, and how the others ended."""
    lines = [f"{total - len(surprises)} of {total} cells as expected"]
    shown = list(surprises.items())[:most]
    for key, surprise in shown:
        lines += text.wrapped(f"{key}: {surprise}", "  ")
    if len(shown) < len(surprises):
        lines.append(f"  and {len(surprises) - len(shown)} more")
    return "\n".join(lines)


def matrix_markdown(results: Sequence[CellResult]) -> str:
    return text.to_markdown(TITLE, [tables.totals_table(results), *tables.matrix_tables(results)])


def matrix_page(results: Sequence[CellResult]) -> str:
    """One self-contained HTML file."""
    return render_page(TITLE, results)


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


def write_reports(folder: Path, results: Sequence[CellResult]) -> None:
    require_writable(folder)
    write_text(folder / "results.json", json.dumps(to_document(results), indent=1) + "\n")
    write_text(folder / "matrix.md", matrix_markdown(results))
    write_text(folder / PAGE, matrix_page(results))
