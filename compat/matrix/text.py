"""Tables as Markdown and as plain text. Text from a checkpoint stays text in both."""

from __future__ import annotations

import re
import textwrap
from collections.abc import Iterable, Iterator, Sequence

from compat.matrix.tables import Table

#: What Markdown, or GitHub on top of it, could read as markup, a link or a mention.
_MARKUP = re.compile(r"[\\`*\[\]<>|&~$@!#]|(?<![^\W_])_|_(?![^\W_])|:(?=//)|(?<=www)\.")


def _printable(text: str) -> str:
    return "".join(each if each.isprintable() else ascii(each)[1:-1] for each in text)


def _escaped(text: str) -> str:
    return _MARKUP.sub(r"\\\g<0>", _printable(text))


def _texts(table: Table) -> list[list[str]]:
    return [list(table.header), *([entry.text for entry in row] for row in table.rows)]


def _markdown(table: Table) -> Iterator[str]:
    header, *rows = ([_escaped(text) for text in row] for row in _texts(table))
    rule = ["---", *[":-:" if table.is_grid else "---"] * (len(header) - 1)]
    yield f"## {_escaped(table.title)}\n"
    if table.note:
        yield f"{_escaped(table.note)}\n"
    if rows:
        yield from (f"| {' | '.join(row)} |" for row in (header, rule, *rows))
    yield ""


def to_markdown(title: str, tables: Iterable[Table]) -> str:
    lines = [line for table in tables if not table.is_detail for line in _markdown(table)]
    return "\n".join([f"# {_escaped(title)}\n", *lines])


def _aligned(row: Sequence[str], widths: Sequence[int], gap: str) -> str:
    return gap.join(text.ljust(width) for text, width in zip(row, widths, strict=False)).rstrip()


def _plain(table: Table) -> Iterator[str]:
    rows = [[_printable(text) for text in row] for row in _texts(table)]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    gap = " " if table.is_grid else "  "
    yield _printable(table.title)
    yield from textwrap.wrap(table.note, 100)
    for row in rows if table.rows else []:
        if table.header[-1] != "detail":
            yield _aligned(row, widths, gap)
            continue
        yield _aligned(row[:-1], widths, gap)
        if row is not rows[0]:
            yield from textwrap.wrap(row[-1], 100, initial_indent="    ", subsequent_indent="    ")
    yield ""


def to_plain(tables: Iterable[Table]) -> str:
    """For a terminal. A last column named `detail` goes on lines of its own."""
    return "\n".join(line for table in tables if not table.is_detail for line in _plain(table))
