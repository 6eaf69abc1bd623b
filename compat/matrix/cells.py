"""A cell: a plain, picklable description of one thing to grade, in one target, by one route."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from packaging.version import InvalidVersion, Version

from compat.matrix.demands import Demands

KINDS = ("checkpoint", "config", "env")
ROUTES = ("stock", "migrated", "acts")
STAGES = ("load", "weights", "behaviour", "resume", "resave")
#: The algorithms that migration carries into the installed Ray. Any other can only act.
MIGRATING = ("PPO", "DQN", "SAC", "IMPALA", "APPO")
#: Seconds that one stage may take.
DEFAULT_TIMEOUT = 300.0


def release_order(text: str) -> tuple[int, Version, str]:
    """A sort key for stacks and targets: releases by age, then any other label."""
    try:
        return 0, Version(text), text
    except InvalidVersion:
        return 1, Version("0"), text


class CellKey(NamedTuple):
    """The fields that identify a cell."""

    kind: str
    route: str
    stack: str
    scenario: str
    target: str

    def __str__(self) -> str:
        return f"{self.kind}-{self.route}-ray-{self.stack}-{self.scenario}-in-{self.target}"

    @property
    def order(self) -> tuple[Any, ...]:
        return (
            self.kind,
            release_order(self.target),
            self.route != "stock",
            self.route == "acts",
            release_order(self.stack),
            self.scenario,
        )


@dataclass(frozen=True)
class Target:
    """The Ray that cells are graded in."""

    ray: str
    #: What `compat.stacks.find_stack` takes. None is the interpreter that runs this code.
    stack: str | None = None
    #: A user's own requirements, to install on top of the stack.
    additions: tuple[str, ...] = ()


@dataclass(frozen=True)
class CellSource:
    """Where a cell's checkpoint is."""

    path: str
    is_fixture: bool = True
    #: What opens it, where that differs from `path`: a URI's options may hold secrets.
    address: str | None = None


@dataclass(frozen=True)
class Cell:
    """One checkpoint, config or env to grade, in one target and by one route."""

    kind: str
    route: str
    stack: str
    scenario: str
    target: Target
    #: `MODULE:FUNCTION`, to call in the worker with `arguments`, which must be JSON values.
    handler: str
    arguments: Mapping[str, Any] = field(default_factory=dict, hash=False)
    source: CellSource | None = None
    framework: str = "torch"
    #: `old` or `new`: the API that the checkpoint or the config was written on, if that is known.
    api: str | None = None
    #: Modules that the user allowed, to import before the cell.
    imports: tuple[str, ...] = ()
    timeout: float = DEFAULT_TIMEOUT
    #: The versions that wrote the checkpoint or the config.
    written_by: Mapping[str, str] = field(default_factory=dict, hash=False)
    #: A shell command that grades this cell again.
    command: str = ""
    demands: Demands = field(default_factory=Demands)
    #: Why the cell cannot be tried, if that is known beforehand.
    obstacle: str | None = None

    @property
    def key(self) -> CellKey:
        return CellKey(self.kind, self.route, self.stack, self.scenario, self.target.ray)
