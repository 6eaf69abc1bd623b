"""The changes that a fix is made of, as data. `rewriter` carries them out."""

from __future__ import annotations

import ast
from dataclasses import dataclass

from compat.code.flow.values import Ref, Scope
from compat.code.sources import Spot

#: In the code of a `Replace`: the expression that was there.
ITSELF = "$"


@dataclass(frozen=True)
class Edit:
    spot: Spot


@dataclass(frozen=True)
class Rename(Edit):
    """Another name for a variable, a parameter, an attribute or a keyword, or another text."""

    new: str


@dataclass(frozen=True)
class Replace(Edit):
    """Another expression."""

    code: str


@dataclass(frozen=True)
class Remove(Edit):
    """Leave a keyword out of its call, or a key out of its dict."""


@dataclass(frozen=True)
class MoveKeyword(Edit):
    """Give a keyword to another method, which is chained to the call."""

    method: str
    new: str


@dataclass(frozen=True)
class AddArgument(Edit):
    """One more keyword for a call."""

    keyword: str
    code: str


@dataclass(frozen=True)
class KeywordsToDict(Edit):
    """Pass a call's keywords as one dict."""


@dataclass(frozen=True)
class Reimport(Edit):
    """Take one name of an import statement from elsewhere. It stays bound to the same name."""

    old: str
    path: str
    #: If given, `path` is imported under its own name, and the old name is set to this code.
    code: str = ""


@dataclass(frozen=True)
class AddImport(Edit):
    """An import that the fix needs. The spot is where it is used."""

    statement: str


@dataclass(frozen=True)
class LoosenParameters(Edit):
    """Let a function be called without some of its parameters, and with any other keyword."""

    optional: tuple[str, ...] = ()
    added: tuple[str, ...] = ()  #: new positional ones, which are optional too
    by_keyword: bool = False  #: it is only ever called with keywords


def import_statement(path: str) -> str:
    module, _, name = path.rpartition(".")
    return f"from {module} import {name}" if module else f"import {name}"


def _is_imported_after(name: str, spot: Spot) -> bool:
    """Whether the first import of a name stands below a spot, which may run before it."""
    lines = [
        statement.lineno
        for statement in spot.cell.tree.body
        if isinstance(statement, ast.Import | ast.ImportFrom)
        if any(name == (it.asname or it.name.partition(".")[0]) for it in statement.names)
    ]
    return bool(lines) and lines[0] > spot.start[0]


def name_for(path: str, spot: Spot, scope: Scope) -> tuple[str, tuple[Edit, ...]] | None:
    """How to write something importable at a spot, or None if its name is taken."""
    name = path.rpartition(".")[2]
    owner = scope.owner(name)
    bound = owner.names[name] if owner else None
    if isinstance(bound, Ref) and bound.path == path:
        is_late = _is_imported_after(name, spot)
        return name, (AddImport(spot, import_statement(path)),) * is_late
    if bound or name in spot.cell.source.identifiers:
        return None
    return name, (AddImport(spot, import_statement(path)),)


def is_written_key(spot: Spot) -> bool:
    """Whether a key is written right where it is used, so that a new spelling changes no more."""
    node, parent = spot.node, spot.parent
    if not isinstance(node, ast.Constant):
        return isinstance(node, ast.keyword | ast.Attribute)
    if str(node.value) not in spot.cell.lines[spot.start[0] - 1][spot.start[1] : spot.end[1]]:
        return False  # it is written in pieces, or with escapes
    if isinstance(parent, ast.Call):
        method = getattr(parent.func, "attr", "")
        return method in ("get", "pop", "setdefault") and parent.args[0] is node
    if isinstance(parent, ast.Dict):
        return node in parent.keys
    return isinstance(parent, ast.Subscript | ast.Compare)
