"""What Python's own functions and methods do to known values: dicts, texts, versions, argparse."""

from __future__ import annotations

import ast
import math
import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

from packaging.version import Version

from compat.code.flow.values import (
    Class,
    Config,
    Const,
    Entry,
    Items,
    Made,
    NotPlain,
    Object,
    Ref,
    Result,
    Scope,
    Table,
    Unknown,
    Value,
    options,
    plain,
    text_of,
    wrapped,
)
from compat.code.sources import Spot

_OPERATORS: dict[type, Callable[..., Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.FloorDiv: operator.floordiv,
    ast.Mod: operator.mod,
    ast.Pow: operator.pow,
    ast.LShift: operator.lshift,
    ast.USub: operator.neg,
    ast.UAdd: operator.pos,
    ast.Not: operator.not_,
    ast.Eq: operator.eq,
    ast.NotEq: operator.ne,
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
    ast.Is: operator.is_,
    ast.IsNot: operator.is_not,
    ast.In: lambda item, container: item in container,
    ast.NotIn: lambda item, container: item not in container,
}
_PURE: dict[str, Callable[..., Any]] = {
    **{it.__name__: it for it in (int, float, str, bool, len, min, max, abs, round, sum)},
    **{f"math.{it.__name__}": it for it in (math.ceil, math.floor, math.sqrt, math.log)},
    **dict.fromkeys(("packaging.version.parse", "packaging.version.Version"), Version),
    **dict.fromkeys(("pkg_resources.parse_version", "distutils.version.LooseVersion"), Version),
}
_TEXT_METHODS = ("lower", "upper", "strip", "split", "startswith", "endswith", "partition")
_MERGES = ("merge_dicts", "deep_update", "merge_trainer_configs", "merge_algorithm_configs")
PARSER = "argparse.ArgumentParser"
_LARGEST = 10_000


@dataclass(frozen=True)
class Call:
    """A call with its arguments evaluated."""

    spot: Spot
    scope: Scope
    args: list[Value]
    keywords: Table
    conditional: bool = False

    def argument(self, position: int, *names: str) -> Value | None:
        """An argument, however it was passed."""
        if 0 <= position < len(self.args):
            return self.args[position]
        return next(filter(None, map(self.keywords.get, names)), None)


def computed(function: Callable[..., Any], values: Sequence[Value]) -> Value:
    """A harmless function of plain values."""
    try:
        return wrapped(function(*map(plain, values)), values)
    except (NotPlain, ArithmeticError, LookupError, TypeError, ValueError):
        return Unknown()


def operate(operation: ast.AST, *values: Value) -> Value:
    """Simple arithmetic and comparisons. What would be huge is not known."""

    def bounded(*operands: Any) -> Any:
        sizes = [abs(it) for it in operands if isinstance(it, int | float)]
        lengths = [len(it) for it in operands if isinstance(it, str | list | tuple)]
        is_power = isinstance(operation, ast.Pow | ast.LShift) and max(sizes[1:], default=0) > 64
        if (
            is_power
            or max(sizes, default=0) > 1e100
            or (lengths and isinstance(operation, ast.Mod))
        ):
            raise OverflowError
        if lengths and math.prod([sum(lengths), *sizes]) > _LARGEST:
            raise OverflowError
        return _OPERATORS[type(operation)](*operands)

    if isinstance(operation, ast.BitOr) and isinstance(values[0], Table):
        return updated(values[0].copy(), values[1])
    return computed(bounded, values)


def updated(table: Table, other: Value, *, deep: int = 0, spot: Spot | None = None) -> Table:
    """Add the entries of another dict. Dicts inside them are merged down to `deep` levels."""
    for option in options(other):
        if isinstance(option, Config):
            table.base = option.copy()
        elif isinstance(option, Table):
            option.used = len(option.entries)
            table.base = table.base or option.base
            table.unread += option.unread
            for entry in list(option.entries[:_LARGEST]):
                mine = table.get(entry.key) if deep else None
                if isinstance(mine, Table) and isinstance(entry.value, Table):
                    entry = replace(entry, value=updated(mine.copy(), entry.value, deep=deep - 1))
                if option is not other:
                    entry = replace(entry, conditional=True)
                if len(table.entries) < _LARGEST:
                    table.entries.append(entry)
        elif where := spot or option.spot:
            table.unread.append(where)
    return table


def key_constant(entry: Entry) -> Const:
    """An entry's key as a value, which still knows where it is written."""
    return Const(entry.key, spot=entry.spot)


def table_method(table: Table, name: str, call: Call) -> Value:
    """The methods of a dict that look up no key."""
    if name == "copy":
        return table.copy()
    if name == "update":
        for other in (*call.args, call.keywords):
            before = len(table.entries)
            updated(table, other, spot=call.spot)
            table.is_changed = True
            if call.conditional:
                table.entries[before:] = [
                    replace(it, conditional=True) for it in table.entries[before:]
                ]
    entries, complete = table.current(), not table.unread and not table.base
    if name == "items":
        pairs = [Items([key_constant(it), it.value], tuple) for it in entries]
        return Items(list(pairs), complete=complete)
    if name == "keys":
        return Items(list(map(key_constant, entries)), complete=complete)
    if name == "values":
        return Items([it.value for it in entries], complete=complete)
    return Unknown()


def _add_option(parser: Made, call: Call) -> None:
    flags = [text for it in call.args if (text := text_of(it))]
    flag = next((it for it in flags if it.startswith("--")), flags[0] if flags else "")
    name = text_of(call.keywords.get("dest")) or flag.lstrip("-").replace("-", "_")
    action, default = text_of(call.keywords.get("action")), call.keywords.get("default")
    is_optional = flag.startswith("-") and not call.keywords.get("required")
    if default is None and is_optional:
        default = Const({"store_true": False, "store_false": True}.get(action or ""))
    kind = call.keywords.get("type")
    if text_of(default) and default and kind:  # argparse converts a default that is text
        default = computed(_PURE.get(getattr(kind, "path", ""), _not_known), [default])
    if isinstance(default, Const):
        default = replace(default, option=flag)
    if default and not (action and parser.keywords.find(name)):
        parser.keywords.entries.append(Entry(name, default, call.spot))


def _not_known(*_: Any) -> Any:
    raise NotPlain


def parser_method(parser: Made, name: str, call: Call) -> Value:
    """An ArgumentParser keeps its options' defaults as its keywords."""
    parser.is_changed = True
    if name == "add_argument":
        _add_option(parser, call)
    elif name == "set_defaults":
        for entry in call.keywords.entries:
            value = entry.value
            value = replace(value, option=entry.key) if isinstance(value, Const) else value
            parser.keywords.entries.append(replace(entry, value=value))
    elif name.startswith("parse_"):
        parsed = Object({it.key: it.value for it in parser.keywords.entries}, is_changed=True)
        return Items([parsed, Unknown()], tuple) if "known" in name else parsed
    elif name.endswith("_group"):
        return parser
    return Unknown()


def plain_method(receiver: Const | Items, name: str, call: Call) -> Value:
    """The methods of a text or a list."""
    if isinstance(receiver, Items):
        if name == "append" and len(receiver.items) < _LARGEST:
            receiver.items += call.args
        receiver.complete &= name in ("copy", "index", "count")
        receiver.is_changed |= name not in ("copy", "index", "count")
        return replace(receiver, items=list(receiver.items)) if name == "copy" else Unknown()
    if name in _TEXT_METHODS and text_of(receiver) is not None:
        return computed(getattr(str, name), [receiver, *call.args])
    return Unknown()


def _copied(value: Value, depth: int) -> Value:
    if isinstance(value, Table):
        return value.copy(depth)
    return value.copy() if isinstance(value, Config) else value


def _fields(instance: Object, kind: Class, spot: Spot) -> Table:
    """A dataclass as a dict, with each key where its field is declared."""
    table = Table()
    for it in kind.node.body:
        if isinstance(it, ast.AnnAssign) and isinstance(it.target, ast.Name):
            name = it.target.id
            value = instance.attributes.get(name) or kind.attributes.get(name) or Unknown(name)
            table.entries.append(Entry(name, value, spot.at(it.target)))
    return table


def function_call(path: str, call: Call, ray: str) -> Value | None:
    """What a function of Python's gives, or None if it is not one that matters."""
    first, name = call.argument(0), path.rpartition(".")[2]
    if path in ("dict", "collections.OrderedDict"):
        table = updated(Table(), first, spot=call.spot) if first else Table()
        return updated(table, call.keywords)
    if path == PARSER:
        return Made(path, PARSER)
    if path in ("argparse.Namespace", "types.SimpleNamespace"):
        return Object({it.key: it.value for it in call.keywords.entries})
    if first is None:
        return None
    if path in _PURE and not call.keywords.entries:
        return computed(_PURE[path], call.args)
    if path in ("copy.copy", "copy.deepcopy"):
        return _copied(first, 8 if name == "deepcopy" else 0)
    if path in ("list", "tuple", "set") and isinstance(first, Items):
        kind = {"list": list, "tuple": tuple, "set": set}[path]
        return Items(list(first.items), kind, first.complete and not first.is_changed)
    own = first.kind if isinstance(first, Object) else None
    if path == "dataclasses.asdict" and isinstance(first, Object) and own and own.spot:
        return _fields(first, own, own.spot)
    if path == "vars" and isinstance(first, Object):
        entries = [Entry(key, it, call.spot) for key, it in first.attributes.items()]
        return Table(entries, unread=[call.spot])
    if path == "map" and isinstance(first, Ref) and first.path == "int" and len(call.args) == 2:
        return computed(lambda items: [int(it) for it in items], call.args[1:])
    if path.endswith("metadata.version") and text_of(first) == "ray":
        return Const(ray, settled=True)
    if path in ("os.environ.get", "os.getenv"):
        default = call.argument(1, "default")
        if isinstance(default, Const):
            return replace(default, option=f"${text_of(first)}")
    if path.startswith("ray.") and name in _MERGES and len(call.args) > 1:
        merged = first if isinstance(first, Table) and name == "deep_update" else None
        return updated(merged or updated(Table(), first), call.args[1], deep=8, spot=call.spot)
    if path == "pandas.DataFrame" and isinstance(first, Items):
        rows = [it for it in first.items if isinstance(it, Result) and not it.path]
        return replace(rows[0], spot=None, is_guess=True) if rows else None
    if path == "typing.cast" and len(call.args) == 2:
        return call.args[1]
    return None
