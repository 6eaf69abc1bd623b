"""The one hash function, and the error for what it cannot be given."""

from __future__ import annotations

import hashlib
from typing import Any


class Unknowable(Exception):
    """An input has no digest that is sure to change with it. The message says why."""


def digest(*plain: Any) -> str:
    """Return the SHA-256 of texts, bytes, numbers, and lists and dicts of them."""
    return hashlib.sha256(ascii(plain).encode()).hexdigest()
