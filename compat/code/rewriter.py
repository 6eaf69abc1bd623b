"""Carrying out edits with LibCST, which keeps comments, layout and line ends."""

from __future__ import annotations

import ast
from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Any

import libcst as cst
from libcst.helpers import get_full_name_for_node
from libcst.metadata import MetadataWrapper, PositionProvider

from compat.code import edits
from compat.code.edits import Edit
from compat.code.layout import TIGHT, with_argument, without_arguments, without_elements
from compat.code.sources import Cell, Spot

#: A node of `ast` is found again in LibCST by its kind, and by where it ends or else begins.
_BY_END = {
    ast.Name: cst.Name,
    ast.Attribute: cst.Attribute,
    ast.Subscript: cst.Subscript,
    ast.Call: cst.Call,
    ast.Constant: cst.BaseString,
    ast.JoinedStr: cst.BaseString,
    ast.BinOp: cst.BinaryOperation,
}
_BY_START = {
    ast.keyword: cst.Arg,
    ast.arg: cst.Param,
    ast.Import: cst.Import,
    ast.ImportFrom: cst.ImportFrom,
    ast.FunctionDef: cst.FunctionDef,
    ast.Lambda: cst.Lambda,
}
Anchor = tuple[type, tuple[int, int]]


class NotRewritten(Exception):
    """The cell cannot be changed exactly as asked."""


def _anchor(spot: Spot) -> Anchor:
    kind = type(spot.node)
    if kind in _BY_END:
        return _BY_END[kind], spot.end
    return _BY_START.get(kind, kind), spot.start


def _dotted(path: str) -> Any:
    return cst.parse_expression(path)


def _renamed(node: Any, new: str) -> Any:
    if isinstance(node, cst.ConcatenatedString):
        raise NotRewritten("a key is written in several pieces")
    if isinstance(node, cst.SimpleString):
        return node.with_changes(value=f"{node.prefix}{node.quote}{new}{node.quote}")
    field = {"Attribute": "attr", "Arg": "keyword", "Param": "name"}.get(type(node).__name__)
    return node.with_changes(**{field: cst.Name(new)}) if field else node.with_changes(value=new)


def _loosened(parameters: cst.Parameters, edit: edits.LoosenParameters) -> cst.Parameters:
    def optional(it: cst.Param) -> cst.Param:
        equal = cst.AssignEqual() if it.annotation else TIGHT
        return it.with_changes(default=cst.Name("None"), equal=equal)

    positional, named, star = list(parameters.params), list(parameters.kwonly_params), None
    if edit.by_keyword and any(it.name.value in edit.optional for it in positional):
        positional, named = positional[:1], [*positional[1:], *named]
        star = cst.ParamStar() if parameters.star_arg is cst.MaybeSentinel.DEFAULT else None
    positional, named = (
        [optional(it) if it.name.value in edit.optional else it for it in group]
        for group in (positional, named)
    )
    positional += [optional(cst.Param(cst.Name(name))) for name in edit.added]
    return parameters.with_changes(
        params=positional,
        star_arg=star or parameters.star_arg,
        kwonly_params=named,
        star_kwarg=parameters.star_kwarg or cst.Param(cst.Name("kwargs"), star="**"),
    )


def _chained(call: cst.Call, moved: dict[str, list[cst.Arg]]) -> cst.Call:
    """The call, followed by a call for each method that takes some of its keywords."""
    assert isinstance(call.func, cst.Attribute)
    dot, gap = cst.Dot(), call.func.dot.whitespace_before
    if isinstance(gap, cst.ParenthesizedWhitespace):
        dot = cst.Dot(cst.ParenthesizedWhitespace(indent=gap.indent, last_line=gap.last_line))
    outer, result = {"lpar": call.lpar, "rpar": call.rpar}, call.with_changes(lpar=(), rpar=())
    for method, arguments in moved.items():
        if not result.args and result.whitespace_before_args.empty:
            result = cst.Call(_renamed(result.func, method), arguments)
        else:
            result = cst.Call(cst.Attribute(result, cst.Name(method), dot), arguments)
    return result.with_changes(**outer)


