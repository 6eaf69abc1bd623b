"""What an expression can stand for."""

from __future__ import annotations

import ast
import enum
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from typing import Any

from compat.code.sources import Cell, Spot

#: More alternatives than this are cut off, which keeps long chains of branches cheap.
_MOST_OPTIONS = 6


@dataclass(eq=False)
class Scope:
    """The names of a module, a class body or one call of a function."""

    cell: Cell
    parent: Scope | None = None
    names: dict[str, Value] = field(default_factory=dict)
    outer: set[str] = field(default_factory=set)  #: declared `global` or `nonlocal`
    returned: list[Value] = field(default_factory=list)

    def owner(self, name: str) -> Scope | None:
        """The scope in which a name is bound."""
        scope: Scope | None = self
        while scope and name not in scope.names:
            scope = scope.parent
        return scope

    @property
    def module(self) -> Scope:
        return self.parent.module if self.parent else self

    def bind(self, name: str, value: Value) -> None:
        if name in self.outer and self.parent:
            (self.parent.owner(name) or self.module).names[name] = value
        else:
            self.names[name] = value


@dataclass(eq=False)
class Value:
    """Anything. `spot` is the expression that first gave it, whose names are in `scope`."""

    spot: Spot | None = field(default=None, kw_only=True, repr=False)
    scope: Scope | None = field(default=None, kw_only=True, repr=False)
    #: It was changed in place since, so that `spot` no longer says what it is.
    is_changed: bool = field(default=False, kw_only=True, repr=False)


@dataclass(eq=False)
class Unknown(Value):
    """Only running the code would tell."""

    #: If nothing in sight sets it: the name of the parameter or attribute that holds it.
    name: str = ""


@dataclass(eq=False)
class Const(Value):
    """A number, a text, None or a version."""

    value: Any
    #: It follows from the target release or the module's name, and so decides branches.
    settled: bool = False
    option: str = ""  #: the command-line option or variable of which it is only the default


@dataclass(eq=False)
class Ref(Value):
    """Something imported from outside the project, by its dotted name."""

    path: str


@dataclass(eq=False)
class Items(Value):
    """A list, a tuple or a set."""

    items: list[Value]
    kind: type = list
    complete: bool = True


class Way(enum.Enum):
    """How a key was given."""

    KEY = "in a dict"
    KEYWORD = "as a keyword of a config's method"
    ATTRIBUTE = "as an attribute of a config"
    ITEM = "as an item of a config"
    READ = "only read, from a dict of defaults"


@dataclass(eq=False)
class Entry:
    """One key with its value. A copy of a dict shares its entries."""

    key: Any
    value: Value
    spot: Spot  #: where the key is written
    way: Way = Way.KEY
    method: str = ""
    call: Spot | None = None  #: the call or the dict in which it stands itself
    conditional: bool = False  #: set in a branch that may not run
    #: Wherever the same key is written to look this entry up. None: somewhere that is not known.
    readers: list[Spot | None] = field(default_factory=list)


@dataclass(eq=False)
class Table(Value):
    """A dict."""

    entries: list[Entry] = field(default_factory=list)  #: all that was ever set, in order
    base: Config | None = None  #: for `DEFAULT_CONFIG` and `to_dict()`
    unread: list[Spot] = field(default_factory=list)  #: what added keys that are not known
    used: int = -1  #: how many entries it had when it was last copied or handed on

    def find(self, key: Any) -> Entry | None:
        return next((it for it in reversed(self.entries) if it.key == key), None)

    def get(self, key: Any) -> Value | None:
        entry = self.find(key)
        return entry.value if entry else None

    def current(self) -> list[Entry]:
        """The last entry of each key."""
        return list({it.key: it for it in self.entries}.values())

    def copy(self, depth: int = 0) -> Table:
        """With its own copies of the dicts inside it, down to `depth`."""
        self.used = len(self.entries)
        entries = [
            replace(it, value=it.value.copy(depth - 1))
            if depth and isinstance(it.value, Table)
            else it
            for it in self.entries
        ]
        return Table(entries, self.base, list(self.unread), is_changed=self.is_changed)


@dataclass(eq=False)
class Config(Value):
    """An AlgorithmConfig, or a dict that RLlib takes for one."""

    algorithm: str | None
    entries: list[Entry] = field(default_factory=list)
    is_custom: bool = False  #: of a class or for an algorithm that may have keys of its own
    unread: list[Spot] = field(default_factory=list)
    used: int = -1
    stop: Value | None = None
    name: str | None = None  #: its experiment's

    def copy(self) -> Config:
        self.used = len(self.entries)
        return replace(self, entries=list(self.entries), unread=list(self.unread), used=-1)


