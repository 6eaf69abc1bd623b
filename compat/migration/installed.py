"""Which installed Ray migration can build in."""

from __future__ import annotations

from importlib.metadata import PackageNotFoundError, version

from packaging.version import Version

from compat.errors import RefusedError

#: The builder sets state that Ray keeps private, so it is tied to the releases it was proved on.
OLDEST_RAY = "2.61"
OWN_CODE = "A policy with code of your own"


def require_supported_ray(subject: str = "Migration") -> None:
    """Say so plainly if the installed Ray is not one that migration can build in."""
    try:
        found = version("ray")
    except PackageNotFoundError:
        found = None
    if found is None or Version(found).release < Version(OLDEST_RAY).release:
        raise RefusedError(
            f"{subject} needs Ray {OLDEST_RAY} or later, and this environment has "
            f"{f'Ray {found}' if found else 'none'}. Run: pip install -U 'ray[rllib]'"
        )