def _as_dict(call: cst.Call) -> cst.Call:
    """`f(dict(a=1))` keeps the layout and the comments of `f(a=1)`."""
    inner = call.with_changes(func=cst.Name("dict"), lpar=(), rpar=())
    return cst.Call(call.func, [cst.Arg(inner)], call.lpar, call.rpar)


def _bound_as(path: str, bound: str) -> tuple[str, cst.ImportAlias]:
    module, _, name = path.rpartition(".")
    return module, cst.ImportAlias(
        cst.Name(name), None if name == bound else cst.AsName(cst.Name(bound))
    )


def _reimported(node: Any, changes: Sequence[edits.Reimport]) -> list[Any]:
    """One import statement as the statements that take its place."""
    moves = {it.old: it for it in changes}
    if isinstance(node, cst.Import):
        names = list(node.names)
        for index, alias in enumerate(names):
            if move := moves.get(alias.evaluated_name):
                kept = None if "." in move.old else cst.AsName(cst.Name(move.old))
                names[index] = alias.with_changes(
                    name=_dotted(move.path), asname=alias.asname or kept
                )
        return [node.with_changes(names=names)]
    if isinstance(node.names, cst.ImportStar):
        return [node.with_changes(module=_dotted(moves["*"].path.rpartition(".")[0]))]
    homes, aliases, after = [], [], []
    for alias in node.names:
        move, home = moves.get(alias.evaluated_name), get_full_name_for_node(node.module)
        if move:
            bound = alias.evaluated_alias or move.old
            home, new = _bound_as(move.path, move.path.rpartition(".")[2] if move.code else bound)
            alias = alias.with_changes(name=new.name, asname=new.asname)
            after += (
                [cst.Assign([cst.AssignTarget(cst.Name(bound))], _dotted(move.code))]
                if move.code
                else []
            )
        homes.append(home)
        aliases.append(alias)
    statements = []
    for home in dict.fromkeys(homes):
        own = [alias for alias, it in zip(aliases, homes, strict=True) if it == home]
        if not node.lpar:
            own = [alias.with_changes(comma=cst.MaybeSentinel.DEFAULT) for alias in own]
        statements.append(node.with_changes(module=_dotted(str(home)), names=own))
    return [*statements, *after]


class _Rewriter(cst.CSTTransformer):
    METADATA_DEPENDENCIES = (PositionProvider,)

    def __init__(self, module: cst.Module, changes: Iterable[Edit]) -> None:
        self.module = module
        self.waiting: dict[Anchor, list[Edit]] = defaultdict(list)
        for edit in changes:
            self.waiting[_anchor(edit.spot)].append(edit)
        self.kinds = {kind for kind, _ in self.waiting}
        #: What a call, a dict or a line has yet to do with one of its parts.
        self.left: dict[cst.CSTNode, Any] = {}
        self.pieces: set[cst.CSTNode] = set()  #: of texts that `ast` sees as one

    def visit_ConcatenatedString(self, node: cst.ConcatenatedString) -> None:
        self.pieces.update((node.left, node.right))

    def on_leave(self, original_node: Any, updated_node: Any) -> Any:
        node = self._with_parts(original_node, updated_node)
        kind = cst.BaseString if isinstance(original_node, cst.BaseString) else type(original_node)
        if kind not in self.kinds or (kind is cst.Arg and not original_node.keyword):
            return node
        if original_node in self.pieces:
            return node
        position = self.get_metadata(PositionProvider, original_node)
        at = position.end if kind in _BY_END.values() else position.start
        changes = self.waiting.pop((kind, (at.line, at.column)), [])
        if imports := [it for it in changes if isinstance(it, edits.Reimport)]:
            self.left[original_node] = _reimported(node, imports)
        for edit in sorted(changes, key=lambda it: isinstance(it, edits.Replace)):
            node = self._edited(original_node, node, edit)
        return node

    def _edited(self, original: cst.CSTNode, node: Any, edit: Edit) -> Any:
        match edit:
            case edits.Rename(new=new):
                return _renamed(node, new)
            case edits.Replace(code=code):
                before, hole, after = code.partition(edits.ITSELF)
                frame = cst.parse_expression(f"{before}{'HOLE' * bool(hole)}{after}")
                return frame.visit(_Filler(node)) if hole else frame
            case edits.AddArgument(keyword=keyword, code=code):
                return with_argument(node, cst.Arg(_dotted(code), cst.Name(keyword), TIGHT))
            case edits.KeywordsToDict():
                return _as_dict(node)
            case edits.LoosenParameters():
                return node.with_changes(params=_loosened(node.params, edit))
            case edits.Remove() | edits.MoveKeyword():
                self.left[original] = edit
        return node

    def _with_parts(self, original: Any, node: Any) -> Any:
        if not self.left:
            return node
        if isinstance(node, cst.Call):
            return self._call(original, node)
        if isinstance(node, cst.Dict):
            keys = [getattr(it, "key", None) for it in original.elements]
            return without_elements(node, [at for at, it in enumerate(keys) if it in self.left])
        if isinstance(node, cst.SimpleStatementLine | cst.SimpleStatementSuite):
            pairs = zip(original.body, node.body, strict=True)
            body = [new for old, it in pairs for new in self.left.get(old, [it])]
            if (
                len(original.body) == 1
                and len(body) > 1
                and isinstance(node, cst.SimpleStatementLine)
            ):
                lines = [cst.SimpleStatementLine([it]) for it in body[1:]]
                return cst.FlattenSentinel([node.with_changes(body=body[:1]), *lines])
            return node.with_changes(body=body)
        return node

    def _call(self, original: cst.Call, node: cst.Call) -> cst.Call:
        leaving = {at: self.left[it] for at, it in enumerate(original.args) if it in self.left}
        moved = defaultdict(list)
        for index, edit in leaving.items():
            if isinstance(edit, edits.MoveKeyword):
                moved[edit.method].append(
                    cst.Arg(node.args[index].value, cst.Name(edit.new), TIGHT)
                )
        node = without_arguments(node, list(leaving))
        return _chained(node, moved) if moved else node


