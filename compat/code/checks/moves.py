"""Where a module, a class or a function is in the target."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache

from compat.code import replacements
from compat.code.roles import algorithm_of
from compat.code.target import Standing, Target, is_module
from compat.releases.names import State, names_of, owners

#: Modules that the table of names does not look into. Each is there once the other is gone.
_UNSURVEYED = {"ray._common.deprecation": "ray.rllib.utils.deprecation"}


@dataclass(frozen=True)
class Move:
    path: str
    is_sure: bool = True  #: or it is only something of the same name


def is_current(target: Target, path: str) -> bool:
    """Whether the target has it, and does not warn of it."""
    module = path.rpartition(".")[0]
    for home, old in _UNSURVEYED.items():
        if home in (path, module):
            return not target.can_import(old)
    is_fine = Standing(State.PRESENT)
    return target.path(path) == is_fine and target.path(module) == is_fine


def _moved_module(path: str) -> Iterator[str]:
    moves = replacements.table("modules")
    for old in sorted(moves, key=len, reverse=True):
        if f"{path}.".startswith(f"{old}."):
            yield moves[old] + path.removeprefix(old)


def algorithm_class(target: Target, algorithm: str, suffix: str = "") -> str | None:
    """The path of an algorithm's class, or with the suffix `Config` of its config class."""
    module = f"ray.rllib.algorithms.{algorithm.lower()}"
    paths = (f"{module}.{name}{suffix}" for name in (algorithm, algorithm.capitalize()))
    return next((it for it in paths if is_current(target, it)), None)


@cache
def _modules_by_name() -> dict[str, list[str]]:
    modules = defaultdict(list)
    for module in (it for it in owners() if it.startswith("ray.")):
        for name in names_of(module):
            modules[name].append(module)
    return modules


def _homes(target: Target, name: str) -> list[str]:
    """The modules that define a name."""
    having = _modules_by_name().get(name, [])
    return [it for it in having if names_of(it)[name][target.index] == State.PRESENT]


def _candidates(target: Target, path: str) -> Iterator[str | None]:
    module, _, name = path.rpartition(".")
    yield from _moved_module(path)
    if algorithm := algorithm_of(path):
        yield algorithm_class(target, algorithm, "Config" * name.endswith("Config"))
    if new := replacements.table("names").get(name):
        yield from (f"{home}.{new}" for home in (module, *_moved_module(module)))
        yield from (f"{home}.{new}" for home in _homes(target, new)[:1])
    yield replacements.table("homes").get(name)


@cache
def move_of(target: Target, path: str) -> Move | None:
    """Where to import something from that is gone or deprecated."""
    for candidate in _candidates(target, path):
        if candidate and is_current(target, candidate):
            return Move(candidate)
    module, _, name = path.rpartition(".")
    if is_module(path) or (replacements.path_advice(path) and ".examples." not in path):
        return None
    package = path.split(".")[1]
    homes = [
        home
        for home in _homes(target, name)
        if home.split(".")[1] == package and (".examples" in home) == (".examples" in path)
        if is_current(target, f"{home}.{name}")
    ]
    if len(homes) != 1:
        return None
    # A file that kept its name, or a package that stopped passing on what its module has.
    kept_file = homes[0].rpartition(".")[2] == module.rpartition(".")[2]
    was_passed_on = State.IMPORTED in names_of(module).get(name, "")
    return Move(f"{homes[0]}.{name}", kept_file or was_passed_on)
