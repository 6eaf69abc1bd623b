"""The table of config keys, which is `rules.toml`.

To add a key, put its old spelling under `[renamed]`, or the key itself in the group that shares its
fate. Then run `python -m tools.regenerate --docs-only`. A translated key also needs a few
lines in one of the modules under `translate/`.
"""

from __future__ import annotations

import difflib
import enum
import tomllib
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, lru_cache
from pathlib import Path
from typing import Any

from compat.reading.snapshot import ApiName

#: SAC's two model dicts take the keys of `model`.
MODEL_DICTS = ("model", "policy_model_config", "q_model_config")


class Fate(enum.StrEnum):
    """What became of a key."""

    KEPT = "kept"
    RENAMED = "renamed"
    TRANSLATED = "translated"
    NO_EFFECT = "no effect"
    UNSUPPORTED = "unsupported"
    UNKNOWN = "unknown"


@dataclass(frozen=True)
class Rule:
    """What happens to one setting, whichever way it is spelled."""

    name: str
    fate: Fate
    kinds: str = "any"  #: the values that it takes; see `value_kinds.py`
    call: str | None = None  #: the AlgorithmConfig method that takes it
    api: ApiName | None = None  #: if only one API reads it
    only: str = ""  #: the algorithms that have it, where today's defaults do not tell
    to: str | None = None  #: what a translated key becomes
    note: str = ""
    needs_old: str = ""  #: why any value but the default needs the old API
    harmless: bool = False  #: unsupported, but without influence on training
    before_0_8: bool = False  #: gone by Ray 0.8, so that no measured defaults have it
    idle_values: Sequence[Any] = ()  #: for such a key, the values that ask for nothing


@cache
def _table() -> dict[str, Any]:
    return tomllib.loads(Path(__file__).with_suffix(".toml").read_text(encoding="utf-8"))


@cache
def all_rules() -> dict[str, Rule]:
    """Every rule, by the name of its setting."""
    rules = {}
    for group in _table()["rules"]:
        fields = {**group, "fate": Fate(group["fate"])}
        keys = fields.pop("keys")
        for name, kinds in (keys if isinstance(keys, dict) else dict.fromkeys(keys, "any")).items():
            rules[name] = Rule(name, kinds=kinds, **fields)
    return rules


def old_spellings() -> dict[str, str]:
    """Each renamed key or dict, with today's name."""
    return _renamed() | _table()["renamed_dicts"]


@cache
def _renamed() -> dict[str, str]:
    return _table()["renamed"] | _table()["renamed_before_0_8"]


def is_from_before_0_8(key: str) -> bool:
    """Whether only releases before the first listed one have this dotted key."""
    rule = find_rule(key)
    return key in _table()["renamed_before_0_8"] or (rule is not None and rule.before_0_8)


@lru_cache(maxsize=4096)
def setting_name(key: str) -> str:
    """Return the canonical name of a dotted key, which is the same for all its spellings."""
    head, dot, rest = key.partition(".")
    key = _table()["renamed_dicts"].get(head, head) + dot + rest
    return _renamed().get(key, key)


@lru_cache(maxsize=4096)
def find_rule(name: str) -> Rule | None:
    """The rule for a setting, or None if no release has it."""
    head, dot, rest = name.partition(".")
    if dot and head in MODEL_DICTS:
        name = setting_name(f"model.{rest}")
    rules = all_rules()
    return rules.get(name) or (rules.get(f"{head}.*") if dot else None)


@lru_cache(maxsize=4096)
def nearest_key(key: str, extra: tuple[str, ...] = ()) -> str:
    """The real key that a mistyped or misplaced one most resembles."""
    head, dot, rest = key.partition(".")
    if dot and setting_name(head) in MODEL_DICTS[1:]:
        return head + "." + nearest_key(f"model.{rest}").removeprefix("model.")
    known = [name for name in (*all_rules(), *old_spellings(), *extra) if not name.endswith("*")]
    known = [name for name in (*known, "model", "multiagent") if name != key]
    leaf = key.rpartition(".")[2]
    misplaced = [name for name in known if name.rpartition(".")[2] == leaf]
    if misplaced:
        return misplaced[0]
    return difflib.get_close_matches(key[:80].lower(), known, n=1, cutoff=0)[0]
