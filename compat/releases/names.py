"""Which modules, classes, methods and keywords each listed release has.

`names.json` is made by `nox -s names`. It maps an owner to its names, and each name to its state in
every release. An owner is a module (`ray.tune`), a class by its role (`rllib.Algorithm`), or the
keywords of a call (`tune.run()`, `rllib.PPOConfig.training()`).
"""

from __future__ import annotations

import enum
import json
import re
from collections.abc import Iterator
from functools import cache
from itertools import groupby
from pathlib import Path
from typing import Any

FILE = Path(__file__).with_suffix(".json")
#: The name under which an owner has its own state.
ITSELF = "."
#: Among keywords: it takes any.
ANY_KEYWORD = "**"
BASE_CONFIG = "rllib.AlgorithmConfig"
#: Owners that are no code: what Tune's registry and `gym.make` know, and the dict keys that
#: `update_from_dict` takes for an attribute of another name.
ALGORITHMS, ENV_IDS, KEY_ALIASES = "algorithms", "envs", "key aliases"
_CONFIG = re.compile(r"^config\.\w+")


class State(enum.StrEnum):
    """What using a name does."""

    ABSENT = "-"
    PRESENT = "+"
    IMPORTED = "r"  #: present, but defined in another module
    WARNS = "w"
    RAISES = "x"
    RAISES_IF_SET = "t"  #: a keyword that takes only None or False
    IGNORED = "i"
    OLD_API = "o"  #: present, but for the old API only

    @property
    def works(self) -> bool:
        return self in "+rwo"


def pack(history: str) -> str:
    """`+++--` as `3+2-`."""
    return "".join(f"{len(list(run))}{state}" for state, run in groupby(history))


@cache
def _unpack(packed: str) -> str:
    return "".join(state * int(count) for count, state in re.findall(r"(\d+)(\D)", packed))


@cache
def _table() -> dict[str, Any]:
    return json.loads(FILE.read_bytes())


@cache
def surveyed() -> tuple[str, ...]:
    """The releases in the table, oldest first."""
    return tuple(_table()["releases"])


def base_of(owner: str) -> str | None:
    """An algorithm's config class stores only where it differs from this owner."""
    return _CONFIG.sub(BASE_CONFIG, owner) if _CONFIG.match(owner) else None


@cache
def names_of(owner: str) -> dict[str, str]:
    """Each name that an owner ever had, with one `State` for each release."""
    groups = _table()["owners"].get(owner, {})
    own = {name: _unpack(packed) for packed, words in groups.items() for name in words.split()}
    base = base_of(owner)
    return names_of(base) | own if base else own


def owners() -> Iterator[str]:
    """Every owner."""
    return iter(_table()["owners"])
