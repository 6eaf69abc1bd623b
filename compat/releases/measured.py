"""Each listed release's default configs, as its own Ray wrote them down.

The files under `defaults/` are made by `nox -s defaults`.
"""

from __future__ import annotations

import json
from functools import cache
from pathlib import Path
from typing import Any

from packaging.version import Version

from compat.reading import Ref

FOLDER = Path(__file__).parent / "defaults"


def _revived(value: dict[str, Any]) -> Any:
    return Ref(*value["$ref"].split(":")) if "$ref" in value else value


@cache
def listed() -> tuple[str, ...]:
    """Return the releases whose defaults are known, oldest first."""
    versions = (file.stem.removeprefix("ray-") for file in FOLDER.glob("ray-*.json"))
    return tuple(sorted(versions, key=Version))


def evolution_defaults(algorithm: str, version: Version) -> dict[str, Any]:
    """The default config of ES or ARS, in the latest listed release up to `version` that had it."""
    having = [ray for ray in listed() if algorithm in defaults_of(ray).get("evolution", {})]
    earlier = [ray for ray in having if Version(ray) <= version]
    defaults = defaults_of(earlier[-1] if earlier else having[0])
    return defaults["shared"] | defaults["evolution"][algorithm]


@cache
def defaults_of(ray: str) -> dict[str, Any]:
    """Return a release's shared defaults, and each algorithm's own. Do not change the result.

    A release that is not listed must be the installed one, which is then asked.
    """
    if ray in listed():
        text = (FOLDER / f"ray-{ray}.json").read_text(encoding="utf-8")
    else:
        from rllib_compat_guest.defaults import collect

        text = json.dumps(collect())
    return json.loads(text, object_hook=_revived)
