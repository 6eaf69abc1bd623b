"""A value of a script as source text for another file, with all that it needs there."""

from __future__ import annotations

import ast
import builtins
import copy
import re
from collections.abc import Iterator

from compat.code.checks.moves import move_of
from compat.code.flow.values import (
    Class,
    Const,
    Either,
    Function,
    Items,
    NotPlain,
    Object,
    Ref,
    Scope,
    Table,
    Unknown,
    Value,
    plain,
)
from compat.code.target import Target

#: The names that the written file binds itself.
_TAKEN = ("config", "stop", "experiments")
_DEEPEST = 20


def _bound_in(node: ast.AST) -> set[str]:
    names = set()
    for it in ast.walk(node):
        if isinstance(it, ast.Name) and not isinstance(it.ctx, ast.Load):
            names.add(it.id)
        elif isinstance(it, ast.arg):
            names.add(it.arg)
        elif isinstance(it, ast.alias):
            names.add(it.asname or it.name.partition(".")[0])
        elif isinstance(it, ast.FunctionDef | ast.ClassDef | ast.ExceptHandler) and it.name:
            names.add(it.name)
    return names


class _Inliner(ast.NodeTransformer):
    """Writes the value in place of `args.name`, since the parser stays behind."""

    def __init__(self, quoter: Quoter, scope: Scope, own: set[str]) -> None:
        self.quoter, self.scope, self.own = quoter, scope, own

    def visit_Attribute(self, node: ast.Attribute) -> ast.AST:
        name = node.value.id if isinstance(node.value, ast.Name) else ""
        owner = self.scope.owner(name) if name not in self.own else None
        holder = owner.names[name] if owner else None
        if isinstance(holder, Object) and node.attr in holder.attributes:
            return ast.Name(f"({self.quoter.text(holder.attributes[node.attr])})", ast.Del())
        return self.generic_visit(node)


class Quoter:
    """Quotes values, and collects the imports and definitions that they need."""

    def __init__(self, target: Target, key: str) -> None:
        self.target = target
        #: The name that stands for a value which no one expression of the script gives.
        self._stand_in = "my_" + re.sub(r"\W", "_", key)
        self.statements: list[str] = []
        self.missing: list[str] = []  #: names that only the running script has
        self._seen: set[str] = set()
        self._depth = 0

    def text(self, value: Value) -> str:
        """An expression for the value, or else a name that the user has to define."""
        written = self._written(value)
        if written is None:
            written = value.name if isinstance(value, Unknown) and value.name else self._stand_in
            while written == self._stand_in and written in self.missing:
                written = self._stand_in = f"{written}_"
            self.missing.append(written)
        return written

    def _written(self, value: Value) -> str | None:
        written: str | None
        try:
            written = repr(plain(value))
            ast.literal_eval(written)
        except (NotPlain, ValueError, SyntaxError):
            self._depth += 1
            written = self._source(value) if self._depth < _DEEPEST else None
            self._depth -= 1
        return written

    def _source(self, value: Value) -> str | None:
        node = value.spot.node if value.spot else None
        if isinstance(value, Function | Class) and not isinstance(value.node, ast.Lambda):
            self._define(value.node.name, value)
            return value.node.name
        if isinstance(value, Table) and not value.unread and not value.base:
            return (
                f"{{{', '.join(f'{it.key!r}: {self.text(it.value)}' for it in value.current())}}}"
            )
        if isinstance(value, Items) and value.complete and not value.is_changed:
            items = f"[{', '.join(map(self.text, value.items))}]"
            return items if value.kind is list else f"{value.kind.__name__}({items})"
        if isinstance(value, Either) and not isinstance(node, ast.IfExp | ast.BoolOp):
            return self.text(value.options[-1])
        if node is None or value.scope is None or value.is_changed:
            return None
        return self._quoted(node, value.scope)

    def _quoted(self, node: ast.AST, scope: Scope) -> str:
        own = _bound_in(node)
        node = _Inliner(self, scope, own).visit(copy.deepcopy(node))
        for name in self._free_names(node, own):
            owner = scope.owner(name)
            if owner or not hasattr(builtins, name):
                self._define(name, owner.names[name] if owner else None)
        return ast.unparse(node)

    def _free_names(self, node: ast.AST, own: set[str]) -> Iterator[str]:
        for it in ast.walk(node):
            if isinstance(it, ast.Name) and isinstance(it.ctx, ast.Load) and it.id not in own:
                yield it.id

    def _define(self, name: str, value: Value | None) -> None:
        if name in self._seen:
            return
        self._seen.add(name)
        statement = self._statement(name, value) if value and name not in _TAKEN else None
        if statement:
            self.statements.append(statement)
        else:
            self.missing.append(name)

    def _statement(self, name: str, value: Value) -> str | None:
        if isinstance(value, Ref):
            return self._import(name, value.path)
        if isinstance(value, Function | Class) and getattr(value.node, "name", "") == name:
            assert value.scope
            return self._quoted(value.node, value.scope)
        if isinstance(value, Object) and not value.kind:
            return None
        written = self._written(value)
        is_itself = written in (name, None) or (
            not isinstance(value, Const) and value.spot and name in _names_in(value.spot.node)
        )
        return None if is_itself else f"{name} = {written}"

    def _import(self, name: str, path: str) -> str:
        if path.startswith("ray.") and not self.target.can_import(path):
            move = move_of(self.target, path)
            path = move.path if move and move.is_sure else path
        module, _, last = path.rpartition(".")
        statement = f"from {module} import {last}" if module else f"import {last}"
        return statement if last == name else f"{statement} as {name}"


def _names_in(node: ast.AST) -> set[str]:
    return {it.id for it in ast.walk(node) if isinstance(it, ast.Name)}
