"""Users' files as cells of Python: one for a script, and many for a notebook."""

from __future__ import annotations

import ast
import io
import os
import re
import shutil
import tempfile
import tokenize
import warnings
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from compat.code import notebooks
from compat.errors import InputError

SUFFIXES = (".py", ".ipynb")
_NOT_OWN_CODE = ("site-packages", "dist-packages", "node_modules", "__pycache__")
_LINE = re.compile(r"[^\r\n]*(?:\r\n|\r|\n)|[^\r\n]+")
_MENTION = re.compile(r"^(?:config/)?(\w+)$|(?:{\w*\[|{|%\()(\w+)")
_SILENCER = re.compile(r"#\s*rllib-compat:\s*ignore\b")


def _holds_as_key(parent: ast.AST, text: ast.AST) -> bool:
    if isinstance(parent, ast.Dict):
        return text in parent.keys
    is_get = isinstance(parent, ast.Call) and getattr(parent.func, "attr", "") == "get"
    return is_get or isinstance(parent, ast.Subscript | ast.JoinedStr | ast.Expr)


def split_lines(text: str) -> list[str]:
    """The lines as Python counts them, with their ends."""
    return _LINE.findall(text)


@dataclass(frozen=True)
class Unreadable:
    """Why a file, or a cell of it, is no Python."""

    reason: str
    line: int = 1
    column: int = 1
    cell: int | None = None


@dataclass(eq=False)
class Cell:
    """A stretch of Python that parses by itself."""

    source: Source
    text: str
    tree: ast.Module
    stored: notebooks.StoredCell | None = None

    @cached_property
    def lines(self) -> list[str]:
        return split_lines(self.text)

    @cached_property
    def silenced(self) -> set[int]:
        """The lines with a comment that says to ignore them."""
        if not _SILENCER.search(self.text):
            return set()
        lines = set()
        with suppress(tokenize.TokenError, SyntaxError):
            for token in tokenize.generate_tokens(io.StringIO(self.text, newline=None).readline):
                if token.type == tokenize.COMMENT and _SILENCER.search(token.string):
                    lines.add(token.start[0])
        return lines

    @cached_property
    def parents(self) -> dict[ast.AST, ast.AST]:
        return {it: node for node in ast.walk(self.tree) for it in ast.iter_child_nodes(node)}

    def column(self, line: int, offset: int) -> int:
        """Characters from the start of a line, where `ast` counts bytes."""
        text = self.lines[line - 1] if line <= len(self.lines) else ""
        return len(text.encode(errors="replace")[:offset].decode(errors="ignore"))


@dataclass(eq=False)
class Source:
    """One file."""

    path: Path
    text: str = ""
    encoding: str = "utf-8"
    cells: list[Cell] = field(default_factory=list)
    problems: list[Unreadable] = field(default_factory=list)

    @cached_property
    def identifiers(self) -> set[str]:
        """Every name that the code binds or uses."""
        names = set()
        for node in (node for cell in self.cells for node in ast.walk(cell.tree)):
            if isinstance(node, ast.alias):
                names.add(node.asname or node.name.partition(".")[0])
            elif isinstance(node, ast.Name):
                names.add(node.id)
            elif isinstance(node, ast.arg):
                names.add(node.arg)
            elif isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef):
                names.add(node.name)
        return names

    @cached_property
    def mentions(self) -> dict[str, list[ast.AST]]:
        """Texts that name a key and are not written as one: in a list, a test or a template."""
        found = defaultdict(list)
        for cell in self.cells:
            for node, parent in cell.parents.items():
                is_text = isinstance(node, ast.Constant) and isinstance(node.value, str)
                if is_text and not _holds_as_key(parent, node):
                    for mention in _MENTION.finditer(str(getattr(node, "value", ""))):
                        found[mention[1] or mention[2]].append(node)
        return found

    def with_cells(self, texts: Mapping[Cell, str]) -> bytes:
        """The file's content with other text in some cells."""
        text = self.text
        for cell in reversed(self.cells):
            if cell in texts:
                text = cell.stored.replaced(text, texts[cell]) if cell.stored else texts[cell]
        return text.encode(self.encoding)


