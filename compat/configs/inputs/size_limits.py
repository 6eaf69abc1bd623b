"""How large a config may be. Each limit is far above real use."""

from __future__ import annotations

from typing import Any

from compat.errors import InputError

MAX_BYTES = 5 * 2**20
MAX_VALUES = 200_000
MAX_DEPTH = 50


def too_large(place: str) -> InputError:
    """The error for a config that passes a limit at `place`."""
    return InputError(
        f"Expected at most {MAX_VALUES} values, nested at most {MAX_DEPTH} deep, but "
        f"there are more at {place[:80]}. Does the config contain itself?"
    )


def check_size(value: Any) -> None:
    """Raise InputError for a config that is too large or too deep, or that contains itself."""
    pending, count = [(value, "the config", 0)], 1
    while pending:
        item, place, depth = pending.pop()
        if not isinstance(item, dict | list | tuple) or not item:
            continue
        count += len(item)
        if depth >= MAX_DEPTH or count > MAX_VALUES:
            raise too_large(place)
        if isinstance(item, dict):
            start = f"{place[:80]}." if depth else ""
            pending += [(inner, f"{start}{key}", depth + 1) for key, inner in item.items()]
        else:
            pending += [(inner, place, depth + 1) for inner in item]
