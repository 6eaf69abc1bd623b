"""What a conversion says about each key."""

from __future__ import annotations

from dataclasses import dataclass

from compat.configs.rules import Fate


@dataclass(frozen=True)
class Key:
    """One key of the old config, and its fate."""

    key: str  #: dotted, as the input spells it
    fate: Fate
    to: str | None = None  #: what it became; for an unknown key, the nearest real one
    note: str = ""
    value: str = ""  #: as text, shortened
    default: bool = False  #: it has the value that its release gave it anyway
    blocks: bool = False  #: training would change without it
    dropped: bool = False
    #: Where a script sets it.
    file: str | None = None
    line: int | None = None


@dataclass(frozen=True)
class Pin:
    """A default of the old release that is written out, because today's differs."""

    setting: str
    value: str
    today: str
