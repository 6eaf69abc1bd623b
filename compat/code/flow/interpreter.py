"""Walking through a script's statements, into the functions and modules that it uses."""

from __future__ import annotations

import ast
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path

from compat.code.flow import library
from compat.code.flow.expressions import Evaluator
from compat.code.flow.handlers import (
    ANY_ERROR,
    IMPORT_ERRORS,
    PROBE_ERRORS,
    caught_by,
    does_the_same_job,
    falls_back,
)
from compat.code.flow.library import Call
from compat.code.flow.ray_api import STEP
from compat.code.flow.trace import ImportUse, Trace
from compat.code.flow.values import (
    Class,
    Const,
    Function,
    Items,
    Made,
    Object,
    Ref,
    Scope,
    Table,
    Unknown,
    Value,
    either,
    options,
)
from compat.code.project import search_folders
from compat.code.sources import Source, Spot
from compat.code.target import Target

#: Gives the project's module or package at a path that has no suffix, if there is one.
Finder = Callable[[Path], Source | None]
Definition = ast.FunctionDef | ast.AsyncFunctionDef
#: Limits on following calls and unrolling loops. Past them, code is still read once.
_MOST_CALLS, _DEEPEST, _MOST_STEPS = 8, 12, 20_000


class Interpreter(Evaluator):
    """Follows one script."""

    def __init__(self, target: Target, find: Finder, *, take_defaults: bool = False) -> None:
        super().__init__(target, take_defaults=take_defaults)
        self.find = find
        self._modules: dict[Path, Object] = {}
        self._functions: list[Function] = []
        self._objects: dict[Class, Object] = {}
        self._calls: Counter[ast.AST] = Counter()
        self._stack: list[ast.AST] = []
        self._steps = 0

    def follow(self, source: Source) -> Trace:
        """Go through the script, and then through those of its functions that nothing called."""
        self._load(source, "__main__")
        for function in self._functions:  # which grows meanwhile
            if function.cell.source is source and not self._calls[function.node]:
                self._run_alone(function)
        self.ray.finish()
        return self.trace

    # Modules.

    def _load(self, source: Source, name: str) -> Object:
        if source.path not in self._modules:
            is_package = source.path.stem == "__init__"
            module = Object(package=str(source.path.parent) if is_package else None)
            self._modules[source.path] = module
            self.trace.modules[source.path] = source
            module.attributes["__name__"] = Const(name, settled=True)
            for cell in source.cells:
                self.block(cell.tree.body, Scope(cell, names=module.attributes))
        return self._modules[source.path]

    def submodule(self, package: Object, name: str) -> Value | None:
        source = self.find(Path(package.package, name)) if package.package else None
        return self._load(source, name) if source else None

    def _own_module(self, name: str, level: int, scope: Scope) -> Value | None:
        """A module of the project's. It may lie beside the importer, or in a folder above."""
        parts = name.split(".") if name else []
        if not level and parts[0] in ("ray", "gym", "gymnasium"):
            return None
        for folder in search_folders(scope.cell.source.path, level):
            source = self.find(folder.joinpath(*parts))
            if source and source is not scope.cell.source:
                return self._load(source, name)
        return None

    def _note_import(self, use: ImportUse) -> None:
        if use.module.partition(".")[0] in ("ray", "gym", "gymnasium", "compat", "shimmy"):
            self.trace.imports.append(use)
            self.trace.uses_rllib |= use.path.startswith("ray.rllib")

    def _Import(self, node: ast.Import, scope: Scope) -> None:
        for alias in node.names:
            name = alias.name if alias.asname else alias.name.partition(".")[0]
            scope.bind(alias.asname or name, self._own_module(name, 0, scope) or Ref(name))
            self._note_import(ImportUse(Spot(scope.cell, node), alias, alias.name, None, scope))

    def _ImportFrom(self, node: ast.ImportFrom, scope: Scope) -> None:
        module, spot = node.module or "", Spot(scope.cell, node)
        own = self._own_module(module, node.level, scope)
        for alias in node.names:
            value: Value = Unknown(alias.name)
            if isinstance(own, Object) and alias.name == "*":
                scope.names.update({k: it for k, it in own.attributes.items() if k[0] != "_"})
            elif own:
                value = self.attribute(own, alias.name, spot, scope)
            elif not node.level:
                value = self._imported(ImportUse(spot, alias, module, alias.name, scope))
            scope.bind(alias.asname or alias.name, value)

    def _imported(self, use: ImportUse) -> Value:
        self._note_import(use)
        if use.name == "*":
            for name in self.target.exported_by(use.module):
                path, before = f"{use.module}.{name}", use.scope.names.get(name)
                if not before or (before in self.starred and self.target.can_import(path)):
                    use.scope.names[name] = self.ray.path_value(path)
                    self.starred[use.scope.names[name]] = use.module, name
        if use.path == "ray.__version__":
            return Const(self.target.ray, settled=True)
        return self.ray.path_value(use.path)

    # Statements.

    def block(self, body: Sequence[ast.stmt], scope: Scope) -> bool:
        """Go through statements, and say whether they always end in `return` or the like."""
        for statement in body:
            self._steps += 1
            visit = getattr(self, f"_{type(statement).__name__}", self._other)
            with suppress(RecursionError):  # such as from a sum of a thousand terms
                if visit(statement, scope):
                    return True
        return False

    def _other(self, node: ast.stmt, scope: Scope) -> bool:
        for child in ast.iter_child_nodes(node):
            if isinstance(child, ast.expr):
                self.evaluate(child, scope)
        return isinstance(node, ast.Raise | ast.Continue | ast.Break)

    def _Return(self, node: ast.Return, scope: Scope) -> bool:
        scope.returned.append(self.evaluate(node.value, scope) if node.value else Const(None))
        return True

    def _Global(self, node: ast.Global | ast.Nonlocal, scope: Scope) -> None:
        scope.outer.update(node.names)

    _Nonlocal = _Global

    def _Assign(self, node: ast.Assign, scope: Scope) -> None:
        value = self.evaluate(node.value, scope)
        for target in node.targets:
            self.assign(target, value, scope)

    def _AnnAssign(self, node: ast.AnnAssign, scope: Scope) -> None:
        if node.value:
            value = self.evaluate(node.value, scope)
            declared = self._annotated(node.annotation, scope) if type(value) is Unknown else None
            self.assign(node.target, declared or value, scope)

    def _AugAssign(self, node: ast.AugAssign, scope: Scope) -> None:
        before, change = self.evaluate(node.target, scope), self.evaluate(node.value, scope)
        if isinstance(before, Table):
            library.updated(before, change, spot=Spot(scope.cell, node.value))
        else:
            after = library.operate(node.op, before, change)
            after.spot = Spot(scope.cell, node.target)
            before.is_changed |= isinstance(before, Items)  # `+=` extends the list itself
            self.assign(node.target, after, scope)

    def _Delete(self, node: ast.Delete, scope: Scope) -> None:
        for target in node.targets:
            if isinstance(target, ast.Subscript):
                table, key = self.evaluate(target.value, scope), self.evaluate(target.slice, scope)
                self._look_up(table, key, Spot(scope.cell, target), is_soft=True)
                table.is_changed |= not isinstance(table, Table)
                if isinstance(table, Table) and isinstance(key, Const):
                    table.entries = [it for it in table.entries if it.key != key.value]

    def assign(self, target: ast.expr, value: Value, scope: Scope) -> None:
        spot = Spot(scope.cell, target)
        if isinstance(target, ast.Name):
            scope.bind(target.id, value)
        elif isinstance(target, ast.Attribute):
            self.set_attribute(self.evaluate(target.value, scope), target.attr, value, spot)
        elif isinstance(target, ast.Subscript):
            container = self.evaluate(target.value, scope)
            self.store(container, self.evaluate(target.slice, scope), value, spot)
        elif isinstance(target, ast.Starred):
            self.assign(target.value, Unknown(), scope)
        elif isinstance(target, ast.Tuple | ast.List):
            self._unpack(target.elts, value, scope)

    def _unpack(self, targets: list[ast.expr], value: Value, scope: Scope) -> None:
        is_starred = any(isinstance(it, ast.Starred) for it in targets)
        is_step = isinstance(value, Made) and value.role == STEP
        if is_step and value.spot and len(targets) == 4 and not is_starred:
            self.trace.old_steps.append(value.spot)
        rows = [it.items for it in options(value) if isinstance(it, Items)]
        rows = [row for row in rows if len(row) == len(targets)]
        for index, target in enumerate(targets):
            self.assign(target, either(row[index] for row in rows), scope)

    def _branches(self, blocks: Sequence[Sequence[ast.stmt]], scope: Scope) -> bool:
        """Go through each block from the same start. A name then has any of their values."""
        start, ends = dict(scope.names), []
        for body in blocks:
            with self.maybe():
                if not self.block(body, scope):
                    ends.append(dict(scope.names))
            scope.names.update(start)
        for name in {name for end in ends for name, it in end.items() if it is not start.get(name)}:
            scope.names[name] = either(end[name] for end in ends if name in end)
        return not ends

    def _If(self, node: ast.If, scope: Scope) -> bool:
        taken = self.decide(node.test, scope, *node.body, *node.orelse)
        if taken is None:
            return self._branches([node.body, node.orelse], scope)
        return self.block(node.body if taken else node.orelse, scope)

    def _Match(self, node: ast.Match, scope: Scope) -> None:
        self.evaluate(node.subject, scope)
        self._branches([[], *(case.body for case in node.cases)], scope)

    def _repeated(self, node: ast.For | ast.While, scope: Scope) -> None:
        """Go through a loop once. A number that it changes is not known inside it, or after."""
        for child in (it for statement in node.body for it in ast.walk(statement)):
            is_set = isinstance(child, ast.Name) and isinstance(child.ctx, ast.Store)
            if is_set and isinstance(child, ast.Name) and type(scope.names.get(child.id)) is Const:
                scope.names[child.id] = Unknown()
        self.block(node.body, scope)
        self.block(node.orelse, scope)

    def _For(self, node: ast.For, scope: Scope) -> None:
        source = self.evaluate(node.iter, scope)
        elements = self.elements(source) if self._steps < _MOST_STEPS else None
        for element in elements or ():
            self.assign(node.target, element, scope)
            self.block(node.body, scope)
        if not elements:
            self.assign(node.target, self.any_element(source), scope)
            self._repeated(node, scope)

    _AsyncFor = _For

    def _While(self, node: ast.While, scope: Scope) -> None:
        self._repeated(node, scope)
        self.evaluate(node.test, scope)

    def _With(self, node: ast.With, scope: Scope) -> bool:
        for item in node.items:
            value = self.evaluate(item.context_expr, scope)
            if item.optional_vars:
                self.assign(item.optional_vars, value, scope)
            if isinstance(value, Made) and value.path == "contextlib.suppress":
                caught = {getattr(it, "path", "") for it in value.args}
                if caught & (PROBE_ERRORS | IMPORT_ERRORS | ANY_ERROR) and len(node.body) <= 3:
                    self.trace.guard(scope.cell, *node.body)
        return self.block(node.body, scope)

    _AsyncWith = _With

    def _Try(self, node: ast.Try, scope: Scope) -> None:
        first = len(self.trace.imports)
        has_ended = self.block(node.body, scope)
        imports = [it for it in self.trace.imports[first:] if it.statement.cell is scope.cell]
        handlers = list(node.handlers)
        for_imports = [it for it in handlers if caught_by(it) & (IMPORT_ERRORS | ANY_ERROR)]
        is_about_imports = bool(imports) and all(
            isinstance(it, ast.Import | ast.ImportFrom | ast.Assign) for it in node.body
        )
        if for_imports and (
            is_about_imports or (imports and caught_by(for_imports[0]) & IMPORT_ERRORS)
        ):
            if self._try_imports(node, imports, for_imports[0], scope):
                return
            handlers.remove(for_imports[0])
        for handler in handlers:
            is_probe = caught_by(handler) & (PROBE_ERRORS | ANY_ERROR) and len(node.body) <= 3
            if is_probe and does_the_same_job(handler, node.body):
                self.trace.guard(scope.cell, *node.body, handler)
        if not has_ended:
            self.block(node.orelse, scope)
        after = dict(scope.names)
        self._branches([it.body for it in handlers], scope)
        scope.names.update(after)
        self.block(node.finalbody, scope)

    _TryStar = _Try

    def _try_imports(
        self, node: ast.Try, imports: list[ImportUse], handler: ast.ExceptHandler, scope: Scope
    ) -> bool:
        """Say whether the imports fail in the target, so that the handler runs in their place."""
        missing = "gym" if self.target.since("gymnasium") else "gymnasium"
        if all(
            it.module.partition(".")[0] != missing and self.target.can_import(it.path)
            for it in imports
        ):
            return False
        has_other = any(isinstance(it, ast.Import | ast.ImportFrom) for it in ast.walk(handler))
        if has_other:  # without another way to import it, whatever needs the name is lost
            self.trace.guard(scope.cell, *node.body)
            self.block(handler.body, scope)
        elif falls_back(handler) or isinstance(handler.body[0], ast.Pass):
            self.trace.optional.update(it.statement for it in imports)
        return has_other

    # Functions and classes.

    def define(self, node: Definition | ast.Lambda, scope: Scope) -> Function:
        arguments = node.args
        positional = [*arguments.posonlyargs, *arguments.args]
        pairs = [
            *zip(reversed(positional), reversed(arguments.defaults), strict=False),
            *zip(arguments.kwonlyargs, arguments.kw_defaults, strict=True),
        ]
        defaults = {it.arg: self.evaluate(default, scope) for it, default in pairs if default}
        function = Function(node, scope.cell, scope, defaults)
        function.spot, function.scope = Spot(scope.cell, node), scope
        self._functions.append(function)
        return function

    def _FunctionDef(self, node: Definition, scope: Scope) -> None:
        for decorator in node.decorator_list:
            self.evaluate(decorator, scope)
        scope.bind(node.name, self.define(node, scope))

    _AsyncFunctionDef = _FunctionDef

    def _ClassDef(self, node: ast.ClassDef, scope: Scope) -> None:
        for decorator in node.decorator_list:
            self.evaluate(decorator, scope)
        bases, body = [self.evaluate(it, scope) for it in node.bases], Scope(scope.cell, scope)
        self.block(node.body, body)
        kind = Class(node, bases, body.names, spot=Spot(scope.cell, node), scope=scope)
        for member in body.names.values():
            if isinstance(member, Function) and member.closure is body:
                member.owner, member.closure = kind, scope
        self.trace.classes.append(kind)
        scope.bind(node.name, kind)

    def _annotated(self, annotation: ast.expr | None, scope: Scope) -> Value | None:
        """An object of the class that an annotation names, if that is one of Ray's."""
        if isinstance(annotation, ast.BinOp):
            return self._annotated(annotation.left, scope)
        if isinstance(annotation, ast.Subscript) and ast.unparse(annotation.value) == "Optional":
            return self._annotated(annotation.slice, scope)
        if isinstance(annotation, ast.Constant) and str(annotation.value).isidentifier():
            annotation = ast.Name(str(annotation.value))
        if not isinstance(annotation, ast.Name | ast.Attribute):
            return None
        kind = self.evaluate(annotation, scope)
        if isinstance(kind, Class):
            return self._object_of(kind)
        return self.ray.instance(kind.path) if isinstance(kind, Ref) else None

    def _object_of(self, kind: Class) -> Object:
        """An object on which to try the methods that nothing calls."""
        if kind not in self._objects:
            made = Object(kind=kind, inherited=self.ray.subclass_instance(kind, None))
            self._objects[kind] = made
            for name in ("__init__", "setup"):
                if isinstance(method := kind.find(name), Function):
                    self._enter(method, [made], Table(), is_alone=True)
        return self._objects[kind]

    def _run_alone(self, function: Function) -> None:
        marks = {getattr(it, "id", "") for it in getattr(function.node, "decorator_list", ())}
        args: list[Value] = []
        if function.owner and "staticmethod" not in marks:
            args = [function.owner if "classmethod" in marks else self._object_of(function.owner)]
        if not self._calls[function.node]:
            self._enter(function, args, Table(), is_alone=True)

    def run(self, callee: Value, args: list[Value]) -> Value:
        if isinstance(callee, Class):  # a Trainable, whose `step` gives its results
            made = self._object_of(callee)
            self.run(callee.find("setup") or Unknown(), [made, *args])
            callee, args = callee.find("step") or Unknown(), [made]
        if not isinstance(callee, Function):
            return Unknown()
        return self._enter(callee, [*filter(None, [callee.receiver]), *args], Table())

    def invoke(self, callee: Function | Class | Object, call: Call) -> Value:
        if isinstance(callee, Function):
            args = [*filter(None, [callee.receiver]), *call.args]
            return self._enter(callee, args, call.keywords)
        if not isinstance(callee, Class):
            return Unknown()
        made = Object(kind=callee, inherited=self.ray.subclass_instance(callee, call))
        self._objects.setdefault(callee, made)
        if isinstance(constructor := callee.find("__init__"), Function):
            self._enter(constructor, [made, *call.args], call.keywords)
        elif callee.node.decorator_list:  # a dataclass
            made.attributes.update({it.key: it.value for it in call.keywords.entries})
        return made

    def _enter(
        self, function: Function, args: list[Value], keywords: Table, *, is_alone: bool = False
    ) -> Value:
        node, calls = function.node, self._calls[function.node]
        is_spent = calls >= _MOST_CALLS or (calls and self._steps > _MOST_STEPS)
        if is_spent or node in self._stack or len(self._stack) > _DEEPEST:
            return Unknown()
        self._calls[node] += 1
        scope = Scope(function.cell, function.closure)
        self._bind_parameters(function, scope, args, keywords, is_alone)
        self._stack.append(node)
        try:
            if isinstance(node, ast.Lambda):
                return self.evaluate(node.body, scope)
            self.block(node.body, scope)
        finally:
            self._stack.pop()
        self.trace.returned.setdefault(node, []).extend(scope.returned)
        return either(scope.returned)

    def _bind_parameters(
        self, function: Function, scope: Scope, args: list[Value], keywords: Table, is_alone: bool
    ) -> None:
        arguments = function.node.args
        positional = [*arguments.posonlyargs, *arguments.args]
        given = {it.arg: value for it, value in zip(positional, args, strict=False)}
        for parameter in (*positional, *arguments.kwonlyargs):
            name, entry = parameter.arg, keywords.find(parameter.arg)
            if entry:
                entry.readers.append(None)  # the function needs it under this name
            value = given.get(name) or (entry.value if entry else None)
            default = function.defaults.get(name)
            is_open = is_alone or bool(keywords.unread)
            if value is None and is_alone:
                value = self.ray.parameter(function, name)
            if value is None and default and not (is_open and _is_none(default)):
                value = default
            if value is None or type(value) is Unknown:
                declared = self._annotated(parameter.annotation, function.closure)
                value = declared or value or Unknown(name)
            scope.names[name] = value
        if arguments.vararg:
            scope.names[arguments.vararg.arg] = Items(args[len(positional) :], tuple, not is_alone)
        if arguments.kwarg:
            rest = [it for it in keywords.entries if it.key not in scope.names]
            unread = [Spot(function.cell, arguments.kwarg)] if is_alone else keywords.unread
            scope.names[arguments.kwarg.arg] = Table(rest, unread=list(unread))


def _is_none(value: Value) -> bool:
    return isinstance(value, Const) and value.value is None
