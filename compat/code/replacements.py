"""The hand-written part of `check-code`, which is `replacements.toml`."""

from __future__ import annotations

import re
import tomllib
from functools import cache
from pathlib import Path
from typing import Any


@cache
def table(name: str) -> dict[str, Any]:
    """One of the file's tables."""
    return tomllib.loads(Path(__file__).with_suffix(".toml").read_text(encoding="utf-8"))[name]


def path_advice(path: str) -> str:
    """What to do about a module or a name that is gone."""
    return next((it for key, it in table("path_advice").items() if re.search(key, path)), "")


def member_advice(role: str, name: str) -> str:
    """What to do about a method or an attribute that is gone."""
    found = table("member_advice").items()
    return next((it for key, it in found if re.fullmatch(key, f"{role}.{name}")), "")
