"""All that a script was seen to do with Ray and gym."""

from __future__ import annotations

import ast
from dataclasses import dataclass, field
from pathlib import Path

from compat.code.flow.values import Class, Config, Entry, Made, Result, Scope, Table, Value
from compat.code.sources import Cell, Source, Spot


@dataclass(frozen=True)
class ImportUse:
    """`import module`, or `from module import name`."""

    statement: Spot
    alias: ast.alias
    module: str
    name: str | None
    scope: Scope

    @property
    def path(self) -> str:
        return f"{self.module}.{self.name}" if self.name else self.module


@dataclass(frozen=True)
class PathUse:
    """An attribute of something imported, as in `ppo.PPOTrainer`."""

    spot: Spot
    base: str
    name: str
    scope: Scope
    value: Value


@dataclass(frozen=True)
class MemberUse:
    """An attribute of one of Ray's objects."""

    spot: Spot
    role: str
    name: str
    config: Config | None
    is_guess: bool = False  #: only the names around it say that the object is Ray's


@dataclass(frozen=True)
class CallUse:
    """A call of Ray's or of gym's. `owner` is that of its keywords in the table of names."""

    spot: Spot
    owner: str
    args: list[Value]
    keywords: Table
    scope: Scope
    config: Config | None = None
    in_trial: bool = False  #: inside a function that Tune runs


@dataclass(frozen=True)
class ResultRead:
    """A key that is looked up in a result."""

    key: str
    spot: Spot
    result: Result
    lookup: Spot  #: the subscript, the call of `get`, or the `in`


@dataclass(eq=False)
class Trace:
    """What one script and the modules that it imports from the project do."""

    imports: list[ImportUse] = field(default_factory=list)
    paths: list[PathUse] = field(default_factory=list)
    members: list[MemberUse] = field(default_factory=list)
    calls: list[CallUse] = field(default_factory=list)
    configs: list[Config] = field(default_factory=list)
    reads: list[ResultRead] = field(default_factory=list)
    #: Names of results that are given to Tune, and config keys that a scheduler changes.
    metrics: list[Entry] = field(default_factory=list)
    mutations: list[Entry] = field(default_factory=list)
    own_metrics: set[str] = field(default_factory=set)  #: what the script adds to results
    reported: set[str] = field(default_factory=set)  #: what its own trainables give to Tune
    own_settings: set[str] = field(default_factory=set)  #: of its own algorithms' config classes
    #: What each of its functions was seen to return.
    returned: dict[ast.AST, list[Value]] = field(default_factory=dict)
    classes: list[Class] = field(default_factory=list)
    #: Where what `env.step` gives is unpacked into four names.
    old_steps: list[Spot] = field(default_factory=list)
    #: Where what `algorithm.save` gives is taken for a path.
    saves_as_paths: list[Spot] = field(default_factory=list)
    #: Ray Train's config classes, where they are made for Tune.
    train_configs: list[Made] = field(default_factory=list)
    #: Keys that are looked up in something unknown, which may be any dict.
    loose_keys: set[str] = field(default_factory=set)
    #: Lines that are ready for a name to be missing, or that run only in some releases.
    guarded: dict[Cell, set[int]] = field(default_factory=dict)
    #: Imports whose failure is caught, with nothing in their place.
    optional: set[Spot] = field(default_factory=set)
    #: The calls that register an env or a model, by its name.
    registered: dict[str, Value] = field(default_factory=dict)
    modules: dict[Path, Source] = field(default_factory=dict)
    uses_rllib: bool = False
    #: A condition chooses between code for the old API and code for the new.
    has_both_apis: bool = False

    def guard(self, cell: Cell, *nodes: ast.AST) -> None:
        for node in nodes:
            first, last = getattr(node, "lineno", 0), getattr(node, "end_lineno", 0)
            self.guarded.setdefault(cell, set()).update(range(first, last + 1))
