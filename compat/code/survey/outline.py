"""What one of Ray's source files defines, and how it marks each part as deprecated."""

from __future__ import annotations

import ast
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from compat.releases.names import ANY_KEYWORD, State

Function = ast.FunctionDef | ast.AsyncFunctionDef
#: Ray Train chooses between two sets of classes by this call.
_TRAIN_V2 = "is_v2_enabled()"
_RETIRED = ("DEPRECATED_VALUE", "_DEPRECATED_VALUE", "_DEPRECATED")


@dataclass
class Definition:
    """A class, a function or a variable."""

    state: State = State.PRESENT
    keywords: dict[str, State] | None = None  #: of a function, or the fields of a dataclass
    forwards: bool = False  #: whether its base class gets the keywords that it does not name
    bases: tuple[str, ...] = ()
    members: dict[str, Definition] = field(default_factory=dict)
    is_class: bool = False
    same_as: str | None = None  #: for `A = B`


@dataclass(frozen=True)
class Import:
    """A name that comes from another module. `level` counts the dots of a relative import."""

    module: str
    name: str | None
    level: int = 0


@dataclass
class Outline:
    """One module."""

    names: dict[str, Definition | Import] = field(default_factory=dict)
    stars: list[Import] = field(default_factory=list)
    state: State = State.PRESENT


def _last_name(node: ast.expr) -> str:
    return getattr(node, "attr", None) or getattr(node, "id", "")


def _deprecation(call: ast.Call) -> State:
    """Of `Deprecated(...)` or `deprecation_warning(...)`."""
    error = next((it.value for it in call.keywords if it.arg == "error"), None)
    is_true = isinstance(error, ast.Constant) and error.value
    return State.RAISES if is_true or isinstance(error, ast.Name) else State.WARNS


def _effect(body: Iterable[ast.stmt]) -> State:
    """What a block does in any case."""
    state = State.PRESENT
    for statement in body:
        if isinstance(statement, ast.Raise):
            return State.RAISES
        call = statement.value if isinstance(statement, ast.Expr) else None
        if isinstance(call, ast.Call) and _last_name(call.func) == "deprecation_warning":
            state = _deprecation(call)
            if state is State.RAISES:
                break
    return state


def _marked(node: Function | ast.ClassDef) -> State:
    for decorator in node.decorator_list:
        if isinstance(decorator, ast.Call) and _last_name(decorator.func) == "Deprecated":
            if _deprecation(decorator) is State.RAISES:
                return State.RAISES
            is_old = any(_last_name(it) == "OldAPIStack" for it in node.decorator_list)
            return State.OLD_API if is_old else State.WARNS
    if any(_last_name(it) == "OldAPIStack" for it in node.decorator_list):
        return State.OLD_API
    return State.PRESENT


def _refusals(body: Iterable[ast.stmt]) -> Iterator[tuple[str, State]]:
    """The keywords that a function tests for only to warn or to raise."""
    for statement in body:
        if not isinstance(statement, ast.If):
            continue
        test, effect = statement.test, _effect(statement.body)
        if effect is State.PRESENT:
            continue
        if isinstance(test, ast.Compare) and isinstance(test.ops[0], ast.NotEq | ast.IsNot):
            against = ast.unparse(test.comparators[0])
            if against in (*_RETIRED, "NotProvided"):
                yield _last_name(test.left), effect
            if against != "None":
                continue
            test = test.left
        yield _last_name(test), State.RAISES_IF_SET if effect is State.RAISES else effect


def _popped(node: Function, kwargs: str) -> list[str]:
    return [
        str(call.args[0].value)
        for call in ast.walk(node)
        if isinstance(call, ast.Call) and call.args and isinstance(call.args[0], ast.Constant)
        if ast.unparse(call.func) == f"{kwargs}.pop"
    ]


def _forwards(node: Function) -> bool:
    return any(
        isinstance(call, ast.Call)
        and any(it.arg is None for it in call.keywords)
        and _last_name(call.func) == node.name
        and ast.unparse(call.func).startswith("super(")
        for call in ast.walk(node)
    )


