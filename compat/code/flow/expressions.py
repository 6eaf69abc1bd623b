"""Evaluating expressions as far as they can be known."""

from __future__ import annotations

import ast
import builtins
import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

from packaging.version import Version

from compat.code.flow import library
from compat.code.flow.library import Call
from compat.code.flow.ray_api import RayApi, written_name
from compat.code.flow.trace import PathUse, ResultRead, Trace
from compat.code.flow.values import (
    Class,
    Config,
    Const,
    Either,
    Entry,
    Function,
    Items,
    Made,
    Method,
    Object,
    Ref,
    Result,
    Scope,
    Table,
    Unknown,
    Value,
    Way,
    either,
    options,
    text_of,
    wrapped,
)
from compat.code.roles import RLLIB_ROLES, config_role
from compat.code.sources import Spot
from compat.code.target import Target
from compat.configs.dotted_keys import SECTIONS
from compat.configs.rules import setting_name
from compat.releases.names import KEY_ALIASES, State, names_of

#: A condition that is not known, and has one of these names in it, chooses between releases.
_ABOUT_RELEASES = re.compile(
    r"(?i)__version__|(?<![a-z])ray_?(ver|major|minor|v?\d)|(old|new)_ray(?![a-z])"
)
_ABOUT_APIS = re.compile(r"(?i)(old|new)_?(api|stack)|enable_(rl_module|env_runner)")
_RESULT_NAMES = re.compile(r"(\w+_)?(results?|res|metrics)")
_DICTS_INSIDE = (*SECTIONS, "env_config", "evaluation_config", "policies")
_MOST_ITEMS = 64
_IN_PLACE = ("update", "append", "extend", "insert", "remove", "pop", "setdefault", "sort", "add")


