"""Tables as Markdown and as plain text. Text from a checkpoint stays text in both."""

from __future__ import annotations

import re
import textwrap
from collections.abc import Iterable, Iterator, Sequence

from compat.matrix.reporting.tables import Table

#: What Markdown, or GitHub on top of it, could read as markup, a link or a mention.
_MARKUP = re.compile(r"[\\`*\[\]<>|&~$@!#]|(?<![^\W_])_|_(?![^\W_])|:(?=//)|(?<=www)\.")
_WIDTH = 100
#: A last column with less room than this goes on lines of its own.
_NARROWEST = 24
_INDENT = "    "


def _printable(text: str) -> str:
    return "".join(each if each.isprintable() else ascii(each)[1:-1] for each in text)


def _escaped(text: str) -> str:
    return _MARKUP.sub(r"\\\g<0>", _printable(text.replace("\n", " ")))


def _texts(table: Table) -> list[list[str]]:
    return [list(table.header), *([entry.text for entry in row] for row in table.rows)]


def _bands(table: Table) -> Iterator[list[list[str]]]:
    """Split a table that is too wide into bands of columns, each with the rows' labels."""
    rows = _texts(table)
    widths = [max(map(len, column)) + 1 for column in zip(*rows, strict=True)]
    start = 1
    while table.rows and start < len(widths):
        fitting = (
            n for n in range(len(widths), start, -1) if sum(widths[start:n]) <= _WIDTH - widths[0]
        )
        end = next(fitting, len(widths)) if table.is_grid else len(widths)
        yield [
            [row[0], *row[start:end]] for row in rows if any(row[start:end]) or not table.is_grid
        ]
        start = end


def _markdown(table: Table) -> Iterator[str]:
    yield f"## {_escaped(table.title)}\n"
    if table.note:
        yield f"{_escaped(table.note)}\n"
    for band in _bands(table):
        header, *rows = ([_escaped(text) for text in row] for row in band)
        rule = ["---", *[":-:" if table.is_grid else "---"] * (len(header) - 1)]
        yield from (f"| {' | '.join(row)} |" for row in (header, rule, *rows))
        yield ""


def to_markdown(title: str, tables: Iterable[Table]) -> str:
    lines = [line for table in tables for line in _markdown(table)]
    return "\n".join([f"# {_escaped(title)}\n", *lines])


def wrapped(text: str, indent: str = "", hanging: str = _INDENT) -> list[str]:
    """Lines for a terminal. Words are kept whole, so that a path or a flag can still be copied."""
    wrapper = textwrap.TextWrapper(
        _WIDTH, indent, hanging, break_long_words=False, break_on_hyphens=False
    )
    return [part for line in text.split("\n") for part in wrapper.wrap(_printable(line))]


def _plain_rows(rows: Sequence[Sequence[str]], gap: str) -> Iterator[list[str]]:
    """The lines of each row: aligned columns, of which the last is wrapped."""
    rows = [[_printable(text) for text in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for *leading, last in rows:
        start = "".join(it.ljust(width) + gap for it, width in zip(leading, widths, strict=False))
        if len(start) + len(last) <= _WIDTH:
            yield [(start + last).rstrip()]
        elif len(start) + _NARROWEST <= _WIDTH:
            yield wrapped(last, start, " " * len(start))
        else:
            yield [*wrapped(start.rstrip()), *wrapped(last, _INDENT)]


def _plain_band(table: Table, band: list[list[str]]) -> Iterator[str]:
    gap = " " if table.is_grid else "  "
    if table.header[-1] == "detail":
        rows, details = [row[:-1] for row in band], ["", *(row[-1] for row in band[1:])]
    else:
        rows, details = band, [""] * len(band)
    for lines, detail in zip(_plain_rows(rows, gap), details, strict=True):
        yield from lines
        yield from wrapped(detail, _INDENT)


def _plain(table: Table) -> Iterator[str]:
    yield _printable(table.title)
    yield from wrapped(table.note, hanging="")
    for band in _bands(table):
        yield from _plain_band(table, band)
        yield ""
    if not table.rows:
        yield ""


def to_plain(tables: Iterable[Table]) -> str:
    """For a terminal of 100 columns. A last column named `detail` goes on lines of its own."""
    return "\n".join(line for table in tables for line in _plain(table))
