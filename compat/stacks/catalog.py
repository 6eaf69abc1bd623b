"""The listed stacks, read from `stacks.toml`."""

from __future__ import annotations

import datetime
import re
import sys
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from packaging.version import InvalidVersion, Version

from compat.errors import InputError

if sys.version_info >= (3, 11):
    import tomllib
else:
    import tomli as tomllib

STACKS_FILE = Path(__file__).with_name("stacks.toml")
LOCKS = Path(__file__).with_name("locks")
parse_toml = tomllib.loads


@dataclass(frozen=True)
class Stack:
    """One entry of the stacks file, or one derived for a release that is not listed."""

    ray: str
    released: datetime.date
    python: str
    torch: str
    pins: tuple[str, ...] = ()
    build_pins: tuple[str, ...] = ()
    extras: Mapping[str, tuple[str, ...]] = field(default_factory=dict, hash=False)
    #: Whether it has a fixture of every scenario, and not only of the core ones.
    every_scenario: bool = True
    #: A user's own requirements, resolved as of today on top of the rest.
    additions: tuple[str, ...] = ()
    #: Only a listed stack has a committed lock.
    listed: bool = True

    @property
    def name(self) -> str:
        return f"ray-{self.ray}"

    def label(self, extra: str | None) -> str:
        return f"{self.name}-{extra}" if extra else self.name


def _stack(entry: dict) -> Stack:
    lists = {key: tuple(entry.get(key, ())) for key in ("pins", "build_pins")}
    extras = {name: tuple(pins) for name, pins in entry.get("extras", {}).items()}
    return Stack(**{**entry, **lists, "extras": extras})


def all_stacks() -> list[Stack]:
    """The listed stacks, oldest first."""
    try:
        entries = parse_toml(STACKS_FILE.read_text(encoding="utf-8"))["stack"]
        return sorted(map(_stack, entries), key=lambda stack: Version(stack.ray))
    except (TypeError, ValueError) as error:
        raise InputError(f"{STACKS_FILE} has a bad entry: {error}") from error


def current_stack() -> Stack:
    """The newest listed stack."""
    return all_stacks()[-1]


def parse_version(text: str) -> Version:
    """A Ray version as people write it: `2.9`, `2.9.3` or `ray-2.9.3`."""
    try:
        return Version(text.removeprefix("ray-"))
    except InvalidVersion:
        raise InputError(f"Expected a Ray version such as 2.9.3, but got {text!r}.") from None


def check_requirements(requirements: Iterable[str]) -> None:
    """Raise InputError for a `--with` value that uv would take for an option or for two lines."""
    for requirement in requirements:
        if not re.fullmatch(r"[\w./][^\n\r]*", requirement):
            raise InputError(f"--with takes a requirement such as 'pkg==1.2', not {requirement!r}.")


def listed_stack(text: str) -> Stack | None:
    """The listed stack with this version. `2.9` means the listed 2.9.x; `2.9.0` means itself.

    Of two listed patches, it means the one with every scenario.
    """
    if text == "current":
        return current_stack()
    wanted = parse_version(text)
    by_preference = sorted(all_stacks(), key=lambda it: it.every_scenario)
    for stack in reversed(by_preference):
        version = Version(stack.ray)
        is_series = len(wanted.release) == 2 and version.release[:2] == wanted.release
        if is_series or (version == wanted and len(wanted.release) > 2):
            return stack
    return None