class Evaluator(ABC):
    """The expressions' half of the interpreter.

    With `take_defaults`, every known condition decides its branch, as in a run with no arguments.
    Otherwise only those do that follow from the target release.
    """

    def __init__(self, target: Target, *, take_defaults: bool) -> None:
        self.target, self.take_defaults = target, take_defaults
        self.trace = Trace()
        self.ray = RayApi(self.trace, self.run, take_defaults=take_defaults)
        self.conditional = False
        #: What `import *` brought from Ray, with its module and its name there.
        self.starred: dict[Value, tuple[str, str]] = {}
        self._release_tests = 0  #: how often `hasattr` has asked for something of Ray's

    @abstractmethod
    def invoke(self, callee: Function | Class | Object, call: Call) -> Value:
        """Call something of the user's."""

    @abstractmethod
    def run(self, callee: Value, args: list[Value]) -> Value:
        """Call something of the user's as Ray would."""

    @abstractmethod
    def define(self, node: ast.Lambda, scope: Scope) -> Value:
        """Make a function."""

    @abstractmethod
    def assign(self, target: ast.expr, value: Value, scope: Scope) -> None:
        """Bind names."""

    @abstractmethod
    def submodule(self, package: Object, name: str) -> Value | None:
        """One of the user's modules in a package."""

    def evaluate(self, node: ast.expr, scope: Scope) -> Value:
        visit = getattr(self, f"_{type(node).__name__}", None)
        if visit:
            value = visit(node, scope)
        else:
            for child in ast.iter_child_nodes(node):
                if isinstance(child, ast.expr):
                    self.evaluate(child, scope)
            value = Unknown()
        if value.spot is None:
            value.spot, value.scope = Spot(scope.cell, node), scope
        return value

    @contextmanager
    def maybe(self) -> Iterator[None]:
        """For code that may not run."""
        outer, self.conditional = self.conditional, True
        yield
        self.conditional = outer

    def decide(self, test: ast.expr, scope: Scope, *branches: ast.AST) -> bool | None:
        """Which way a condition goes, or None for both."""
        asked, value = self._release_tests, self.evaluate(test, scope)
        if isinstance(value, Const) and (value.settled or self.take_defaults):
            return bool(value.value)
        if self._release_tests > asked:
            self.trace.guard(scope.cell, *branches)
        for node in ast.walk(test):
            name = getattr(node, "id", None) or getattr(node, "attr", "")
            if name == "TYPE_CHECKING" or (_ABOUT_RELEASES.search(name) and _is_rays(test, name)):
                self.trace.guard(scope.cell, *branches)
            self.trace.has_both_apis |= bool(_ABOUT_APIS.search(name))
        return None

    def elements(self, value: Value) -> list[Value] | None:
        """What a loop goes through, if that is known and short."""
        if isinstance(value, Table) and not value.base and not value.unread:
            value = Items(list(map(library.key_constant, value.current())))
        is_known = isinstance(value, Items) and value.complete and len(value.items) <= _MOST_ITEMS
        return list(value.items) if is_known and isinstance(value, Items) else None

    def any_element(self, value: Value) -> Value:
        """What a loop may go through."""
        if isinstance(value, Items):
            return either([Unknown(), *value.items[:3]])
        return self.ray.element(value) or Unknown()

    # Literals and operators.

    def _Constant(self, node: ast.Constant, scope: Scope) -> Value:
        return Const(node.value)

    def _Name(self, node: ast.Name, scope: Scope) -> Value:
        owner = scope.owner(node.id)
        if owner:
            value = owner.names[node.id]
            if value in self.starred and self.starred[value][1] == node.id:
                use = PathUse(Spot(scope.cell, node), *self.starred[value], scope, value)
                self.trace.paths.append(use)
            return value
        return Ref(node.id) if hasattr(builtins, node.id) else Unknown(node.id)

    def _NamedExpr(self, node: ast.NamedExpr, scope: Scope) -> Value:
        value = self.evaluate(node.value, scope)
        self.assign(node.target, value, scope)
        return value

    def _Lambda(self, node: ast.Lambda, scope: Scope) -> Value:
        return self.define(node, scope)

    def _Await(self, node: ast.Await, scope: Scope) -> Value:
        return self.evaluate(node.value, scope)

    def _Yield(self, node: ast.Yield, scope: Scope) -> Value:
        if node.value:
            scope.returned.append(Items([self.evaluate(node.value, scope)], complete=False))
        return Unknown()

    def _JoinedStr(self, node: ast.JoinedStr, scope: Scope) -> Value:
        parts = [self.evaluate(it, scope) for it in node.values]
        return library.computed(lambda *texts: "".join(map(str, texts))[:10_000], parts)

    def _FormattedValue(self, node: ast.FormattedValue, scope: Scope) -> Value:
        value = self.evaluate(node.value, scope)
        return Unknown() if node.format_spec or node.conversion > 0 else value

    def _sequence(self, node: ast.List | ast.Tuple | ast.Set, scope: Scope) -> Value:
        kind = {ast.List: list, ast.Tuple: tuple, ast.Set: set}[type(node)]
        items = [self.evaluate(it, scope) for it in node.elts]
        return Items(items, kind, not any(isinstance(it, ast.Starred) for it in node.elts))

    _List = _Tuple = _Set = _sequence

    def _Dict(self, node: ast.Dict, scope: Scope) -> Value:
        table, here = Table(), Spot(scope.cell, node)
        for key_node, value_node in zip(node.keys, node.values, strict=True):
            key = self.evaluate(key_node, scope) if key_node else None
            value = self.evaluate(value_node, scope)
            if key is None:
                library.updated(table, value, spot=here.at(value_node))
            elif isinstance(key, Const) and key.spot:
                table.entries.append(Entry(key.value, value, key.spot, call=here))
            else:
                table.unread.append(here.at(key_node or node))
        self.ray.watch(table)
        return table

    def _comprehension(self, node: Any, scope: Scope) -> Value:
        inner, first = Scope(scope.cell, scope), node.generators[0]
        source = self.evaluate(first.iter, scope)
        known = self.elements(source) if len(node.generators) == 1 else None
        is_dict = isinstance(node, ast.DictComp)
        table, items = Table(), []
        for element in known or [self.any_element(source)]:
            self.assign(first.target, element, inner)
            for later in node.generators[1:]:
                self.assign(later.target, self.any_element(self.evaluate(later.iter, inner)), inner)
            for test in (test for it in node.generators for test in it.ifs):
                self.evaluate(test, inner)
            items.append(self.evaluate(node.value if is_dict else node.elt, inner))
            key = self.evaluate(node.key, inner) if is_dict else None
            if isinstance(key, Const) and key.spot and not first.ifs:
                table.entries.append(Entry(key.value, items[-1], key.spot))
        complete = bool(known) and not first.ifs
        if is_dict:
            return table if complete and len(table.entries) == len(items) else Unknown()
        return Items(items, set if isinstance(node, ast.SetComp) else list, complete)

    _ListComp = _SetComp = _DictComp = _GeneratorExp = _comprehension

    def _BinOp(self, node: ast.BinOp, scope: Scope) -> Value:
        sides = self.evaluate(node.left, scope), self.evaluate(node.right, scope)
        if isinstance(node.op, ast.Add):
            for side, value in zip((node.left, node.right), sides, strict=True):
                self.ray.note_path(value, Spot(scope.cell, side))
        if isinstance(node.op, ast.Mod):
            self._read_fields(sides[0], r"%\((\w+)\)", sides[1], Spot(scope.cell, node))
        return library.operate(node.op, *sides)

    def _UnaryOp(self, node: ast.UnaryOp, scope: Scope) -> Value:
        return library.operate(node.op, self.evaluate(node.operand, scope))

    def _Compare(self, node: ast.Compare, scope: Scope) -> Value:
        sides = [self.evaluate(it, scope) for it in (node.left, *node.comparators)]
        if isinstance(node.ops[0], ast.In | ast.NotIn) and not isinstance(sides[1], Items | Const):
            self._look_up(sides[1], sides[0], Spot(scope.cell, node), is_soft=True)
            return Unknown()
        pairs = zip(node.ops, sides, sides[1:], strict=False)
        return library.computed(lambda *each: all(each), [library.operate(*it) for it in pairs])

    def _BoolOp(self, node: ast.BoolOp, scope: Scope) -> Value:
        candidates = []
        for operand in node.values:
            value = self.evaluate(operand, scope)
            is_decided = isinstance(value, Const) and (value.settled or self.take_defaults)
            ends = isinstance(value, Const) and bool(value.value) == isinstance(node.op, ast.Or)
            if not is_decided or ends or operand is node.values[-1]:
                candidates.append(value)
            if is_decided and ends:
                break
        return either(candidates)

    def _IfExp(self, node: ast.IfExp, scope: Scope) -> Value:
        taken = self.decide(node.test, scope, node)
        if taken is not None:
            return self.evaluate(node.body if taken else node.orelse, scope)
        with self.maybe():
            return either([self.evaluate(it, scope) for it in (node.body, node.orelse)])

    # Attributes and items.

    def _each(self, value: Value, action: Callable[[Value], Value]) -> Value:
        return either(map(action, value.options)) if isinstance(value, Either) else action(value)

    def _Attribute(self, node: ast.Attribute, scope: Scope) -> Value:
        owner, spot = self.evaluate(node.value, scope), Spot(scope.cell, node)
        return self._each(owner, lambda it: self.attribute(it, node.attr, spot, scope))

    def attribute(self, value: Value, name: str, spot: Spot, scope: Scope) -> Value:
        if isinstance(value, Ref):
            path = f"{value.path}.{name}"
            if path == "ray.__version__":
                return Const(self.target.ray, settled=True)
            found = self.ray.path_value(path)
            if value.path.startswith(("ray", "gym", "compat")):
                self.trace.paths.append(PathUse(spot, value.path, name, scope, found))
                self.trace.uses_rllib |= path.startswith("ray.rllib")
            return found
        if isinstance(value, Object | Class):
            return self._own_attribute(value, name, spot)
        if isinstance(value, Const) and isinstance(value.value, Version):
            is_part = name in ("major", "minor", "micro", "release")
            return wrapped(getattr(value.value, name), [value]) if is_part else Unknown()
        if isinstance(value, Result) and value.is_flat and "_" in name:  # a frame's column
            self.trace.reads.append(ResultRead(name, spot, value, spot))
        is_parser = isinstance(value, Made) and value.role == library.PARSER
        if is_parser or isinstance(value, Table | Items | Const | Result):
            return Method(value, name)
        if isinstance(value, Config) or (isinstance(value, Made) and value.role):
            return self.ray.attribute(value, name, spot)
        if isinstance(value, Method) and value.name == "config":  # as in `spec.config.lr`
            self.trace.loose_keys.add(name)
        value.is_changed |= name in _IN_PLACE
        # Something imported may well be the project's own, from a file that is not checked.
        may_be_rays = isinstance(value, Made) and name == "compute_single_action"
        if may_be_rays or isinstance(value, Unknown | Method):
            return Method(Unknown(), name)
        return Unknown(name)

    def _own_attribute(self, value: Object | Class, name: str, spot: Spot) -> Value:
        kind = value if isinstance(value, Class) else value.kind
        if name in value.attributes and isinstance(value, Object):
            return value.attributes[name]
        found = kind.find(name) if kind else None
        if isinstance(found, Function):
            marks = {getattr(it, "id", "") for it in getattr(found.node, "decorator_list", ())}
            if "staticmethod" in marks or (value is kind and "classmethod" not in marks):
                return found
            found = replace(found, receiver=kind if "classmethod" in marks else value)
            return self.run(found, []) if marks & {"property", "cached_property"} else found
        if found is None and isinstance(value, Object):
            if value.inherited:
                return self.ray.attribute(value.inherited, name, spot)
            found = self.submodule(value, name)
        if found is None and isinstance(value, Class) and value.imported_bases():
            return Ref(f"{value.imported_bases()[0]}.{name}")
        return found or Unknown(name)

    def _Subscript(self, node: ast.Subscript, scope: Scope) -> Value:
        container, spot = self.evaluate(node.value, scope), Spot(scope.cell, node)
        if isinstance(node.slice, ast.Slice):
            parts = (node.slice.lower, node.slice.upper, node.slice.step)
            bounds = [self.evaluate(it, scope) if it else Const(None) for it in parts]
            return library.computed(lambda it, *ends: it[slice(*ends)], [container, *bounds])
        return self._look_up(container, self.evaluate(node.slice, scope), spot)

    def _look_up(self, container: Value, key: Value, spot: Spot, *, is_soft: bool = False) -> Value:
        if isinstance(container, Either):
            return either(self._look_up(it, key, spot, is_soft=is_soft) for it in container.options)
        if isinstance(container, Result):
            return self._read_result(container, key, spot)
        if isinstance(container, Items) and not text_of(key):
            index = key.value if isinstance(key, Const) and container.complete else None
            if isinstance(index, int) and -len(container.items) <= index < len(container.items):
                return container.items[index]
            return self.any_element(container)
        if isinstance(container, Const):
            return library.computed(lambda text, index: text[index], [container, key])
        if not isinstance(key, Const) or not key.spot:
            if isinstance(container, Table) and not container.base:
                return either([Unknown(), *(it.value for it in container.entries[:5])])
            return self.ray.element(container) or Unknown()
        if isinstance(container, Table | Config):
            return self._read_key(container, key, key.spot, is_soft)
        if isinstance(container, Unknown | Method | Made) and text_of(key):
            self.trace.loose_keys.add(key.value)
            holder = getattr(spot.node, "func", spot.node)
            name = written_name(getattr(holder, "value", None))
            is_given = isinstance(container, Unknown) and _RESULT_NAMES.fullmatch(name)
            if is_given and self.trace.uses_rllib:
                return self._read_result(Result(is_guess=True), key, spot)
        return self.ray.element(container) or Unknown()

    def _read_result(self, result: Result, key: Value, lookup: Spot) -> Value:
        for item in key.items if isinstance(key, Items) else options(key):
            if isinstance(item, Const) and item.spot and text_of(item):
                self.trace.reads.append(ResultRead(item.value, item.spot, result, lookup))
        name = text_of(key)
        if name is None or name == "config" or result.is_flat:
            return Unknown()
        return replace(result, path=(*result.path, name), spot=None)

    def _read_key(self, owner: Table | Config, key: Const, spot: Spot, is_soft: bool) -> Value:
        entries = [it for it in owner.entries if it.key == key.value]
        for entry in entries:
            if spot != entry.spot:
                entry.readers.append(spot)
        if entries:
            return entries[-1].value
        if isinstance(owner, Table) and not owner.base:
            self.trace.loose_keys.add(key.value)
            return Unknown()
        base = owner.base if isinstance(owner, Table) else None
        inherited = [it for it in base.entries if it.key == key.value] if base else []
        if inherited and inherited[-1].way is Way.KEYWORD and setting_name(key.value) == key.value:
            return inherited[-1].value
        if setting_name(str(key.value)) in _DICTS_INSIDE:
            return self.ray.section(owner, key.value, spot)
        is_alias = isinstance(owner, Config) and self.target.has(KEY_ALIASES, key.value)
        if not is_soft and not is_alias:
            owner.entries.append(Entry(key.value, Unknown(), spot, Way.READ))
            self.ray.watch(owner)
        return Unknown()

    def store(self, container: Value, key: Value, value: Value, spot: Spot) -> None:
        """`container[key] = value`."""
        for owner in options(container):
            was_changed, owner.is_changed = owner.is_changed, True
            index = key.value if isinstance(key, Const) else None
            if isinstance(owner, Items):
                is_known = owner.complete and not (self.conditional or was_changed)
                if (
                    is_known
                    and isinstance(index, int)
                    and index in range(-len(owner.items), len(owner.items))
                ):
                    owner.items[index], owner.is_changed = value, False
                    owner.spot = owner.scope = None
                continue
            if not isinstance(key, Const) or not key.spot:
                if isinstance(owner, Table | Config):
                    owner.unread.append(spot)
            elif isinstance(owner, Table | Config):
                way = Way.ITEM if isinstance(owner, Config) else Way.KEY
                entry = Entry(key.value, value, key.spot, way, conditional=self.conditional)
                owner.entries.append(entry)
                self.ray.watch(owner)
            elif isinstance(owner, Result):
                if all(it.key != key.value for it in self.trace.reads):
                    self.trace.own_metrics.add(key.value)
            else:
                self.trace.loose_keys.add(key.value)

    # Calls.

    def _Call(self, node: ast.Call, scope: Scope) -> Value:
        callee, spot = self.evaluate(node.func, scope), Spot(scope.cell, node)
        args = []
        for argument in node.args:
            if isinstance(argument, ast.Starred):
                args += self.elements(self.evaluate(argument.value, scope)) or [Unknown()]
            else:
                args.append(self.evaluate(argument, scope))
        keywords = Table()
        for keyword in node.keywords:
            value = self.evaluate(keyword.value, scope)
            if keyword.arg:
                keywords.entries.append(Entry(keyword.arg, value, spot.at(keyword), call=spot))
            elif any(isinstance(it, Result) for it in options(value)):
                self._read_fields(getattr(callee, "receiver", None), r"{(\w+)", value, spot)
                keywords.unread.append(spot.at(keyword.value))
            else:
                library.updated(keywords, value, spot=spot.at(keyword.value))
        keywords.entries = [it for it in keywords.entries if isinstance(it.key, str)]
        call = Call(spot, scope, args, keywords, self.conditional)
        value = self._each(callee, lambda it: self.call(it, call))
        self.ray.watch(value)
        return value

    def _read_fields(self, template: Value | None, form: str, given: Value, spot: Spot) -> None:
        """As in `"{episode_reward_mean}".format(**result)`. `form` finds the fields."""
        result = next((it for it in options(given) if isinstance(it, Result)), None)
        if result and template and template.spot:
            for field in re.findall(form, text_of(template) or ""):
                self.trace.reads.append(ResultRead(field, template.spot, result, spot))

    def call(self, callee: Value, call: Call) -> Value:
        if isinstance(callee, Function | Class | Object):
            return self.invoke(callee, call)
        if isinstance(callee, Method):
            return self._method(callee.receiver, callee.name, call)
        if isinstance(callee, Made):
            return self.ray.call_made(callee, call)
        if not isinstance(callee, Ref):
            self._lose(call)
            return Unknown()
        if callee.path in ("hasattr", "getattr", "setattr", "super"):
            return self._reflect(callee.path, call)
        if callee.path in ("functools.partial", "ray.remote") and call.args:
            return call.args[0] if isinstance(call.args[0], Function | Class) else Unknown()
        known = library.function_call(callee.path, call, self.target.ray)
        if known is None and "." in callee.path and not callee.path.startswith("ray."):
            self._lose(call)
        return known or self.ray.call(callee.path, call)

    def _lose(self, call: Call) -> None:
        """Code that is out of sight takes a dict's keys as its keywords."""
        for entry in call.keywords.entries:
            if entry.call != call.spot:
                entry.readers.append(None)

    def _reflect(self, function: str, call: Call) -> Value:
        if function == "super":
            owner = call.scope.owner("self")
            inherited = getattr(owner.names["self"], "inherited", None) if owner else None
            return inherited or Object()
        subject, name = call.argument(0), text_of(call.argument(1))
        if function == "setattr" and subject and len(call.args) == 3:
            key = call.args[1]
            if name and key.spot:
                self.set_attribute(subject, name, call.args[2], key.spot)
            elif isinstance(subject, Config):
                subject.unread.append(call.spot)
        if function == "getattr" and name and isinstance(subject, Object):
            return subject.attributes.get(name) or Unknown()
        has_no_default = function == "getattr" and len(call.args) == 2
        if has_no_default and name and isinstance(subject, Config) and call.args[1].spot:
            return self.ray.attribute(subject, name, call.args[1].spot)
        if function == "hasattr" and name and subject:
            self._release_tests += _may_be_rays(subject, name)
            return self._has_attribute(subject, name)
        return Unknown()

    def _has_attribute(self, subject: Value, name: str) -> Value:
        if isinstance(subject, Config):
            found = self.target.name(config_role(subject.algorithm), name)
        elif isinstance(subject, Ref):
            found = self.target.path(f"{subject.path}.{name}")
        else:
            return Unknown()
        if found is None or found.state is State.RAISES:
            return Unknown()
        return Const(found.state is not State.ABSENT, settled=True)

    def set_attribute(self, subject: Value, name: str, value: Value, spot: Spot) -> None:
        """`subject.name = value`."""
        for owner in options(subject):
            if isinstance(owner, Config):
                entry = Entry(name, value, spot, Way.ATTRIBUTE, conditional=self.conditional)
                owner.entries.append(entry)
                self.ray.watch(owner)
            elif not isinstance(owner, Object | Class):
                owner.is_changed = True
            else:
                if isinstance(owner, Object) and isinstance(owner.inherited, Config):
                    self._set_in_subclass(owner.inherited, Entry(name, value, spot, Way.ATTRIBUTE))
                before = owner.attributes.get(name)
                is_kept = before and self.conditional
                owner.attributes[name] = either([before, value]) if before and is_kept else value

    def _set_in_subclass(self, config: Config, entry: Entry) -> None:
        """`self.name = value`, in a config class of the user's."""
        if config.algorithm:
            entry.readers.append(None)  # the class may read it anywhere
            config.entries.append(entry)
        else:
            self.trace.own_settings.add(entry.key)

    def _method(self, receiver: Value, name: str, call: Call) -> Value:
        key = call.argument(0)
        is_lookup = name in ("get", "pop", "setdefault") and not isinstance(receiver, Items | Const)
        if is_lookup and key:
            return self._get(receiver, name, key, call)
        if isinstance(receiver, Table):
            return library.table_method(receiver, name, call)
        if isinstance(receiver, Const | Items):
            self._lose(call)
            if name in ("format", "format_map") and key:
                form = r"{0?\[(\w+)]" if name == "format" else r"{(\w+)"
                self._read_fields(receiver, form, key, call.spot)
            return library.plain_method(receiver, name, call)
        if isinstance(receiver, Result):
            for column in filter(None, [call.argument(0, "by", "x"), call.keywords.get("y")]):
                self._read_result(receiver, column, call.spot)
            return receiver if name == "copy" else Unknown()
        if isinstance(receiver, Unknown | Method):
            guessed = self.ray.guess(name, call)
            if not isinstance(guessed, Config):
                self._lose(call)
            return guessed
        if isinstance(receiver, Made) and receiver.role == library.PARSER:
            return library.parser_method(receiver, name, call)
        return self.ray.method(receiver, name, call)

    def _get(self, receiver: Value, name: str, key: Value, call: Call) -> Value:
        default = call.argument(1) or Const(None)
        if not isinstance(receiver, Table) or not isinstance(key, Const):
            return self._look_up(receiver, key, call.spot, is_soft=True)
        is_missing = not receiver.find(key.value) and not receiver.base
        if is_missing and name == "setdefault":
            self.store(receiver, key, default, call.spot)
        found = self._look_up(receiver, key, call.spot, is_soft=True)
        if name == "pop":
            receiver.entries = [it for it in receiver.entries if it.key != key.value]
        return default if is_missing and not receiver.unread else found


def _may_be_rays(subject: Value, name: str) -> bool:
    """Whether `hasattr(subject, name)` can be a way to tell Ray's releases apart."""
    if isinstance(subject, Ref):
        return subject.path.startswith(("ray", "gym"))
    if isinstance(subject, Object):
        return subject.inherited is not None
    is_known = isinstance(subject, Config) or (isinstance(subject, Made) and subject.role)
    return bool(is_known) or any(name in names_of(f"rllib.{it}") for it in RLLIB_ROLES)


def _is_rays(test: ast.expr, name: str) -> bool:
    """Whether a condition with this name in it can be about Ray, and not about torch, say."""
    return name != "__version__" or bool(re.search(r"ray|gym", ast.unparse(test)))
