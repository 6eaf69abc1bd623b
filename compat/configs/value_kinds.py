"""The kinds of value that a rule accepts, such as `size|auto|none`.

Ray takes a wrong value without a word and fails much later, so each is checked here. A word that
names no kind stands for itself. Code and spaces are checked by `trust.py`.
"""

from __future__ import annotations

import math
import re
from collections.abc import Callable
from contextlib import suppress
from numbers import Integral, Real
from typing import Any

from compat.configs.expressions import brief

_NUMBER = re.compile(r"[-+]?(\d[\d_]*\.?\d*|\.\d+)([eE][-+]?\d+)?|[-+]?inf(inity)?", re.IGNORECASE)
_ACTIVATIONS = ("tanh", "relu", "elu", "swish", "silu", "linear")


def _require(condition: Any) -> None:
    if not condition:
        raise ValueError


def _signed(value: Any) -> int | float:
    if isinstance(value, str):
        _require(_NUMBER.fullmatch(value.strip()))
        value = int(value) if value.strip().lstrip("+-").isdigit() else float(value)
    _require(isinstance(value, Real) and not isinstance(value, bool) and not math.isnan(value))
    return int(value) if isinstance(value, Integral) else float(value)


def _number(value: Any) -> int | float:
    _require(_signed(value) >= 0)
    return _signed(value)


def _count(value: Any) -> int:
    _require(_number(value) % 1 == 0)
    return int(_number(value))


def _size(value: Any) -> int:
    _require(_count(value))
    return _count(value)


def _bool(value: Any) -> bool:
    spelled = {"true": True, "false": False, "1": True, "0": False}.get(str(value).lower())
    _require(spelled is not None)
    return bool(spelled)


def _none(value: Any) -> None:
    _require(value is None)


def _matching(pattern: str) -> Callable[[Any], str]:
    def check(value: Any) -> str:
        _require(isinstance(value, str) and re.fullmatch(pattern, value))
        return value

    return check


def _items(value: Any) -> list[Any]:
    _require(isinstance(value, list | tuple))
    return list(value)


def _pair(value: Any) -> tuple[int, int]:
    low, high = map(_size, _items(value))
    return low, high


def _schedule(value: Any) -> list[list[Any]]:
    points = [[int(_number(step)), _number(level)] for step, level in map(_items, _items(value))]
    _require(points and points == sorted(points, key=lambda point: point[0]))
    return points


def _filters(value: Any) -> list[list[Any]]:
    def extent(part: Any) -> Any:
        return list(_pair(part)) if isinstance(part, list | tuple) else _size(part)

    return [[_size(n), extent(size), extent(step)] for n, size, step in map(_items, _items(value))]


def _ids(value: Any) -> list[Any]:
    ids = sorted(value, key=str) if isinstance(value, set | frozenset) else _items(value)
    _require(all(isinstance(item, str | int) for item in ids))
    return ids


def _dict(value: Any) -> dict[Any, Any]:
    _require(value is None or isinstance(value, dict))
    return dict(value or {})


def _activation(value: Any) -> str:
    """Ray's own names in any case, else a class of `torch.nn`."""
    name = _matching(r"[A-Za-z]\w*")(value)
    _require(name.lower() in _ACTIVATIONS or name[0].isupper())
    return name.lower() if name.lower() in _ACTIVATIONS else name


_KINDS: dict[str, tuple[Callable[[Any], Any], str]] = {
    "signed": (_signed, "a number"),
    "number": (_number, "a number of 0 or more"),
    "count": (_count, "a whole number of 0 or more"),
    "size": (_size, "a whole number of 1 or more"),
    "bool": (_bool, "true or false"),
    "none": (_none, "None"),
    "text": (_matching(r"(?s).*"), "text"),
    "word": (_matching(r"[\w -]+"), "a plain name"),
    "activation": (_activation, f"one of {', '.join(_ACTIVATIONS)}"),
    "pair": (_pair, "a pair of whole numbers"),
    "layers": (lambda value: [_size(width) for width in _items(value)], "a list of layer widths"),
    "filters": (_filters, "a list of [channels, kernel, stride]"),
    "schedule": (_schedule, "a list of [timestep, value] in order of time"),
    "ids": (_ids, "a list of names"),
    "dict": (_dict, "a dict"),
    "any": (lambda value: value, "anything"),
}


def coerce(value: Any, kinds: str) -> Any:
    """Convert a value to the first of `kinds` that fits. Raises ValueError if none does."""
    names = [name for name in kinds.split("|") if name not in ("code", "space")]
    if isinstance(value, float) and "number" in names:  # 1.0 is a limit, and True is not
        names = [name for name in names if name != "bool"]
    for name in names:
        if name in _KINDS:
            with suppress(ValueError, OverflowError):
                return _KINDS[name][0](value)
        elif isinstance(value, str) and value.strip().lower() == name.lower():
            return name
    expected = " or ".join(_KINDS[name][1] if name in _KINDS else repr(name) for name in names)
    raise ValueError(f"Expected {expected}, but found {brief(value)}.")