def _function(node: Function) -> Definition:
    arguments = node.args
    named = [it.arg for it in (*arguments.args, *arguments.kwonlyargs)]
    keywords = {name: State.PRESENT for name in named if name not in ("self", "cls")}
    pairs = zip(arguments.kwonlyargs, arguments.kw_defaults, strict=True)
    retired = [it.arg for it, default in pairs if default and _last_name(default) in _RETIRED]
    if node.name == "__init__":  # `Experiment` still takes `local_dir`, and never reads it
        retired += [it for it in keywords if it.endswith("_dir")]
    if retired:
        used = {it.id for it in ast.walk(node) if isinstance(it, ast.Name)}
        keywords |= {name: State.IGNORED for name in retired if name not in used}
    keywords |= {name: state for name, state in _refusals(node.body) if name in keywords}
    forwards = arguments.kwarg is not None and _forwards(node)
    if arguments.kwarg and not forwards:
        # `ray.init` pops those that it knows, and refuses the rest.
        popped = _popped(node, arguments.kwarg.arg) if node.name == "init" else []
        keywords |= dict.fromkeys(popped or [ANY_KEYWORD], State.PRESENT)
    state = _marked(node)
    refusals = [it for it in node.body if not isinstance(it, ast.Raise) or _is_farewell(it)]
    if _effect(refusals) is State.RAISES:
        state = State.RAISES
    return Definition(state, keywords, forwards)


def _is_farewell(statement: ast.Raise) -> bool:
    """As opposed to the `raise` of an abstract method."""
    return "DeprecationWarning" in ast.unparse(statement)


def _assigned(statement: ast.AST) -> Iterator[ast.expr]:
    targets = []
    if isinstance(statement, ast.Assign):
        targets = statement.targets
    elif isinstance(statement, ast.AnnAssign):
        targets = [statement.target]
    for target in targets:
        yield from target.elts if isinstance(target, ast.Tuple) else [target]


def _attributes(method: Function) -> Iterator[tuple[str, State]]:
    for statement in ast.walk(method):
        for target in _assigned(statement):
            if isinstance(target, ast.Attribute) and _last_name(target.value) == "self":
                value = getattr(statement, "value", None)
                is_retired = value is not None and _last_name(value) in _RETIRED
                yield target.attr, State.IGNORED if is_retired else State.PRESENT


def _class(node: ast.ClassDef) -> Definition:
    bases = tuple(ast.unparse(it) for it in node.bases)
    found = Definition(_marked(node), bases=bases, is_class=True)
    fields: dict[str, State] = {}
    for statement in node.body:
        if isinstance(statement, Function):
            is_setter = any(_last_name(it) == "setter" for it in statement.decorator_list)
            found.members[statement.name + "=" * is_setter] = _function(statement)
            for name, state in _attributes(statement):
                found.members.setdefault(name, Definition(state))
            if statement.name == "__post_init__":
                fields |= {it: state for it, state in _refusals(statement.body) if it in fields}
        for target in _assigned(statement):
            found.members[_last_name(target)] = Definition()
            if isinstance(statement, ast.AnnAssign):
                is_retired = statement.value and _last_name(statement.value) == "_DEPRECATED"
                fields[_last_name(target)] = State.RAISES if is_retired else State.PRESENT
    if any("dataclass" in ast.unparse(it) for it in node.decorator_list):
        found.members.setdefault("__init__", Definition(keywords=fields, forwards=True))
    return found


def _top_level(body: Iterable[ast.stmt], train_v2: bool) -> Iterator[ast.stmt]:
    for statement in body:
        if isinstance(statement, ast.If):
            test = ast.unparse(statement.test)
            skipped = "TYPE_CHECKING" in test or "__main__" in test
            if not skipped and (train_v2 or test != _TRAIN_V2):
                yield from _top_level(statement.body, train_v2)
            yield from _top_level(statement.orelse, train_v2)
        elif isinstance(statement, ast.Try):
            for block in (*(it.body for it in statement.handlers), statement.body):
                yield from _top_level(block, train_v2)
        else:
            yield statement


def outline(source: bytes, *, train_v2: bool) -> Outline:
    """Read a module. `train_v2` says whether its release uses Ray Train V2 by default."""
    tree = ast.parse(source)
    found = Outline(state=_effect(tree.body))
    for statement in _top_level(tree.body, train_v2):
        if isinstance(statement, ast.ClassDef):
            found.names[statement.name] = _class(statement)
        elif isinstance(statement, Function):
            found.names[statement.name] = _function(statement)
        elif isinstance(statement, ast.Import):
            for alias in statement.names:
                module = alias.name if alias.asname else alias.name.partition(".")[0]
                found.names[alias.asname or module] = Import(module, None)
        elif isinstance(statement, ast.ImportFrom):
            for alias in statement.names:
                origin = Import(statement.module or "", alias.name, statement.level)
                if alias.name == "*":
                    found.stars.append(origin)
                else:
                    found.names[alias.asname or alias.name] = origin
        for target in _assigned(statement):
            if isinstance(target, ast.Name):
                value = getattr(statement, "value", None)
                same_as = value.id if isinstance(value, ast.Name) else None
                found.names[target.id] = Definition(same_as=same_as)
    return found