@dataclass(eq=False)
class Made(Value):
    """What a call of something imported gave, or an object of Ray's that plays a known role."""

    path: str
    role: str | None = None
    args: list[Value] = field(default_factory=list)
    keywords: Table = field(default_factory=Table)
    config: Config | None = None


@dataclass(eq=False)
class Result(Value):
    """The result of a training iteration, or a dict inside it."""

    config: Config | None = None
    path: tuple[str, ...] = ()
    is_flat: bool = False  #: a data frame, whose keys have slashes
    is_guess: bool = False
    is_algorithms: bool = False  #: straight from an algorithm, and not from a trial of Tune's


@dataclass(eq=False)
class Function(Value):
    """One of the user's, with the object that it is bound to."""

    node: ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda
    cell: Cell
    closure: Scope
    defaults: dict[str, Value] = field(default_factory=dict)
    receiver: Value | None = None
    owner: Class | None = None

    @property
    def name(self) -> str:
        return getattr(self.node, "name", "<lambda>")


@dataclass(eq=False)
class Class(Value):
    """One of the user's."""

    node: ast.ClassDef
    bases: list[Value]
    attributes: dict[str, Value]

    def lineage(self) -> Iterator[Value]:
        """Itself and all that it derives from."""
        yield self
        for base in (option for it in self.bases for option in options(it)):
            yield from base.lineage() if isinstance(base, Class) else [base]

    def find(self, name: str) -> Value | None:
        own = (it for it in self.lineage() if isinstance(it, Class))
        return next((it.attributes[name] for it in own if name in it.attributes), None)

    def imported_bases(self) -> list[str]:
        return [it.path for it in self.lineage() if isinstance(it, Ref)]


@dataclass(eq=False)
class Object(Value):
    """An instance of the user's class, one of their modules, or parsed arguments."""

    attributes: dict[str, Value] = field(default_factory=dict)
    kind: Class | None = None
    inherited: Value | None = None  #: what it is to Ray, if it derives from one of Ray's classes
    package: str | None = None  #: for a module: its path, without a suffix


@dataclass(eq=False)
class Method(Value):
    """An attribute of a known value, which is about to be called."""

    receiver: Value
    name: str


@dataclass(eq=False)
class Either(Value):
    """One of several values, by a condition that is not known."""

    options: list[Value]


def options(value: Value | None) -> list[Value]:
    """All that a value may be."""
    if isinstance(value, Either):
        return value.options
    return [value] if value else []


def either(values: Iterable[Value]) -> Value:
    """One value for all of these."""
    found = list(dict.fromkeys(option for value in values for option in options(value)))
    if len(found) > 1:
        return Either(found[-_MOST_OPTIONS:])
    return found[0] if found else Unknown()


def text_of(value: Value | None) -> str | None:
    """The value, if it is a known text."""
    return value.value if isinstance(value, Const) and isinstance(value.value, str) else None


class NotPlain(Exception):
    """A value is not known in full."""


def plain(value: Value, depth: int = 0) -> Any:
    """The Python value. Raises NotPlain."""
    if isinstance(value, Const):
        return value.value
    if depth < 20 and isinstance(value, Items) and value.complete and not value.is_changed:
        items = [plain(it, depth + 1) for it in value.items]
        if value.kind is not set or not any(isinstance(it, list | dict) for it in items):
            return value.kind(items)
    if depth < 20 and isinstance(value, Table) and not value.unread and not value.base:
        return {it.key: plain(it.value, depth + 1) for it in value.entries}
    raise NotPlain


def wrapped(value: Any, like: Iterable[Value] = ()) -> Value:
    """A Python value that was computed from the values `like`."""
    inputs = [it for value in like for it in (value.items if isinstance(value, Items) else [value])]
    constants = [it for it in inputs if isinstance(it, Const)]
    if type(value) in (list, tuple):
        return Items([wrapped(it, constants) for it in value], type(value))
    option = next((it.option for it in constants if it.option), "")
    return Const(value, any(it.settled for it in constants) and not option, option)


def key_of(constant: Const) -> Entry:
    """A text that names a key, as an entry with no value."""
    assert constant.spot
    return Entry(constant.value, Unknown(), constant.spot)
