"""The Ray release that code is checked against, and what it does with each name."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cache, cached_property

from packaging.version import Version

from compat.code import replacements
from compat.code.roles import PACKAGES
from compat.configs import default_configs
from compat.errors import InputError
from compat.releases.names import ITSELF, State, names_of, surveyed


@dataclass(frozen=True)
class Standing:
    """What a name does in the target, and from which release on."""

    state: State
    since: str | None = None
    arrives: str | None = None  #: the later release that brings it


_version = cache(Version)


def minor(ray: str) -> str:
    """`2.9` for `2.9.3`. Each minor release was read at one patch."""
    return ".".join(ray.split(".")[:2])


@cache
def _path_history(path: str) -> str | None:
    """A dotted path may be a module in one release, and a name in its package in another."""
    package, _, name = path.rpartition(".")
    module, inside = names_of(path).get(ITSELF), names_of(package).get(name)
    if module and inside:
        return "".join(b if a == State.ABSENT else a for a, b in zip(module, inside, strict=True))
    return module or inside


def is_module(path: str) -> bool:
    """Whether any release has a module of this name."""
    return ITSELF in names_of(path)


def is_in_known_package(path: str) -> bool:
    """Whether all modules around this one are known, so that an unknown one does not exist."""
    return f"{path}.".startswith(tuple(f"{it}." for it in PACKAGES)) and ".tests" not in path


@dataclass(frozen=True)
class Target:
    """One of the listed releases."""

    ray: str

    @cached_property
    def index(self) -> int:
        return surveyed().index(self.ray)

    def is_at_least(self, release: str) -> bool:
        return _version(self.ray) >= _version(release)

    def standing(self, history: str) -> Standing:
        """Read a name's states, which are one for each listed release."""
        state, before = State(history[self.index]), history[: self.index + 1]
        if state in (State.PRESENT, State.IMPORTED):
            return Standing(State.PRESENT)
        alike = state if state.works else "-xti"
        start = len(before.rstrip(alike))
        if start == 0 and state is State.ABSENT:
            later = len(history) - len(history.lstrip(State.ABSENT))
            return Standing(state, arrives=minor(surveyed()[later]) if history[later:] else None)
        first = len(history) - len(history.lstrip(State.ABSENT))
        return Standing(state, minor(surveyed()[max(start, first)]))

    def name(self, owner: str, name: str) -> Standing | None:
        """A member or a keyword, or None if no release has it."""
        history = names_of(owner).get(name)
        return self.standing(history) if history else None

    def has(self, owner: str, name: str) -> bool:
        """Whether a member or a keyword works, without so much as a warning."""
        return self.name(owner, name) == Standing(State.PRESENT)

    def path(self, path: str) -> Standing | None:
        """A module or a name in one, or None if no release is known to have it."""
        history = _path_history(path)
        return self.standing(history) if history else None

    def can_import(self, path: str) -> bool:
        """Whether importing a module, or a name from one, succeeds as far as is known."""
        parts = path.split(".")
        for end in range(2, len(parts) + 1):
            partial = ".".join(parts[:end])
            found = self.path(partial)
            if found is None:
                return end == len(parts) or not is_in_known_package(partial)
            if found.state is State.ABSENT or (found.state is State.RAISES and is_module(partial)):
                return False
        return True

    def exported_by(self, module: str) -> list[str]:
        """The names that `import *` may have brought, in any release."""
        return [name for name in names_of(module) if name != ITSELF]

    def since(self, change: str) -> str | None:
        """The release of a change that `replacements.toml` lists, if the target has it."""
        release = replacements.table("since")[change]
        return release if self.is_at_least(release) else None

    def new_api_since(self, algorithm: str | None) -> str | None:
        """From which release on an algorithm runs on the new API by default, if it does here."""
        since = _first_on_new_api(algorithm or "PPO") or _first_on_new_api("PPO")
        return minor(since) if since and self.is_at_least(since) else None


@cache
def _first_on_new_api(algorithm: str) -> str | None:
    first = None
    for ray in reversed(default_configs.listed()):
        if algorithm not in default_configs.algorithms_of(ray):
            break
        if not default_configs.flat_defaults(ray, algorithm).get(
            "enable_env_runner_and_connector_v2"
        ):
            break
        first = ray
    return first


def find_target(wanted: str | None) -> Target:
    """The listed release that stands for a version: by default, for the installed Ray."""
    listed = surveyed()
    if wanted in ("current", "latest"):
        return Target(listed[-1])
    version = default_configs.parse_release(
        default_configs.installed() if wanted is None else wanted
    )
    series = [ray for ray in listed if Version(ray).release[:2] == (version.major, version.minor)]
    if series:
        return Target(str(version) if str(version) in series else series[-1])
    if wanted is None:
        return Target(listed[-1])
    earlier = [ray for ray in listed if Version(ray) < version]
    raise InputError(
        f"Expected a Ray release from {minor(listed[0])} to {minor(listed[-1])}, but {wanted} is "
        f"not a listed one. The nearest is --target {minor((earlier or listed[:1])[-1])}."
    )