class _Filler(cst.CSTTransformer):
    def __init__(self, node: cst.BaseExpression) -> None:
        self.node = node

    def leave_Name(self, original_node: cst.Name, updated_node: cst.Name) -> cst.BaseExpression:
        return self.node if updated_node.value == "HOLE" else updated_node


def _with_imports(module: cst.Module, cell: Cell, needed: Sequence[edits.AddImport]) -> cst.Module:
    """Add imports after the first run of them, or else at the top."""
    body, first_use = list(module.body), min(it.spot.start[0] for it in needed)
    lines = sorted({statement.lineno: statement for statement in cell.tree.body}.items())
    imports = [
        at
        for at, (line, it) in enumerate(lines)
        if isinstance(it, ast.Import | ast.ImportFrom) and line < first_use
    ]
    place = imports[0] + 1 if imports else int(ast.get_docstring(cell.tree) is not None)
    while place in imports:
        place += 1
    # An import that was split has become several lines.
    while imports and place < len(body) and _is_import(body[place]):
        place += 1
    new = [cst.parse_statement(it) for it in sorted({it.statement for it in needed})]
    return module.with_changes(body=[*body[:place], *new, *body[place:]])


def _is_import(statement: cst.CSTNode) -> bool:
    parts = statement.body if isinstance(statement, cst.SimpleStatementLine) else [None]
    return isinstance(parts[0], cst.Import | cst.ImportFrom)


def rewrite(cell: Cell, changes: Iterable[Edit]) -> str:
    """The cell's text after the edits. Raises NotRewritten rather than make only some of them."""
    changes = list(dict.fromkeys(changes))
    imports = [it for it in changes if isinstance(it, edits.AddImport)]
    try:
        module = cst.parse_module(cell.text)
        if module.code != cell.text:
            raise NotRewritten("its layout would change")
        rewriter = _Rewriter(module, (it for it in changes if it not in imports))
        module = MetadataWrapper(module, unsafe_skip_copy=True).visit(rewriter)
        if rewriter.waiting:
            line = min(position[0] for _, position in rewriter.waiting)
            raise NotRewritten(f"line {line} is written in a way that cannot be edited")
        return (_with_imports(module, cell, imports) if imports else module).code
    except (cst.ParserSyntaxError, cst.CSTValidationError, RecursionError) as error:
        raise NotRewritten(str(error)) from error
