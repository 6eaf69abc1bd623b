"""One policy's settings, each with where its value came from.

The layers are laid once, lowest first: the writing release's defaults, the saved config, the
user's config, and what either sets for this policy alone.
"""

from __future__ import annotations

import enum
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

from compat.configs.dotted_keys import is_unset
from compat.configs.expressions import brief, same


class Origin(enum.Enum):
    """Where a setting's value came from."""

    DEFAULT = enum.auto()  #: the writing release's
    SAVED = enum.auto()  #: the checkpoint, or a file beside it
    USER = enum.auto()


@dataclass(frozen=True)
class Fact:
    """A setting's value and its origin."""

    name: str
    value: Any
    origin: Origin
    #: What the user's value took the place of.
    replaced: Fact | None = None


@dataclass(frozen=True)
class Override:
    """A saved setting of one policy that the user replaced, so that it acts differently."""

    policy: str
    name: str
    saved: Any
    given: Any

    def __str__(self) -> str:
        return (
            f"{self.policy}: {self.name} is {brief(self.given)}, as given, and overrides the saved "
            f"{brief(self.saved)}. The agent will act differently."
        )


class Settings(Mapping[str, Any]):
    """A policy's settings by dotted name. Use `decide` to read one that the actions depend on."""

    def __init__(self) -> None:
        self._facts: dict[str, Fact] = {}
        #: What `decide` has read so far.
        self.decisive: dict[str, Fact] = {}

    def lay(self, values: Mapping[str, Any], origin: Origin) -> None:
        """Add a layer of values over the present ones. Ray's -1 for a retired key is skipped."""
        for name, value in values.items():
            if is_unset(value):
                continue
            below = self._facts.get(name)
            if origin is Origin.USER and below and below.origin is Origin.USER:
                below = below.replaced
            self._facts[name] = Fact(name, value, origin, below if origin is Origin.USER else None)

    def fact(self, name: str, fallback: Any = None) -> Fact:
        return self._facts.get(name) or Fact(name, fallback, Origin.DEFAULT)

    def decide(self, name: str, fallback: Any = None) -> Any:
        """Return a value, and record that the policy's actions depend on it."""
        fact = self.fact(name, fallback)
        if fact.origin is Origin.USER and fact.replaced is None:
            fact = self._facts[name] = replace(fact, replaced=Fact(name, fallback, Origin.DEFAULT))
        self.decisive[name] = fact
        return fact.value

    def changed_by_user(self) -> list[Fact]:
        """Return the user's settings that differ from the values that they replaced."""
        given = [it for it in self._facts.values() if it.origin is Origin.USER]
        return [it for it in given if not (it.replaced and same(it.value, it.replaced.value))]

    def __getitem__(self, name: str) -> Any:
        return self._facts[name].value

    def __iter__(self) -> Iterator[str]:
        return iter(self._facts)

    def __len__(self) -> int:
        return len(self._facts)
