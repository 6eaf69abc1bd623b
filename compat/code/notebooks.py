"""The code cells of a Jupyter notebook, with where each line is in the file."""

from __future__ import annotations

import json
import json.decoder
import json.scanner
import re
from dataclasses import dataclass
from typing import Any

_MASK = "pass  # IPython: "
_MAGIC = re.compile(
    r"^([ \t]*)((?:[\w, ]+=\s*)?(?:![^=\n]|%+[a-zA-Z]).*|\?.*|[\w.]+\?\??"
    r"|(?:pip|conda|cd|ls) [^=(\n]*)$"
)
#: Cell magics whose cell is still Python.
_PYTHON_MAGICS = re.compile(r"%%(time|timeit|capture|prun|writefile .*\.py)\b")


class _Text(str):
    """A JSON string that knows where it stood, with its quotes."""

    start: int
    end: int


def _decode(text: str) -> Any:
    def scan(document: str, start: int, strict: bool) -> tuple[_Text, int]:
        value, end = json.decoder.scanstring(document, start, strict)  # type: ignore[attr-defined]
        found = _Text(value)
        found.start, found.end = start - 1, end
        return found, end

    decoder: Any = json.JSONDecoder()
    decoder.parse_string = scan
    decoder.scan_once = json.scanner.py_make_scanner(decoder)  # type: ignore[attr-defined]
    return decoder.decode(text)


def _masked(code: str) -> str:
    """IPython's own lines as statements that do nothing."""
    lines, depth, continued = [], 0, False
    for line in code.split("\n"):
        magic = _MAGIC.match(line) if depth <= 0 else None
        if continued:
            lines.append(f"#{_MASK}{line}")
        else:
            lines.append(f"{magic[1]}{_MASK}{magic[2]}" if magic else line)
        if magic or continued:
            continued = line.endswith("\\")
        else:
            bare = re.sub(r"""".*?"|'.*?'|#.*""", "", line)
            depth += sum(map(bare.count, "([{")) - sum(map(bare.count, ")]}"))
    return "\n".join(lines)


@dataclass(frozen=True)
class StoredCell:
    """One code cell as the file has it."""

    number: int  #: from 1, counting all cells
    document: str
    parts: tuple[_Text, ...]
    is_list: bool

    @property
    def python(self) -> str:
        return _masked("".join(self.parts))

    def place(self, line: int, column: int) -> tuple[int, int]:
        """The line and column in the file, both from 1, of a place in the cell."""
        code = "".join(self.parts)
        offset = sum(len(it) + 1 for it in code.split("\n")[: line - 1]) + column
        for part in self.parts:
            if offset < len(part):
                break
            offset -= len(part)
        at = part.start + len(json.dumps(part[:offset], ensure_ascii=False)) - 1
        return self.document.count("\n", 0, at) + 1, at - self.document.rfind("\n", 0, at)

    def replaced(self, document: str, python: str) -> str:
        """The file with other code in this cell. All else, unchanged lines too, stays as it is."""
        code = python.replace(f"#{_MASK}", "").replace(_MASK, "")
        first, last = self.parts[0], self.parts[-1]
        written = {str(part): document[part.start : part.end] for part in self.parts}
        lines = re.findall(r".*\n|.+", code) if self.is_list else [code]
        escapes = self.document.isascii()
        items = [written.get(it) or json.dumps(it, ensure_ascii=escapes) for it in lines]
        indent = document[len(document[: first.start].rstrip()) : first.start]
        between = document[first.end : self.parts[1].start] if self.parts[1:] else f",{indent}"
        return document[: first.start] + between.join(items) + document[last.end :]


def code_cells(document: str) -> list[StoredCell]:
    """The cells that hold Python. Raises ValueError if the text is no notebook."""
    notebook = _decode(document)
    cells = notebook.get("cells") if isinstance(notebook, dict) else None
    if not isinstance(cells, list) or not all(isinstance(it, dict) for it in cells):
        raise ValueError("expected a notebook of format 4, with a list of `cells`")
    found = []
    for number, cell in enumerate(cells, start=1):
        source = cell.get("source") or []
        parts = tuple(source) if isinstance(source, list) else (source,)
        if not all(isinstance(part, _Text) for part in parts):
            raise ValueError(f"expected text as the source of cell {number}")
        code = "".join(parts).lstrip()
        is_python = not code.startswith("%%") or _PYTHON_MAGICS.match(code)
        if cell.get("cell_type") == "code" and code and is_python:
            found.append(StoredCell(number, document, parts, isinstance(source, list)))
    return found
