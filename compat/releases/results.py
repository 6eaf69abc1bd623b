"""What became of the keys of a training result, for `check-code` and for converted stop keys."""

from __future__ import annotations

import tomllib
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import Any

RUNNERS = "env_runners"
_OLD_GROUPS = ("sampler_results", "env_runner_results")


@dataclass(frozen=True)
class Change:
    """What became of one key."""

    new: tuple[str, ...]  #: the keys that lead to the very same, if there are any
    is_api_change: bool  #: or it moved on both APIs
    advice: str = ""


@cache
def _table() -> dict[str, Any]:
    return tomllib.loads(Path(__file__).with_suffix(".toml").read_text(encoding="utf-8"))


def nested_since() -> str:
    """The release before which none of these changes had happened."""
    return _table()["nested_since"]


def change_of(api: str, path: tuple[str, ...], key: str, *, near: bool = False) -> Change | None:
    """What became of a key inside the dict at `path`, or None if it is still there.

    With `near`, a key that measures nearly the same will do.
    """
    table = _table()
    path = path[1:] if path[:1] == ("evaluation",) else path
    path = (RUNNERS,) if len(path) == 1 and path[0] in _OLD_GROUPS else path
    if not path and key in _OLD_GROUPS:
        return Change((RUNNERS,), False)
    if not path and key in table["nested"].split():
        inner = change_of("old" if api == "old" else "new", (RUNNERS,), key, near=near)
        if inner is None:
            return Change((RUNNERS, key), False) if key != "episodes_total" else Change((), False)
        return Change(inner.new and (RUNNERS, *inner.new), False, inner.advice)
    flat, renamed = "/".join((*path, key)), table["renamed"] | (table["nearest"] if near else {})
    if api == "new" and flat in renamed:
        return Change(tuple(renamed[flat].split("/")[len(path) :]), True)
    if api == "new" and flat in (*table["advice"], *table["dropped"].split()):
        return Change((), True, table["advice"].get(flat, "Nothing has taken its place."))
    return None


def flat_change(api: str, metric: str, *, near: bool = False) -> Change | None:
    """The same for a metric with slashes. `new` is then the whole of today's."""
    parts, first = metric.split("/"), None
    new: list[str] = []
    for index, key in enumerate(parts):
        change = change_of(api, tuple(parts[:index]), key, near=near)
        if change and not change.new:
            return change
        first = first or change
        new += change.new if change else [key]
    return replace(first, new=("/".join(new),)) if first else None
