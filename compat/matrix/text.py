"""Tables as Markdown and as plain text. Text from a checkpoint stays text in both."""

from __future__ import annotations

import re
import textwrap
from collections.abc import Iterable, Iterator, Sequence

from compat.matrix.tables import Table

#: What Markdown, or GitHub on top of it, could read as markup, a link or a mention.
_MARKUP = re.compile(r"[\\`*\[\]<>|&~$@!#]|(?<![^\W_])_|_(?![^\W_])|:(?=//)|(?<=www)\.")
_WIDTH = 100


def _printable(text: str) -> str:
    return "".join(each if each.isprintable() else ascii(each)[1:-1] for each in text)


def _escaped(text: str) -> str:
    return _MARKUP.sub(r"\\\g<0>", _printable(text))


def _texts(table: Table) -> list[list[str]]:
    return [list(table.header), *([entry.text for entry in row] for row in table.rows)]


def _bands(table: Table) -> Iterator[list[list[str]]]:
    """A table's texts. A grid that is too wide comes in bands, each with the labels of its rows."""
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
    lines = [line for table in tables if not table.is_detail for line in _markdown(table)]
    return "\n".join([f"# {_escaped(title)}\n", *lines])


def _aligned(row: Sequence[str], widths: Sequence[int], gap: str) -> str:
    return gap.join(text.ljust(width) for text, width in zip(row, widths, strict=False)).rstrip()


def _plain_band(table: Table, band: list[list[str]]) -> Iterator[str]:
    rows = [[_printable(text) for text in row] for row in band]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    gap, indent = " " if table.is_grid else "  ", "    "
    for row in rows:
        if table.header[-1] != "detail":
            yield _aligned(row, widths, gap)
            continue
        yield _aligned(row[:-1], widths, gap)
        if row is not rows[0]:
            yield from textwrap.wrap(
                row[-1], _WIDTH, initial_indent=indent, subsequent_indent=indent
            )


def _plain(table: Table) -> Iterator[str]:
    yield _printable(table.title)
    yield from textwrap.wrap(table.note, _WIDTH)
    for band in list(_bands(table)) or [[]]:
        yield from _plain_band(table, band)
        yield ""


def to_plain(tables: Iterable[Table]) -> str:
    """For a terminal. A last column named `detail` goes on lines of its own."""
    return "\n".join(line for table in tables if not table.is_detail for line in _plain(table))
