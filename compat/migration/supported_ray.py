"""Checking that the installed Ray is recent enough for migration to build in."""

from __future__ import annotations

from packaging.version import Version

from compat.errors import RefusedError
from compat.releases.targets import OLDEST_TARGET, installed_ray

#: The builder sets state that Ray keeps private, so it is tied to the releases it was proved on.
OLDEST_RAY = OLDEST_TARGET
OWN_CODE = "A policy with code of your own"


def require_supported_ray(subject: str = "Migration") -> None:
    """Raise `RefusedError` if Ray is not installed, or is too old to build in."""
    found = installed_ray()
    if found is None or found.release < Version(OLDEST_RAY).release:
        way = "Run" if subject == OWN_CODE else "Name one with --target V, or run"
        raise RefusedError(
            f"{subject} needs Ray {OLDEST_RAY} or later, and this environment has "
            f"{f'Ray {found}' if found else 'none'}. {way}: pip install -U 'ray[rllib]'"
        )