@dataclass(frozen=True)
class Spot:
    """A node, with the cell that it is in."""

    cell: Cell
    node: ast.AST

    def at(self, node: ast.AST) -> Spot:
        return Spot(self.cell, node)

    @property
    def parent(self) -> ast.AST | None:
        return self.cell.parents.get(self.node)

    def ancestors(self) -> Iterator[ast.AST]:
        node = self.node
        while node in self.cell.parents:
            node = self.cell.parents[node]
            yield node

    @property
    def start(self) -> tuple[int, int]:
        line = getattr(self.node, "lineno", 1)
        return line, self.cell.column(line, getattr(self.node, "col_offset", 0))

    @property
    def end(self) -> tuple[int, int]:
        line = getattr(self.node, "end_lineno", 1)
        return line, self.cell.column(line, getattr(self.node, "end_col_offset", 0))

    def place_of(self, name: str) -> tuple[int, int]:
        """The line, and the column from 0, at which a name stands within the node."""
        line, column = self.start
        if isinstance(self.node, ast.Attribute):
            return self.end[0], max(self.end[1] - len(self.node.attr), 0)
        if isinstance(self.node, ast.ImportFrom | ast.FunctionDef | ast.ClassDef):
            for number in range(line, min(self.end[0], len(self.cell.lines)) + 1):
                found = re.search(rf"\b{re.escape(name)}\b", self.cell.lines[number - 1])
                if found:
                    return number, found.start()
        return line, column


def _tree(text: str) -> ast.Module:
    with warnings.catch_warnings(action="ignore"):  # such as for an invalid escape
        try:
            return ast.parse(text)
        except SyntaxError:
            from compat.code.newer_syntax import in_older_syntax

            with suppress(SyntaxError):
                return ast.parse(in_older_syntax(text))
            raise


def _add_cell(source: Source, text: str, stored: notebooks.StoredCell | None = None) -> None:
    try:
        source.cells.append(Cell(source, text, _tree(text), stored))
    except (SyntaxError, ValueError, RecursionError, MemoryError) as error:
        line, column = getattr(error, "lineno", 1) or 1, getattr(error, "offset", 1) or 1
        reason = getattr(error, "msg", None) or str(error) or "it is nested too deeply"
        if _SILENCER.search("".join(split_lines(text)[line - 1 : line])):
            return
        if stored:
            line, column = stored.place(line, column - 1)
        number = stored.number if stored else None
        source.problems.append(Unreadable(reason, line, max(column, 1), number))


def parse_source(path: Path, data: bytes) -> Source:
    """Never raises: what cannot be read is in `problems`."""
    source = Source(path)
    try:
        source.encoding = tokenize.detect_encoding(io.BytesIO(data).readline)[0]
        source.text = data.decode(source.encoding)
        stored = notebooks.code_cells(source.text) if path.suffix == ".ipynb" else None
    except (SyntaxError, ValueError, LookupError, RecursionError) as error:
        is_wide = data.startswith((b"\xff\xfe", b"\xfe\xff"))
        reason = "it is UTF-16, which Python does not read. Save it as UTF-8" if is_wide else error
        source.problems.append(Unreadable(str(reason), getattr(error, "lineno", 1) or 1))
        return source
    if stored is None:
        _add_cell(source, source.text)
    for cell in stored or ():
        _add_cell(source, cell.python, cell)
    return source


def _walk(folder: Path) -> Iterator[Path]:
    def refuse(error: OSError) -> None:
        raise InputError(f"Cannot read the folder {error.filename}: {error.strerror}.")

    for root, folders, files in os.walk(folder, onerror=refuse):
        folders[:] = sorted(
            name
            for name in folders
            if not name.startswith(".") and name not in _NOT_OWN_CODE
            if not any(os.path.exists(f"{root}/{name}/{it}") for it in ("pyvenv.cfg", "conda-meta"))
        )
        own = (name for name in sorted(files) if name.endswith(SUFFIXES) and name[0] != ".")
        yield from (file for file in (Path(root, name) for name in own) if file.is_file())


def find_files(paths: Iterable[Path]) -> dict[Path, bool]:
    """Each file once, with whether it was named and not only found in a folder."""
    found: dict[str, tuple[Path, bool]] = {}
    for path in paths:
        if path.is_dir():
            for file in _walk(path):
                found.setdefault(os.path.realpath(file), (file, False))
        elif not path.is_file():
            raise InputError(f"Expected a file or a folder, but there is none at {path}.")
        elif path.suffix.lower() in (".yaml", ".yml", ".json", ".pkl"):
            raise InputError(f"{path} is not Python. For a config, use `convert-config`.")
        else:
            found[os.path.realpath(path)] = path, True
    return dict(found.values())


def replace_file(path: Path, data: bytes) -> None:
    """Write in one step, keeping the file's mode and any link to it. Raises OSError."""
    real = path.resolve()
    handle, partial = tempfile.mkstemp(prefix=f".{real.name}.partial-", dir=real.parent)
    try:
        with open(handle, "wb") as file:
            file.write(data)
        shutil.copymode(real, partial)
        os.replace(partial, real)
    finally:
        Path(partial).unlink(missing_ok=True)
