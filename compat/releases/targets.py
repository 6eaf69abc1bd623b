"""The Ray that a config or a checkpoint is written for, and how such releases differ.

Writing always happens in the target: in this process if that Ray is installed, else in its stack.
So the code that writes asks about the installed Ray, and never compares versions.
"""

from __future__ import annotations

import enum
from collections.abc import Iterable
from functools import cache
from importlib import metadata
from typing import TYPE_CHECKING

from packaging.version import Version

from compat.errors import InputError
from compat.releases.quirks import Quirk, Span

if TYPE_CHECKING:
    from compat.stacks import Stack

#: The first release whose new API runs all of PPO, APPO, IMPALA, DQN and SAC by default.
OLDEST_TARGET = "2.40"
#: This package's own code runs in the target's stack.
_OLDEST_PYTHON = "3.11"


class Trait(enum.Enum):
    """What sets a target apart. What it does to a policy's actions is a `Quirk`."""

    # What it can hold.
    LOSES_OPTIMIZER = Span("The new API restores no optimizer moments", "2.41", until="2.56")
    RUNNERS_MISS_FILTER = Span("A restore sends remote runners no filter", until="2.49")
    NO_DISCRETE_SAC = Span("The new API's SAC takes only a Box of actions", until="2.49")
    CLIPS_NO_GRADIENTS = Span("Clipping fails for a module that does not train", until="2.41")
    PLACES_ASYNC_LEARNER = Span("IMPALA and APPO refuse a local CPU Learner", "2.41", until="2.43")
    # How it is driven.
    EARLY_NAMES = Span("`build_algo`, `RLlibCallback` and `QNetAPI` do not exist", until="2.41")
    NO_THROUGHPUTS = Span("A logged sum has no throughput beside it", until="2.41")
    CONNECTORS_NEED_ENV = Span("Connector pipelines are built from an env", until="2.45")
    FILTER_HAS_STD_ARRAY = Span("A filter keeps its squares in `std_array`", until="2.48")
    VECTORIZE_MODE_IN_CAPITALS = Span("`gym_env_vectorize_mode` is `SYNC`", until="2.52")
    LOGGER_TAKES_SUMS = Span("An algorithm's logger takes lifetime sums itself", until="2.53")


def target_has(difference: Trait | Quirk) -> bool:
    """Whether the Ray that is being written for has it."""
    return (release := installed_ray()) is not None and difference.value.covers(release)


@cache
def installed_ray() -> Version | None:
    """The release in this environment, if there is one."""
    try:
        return Version(metadata.version("ray"))
    except metadata.PackageNotFoundError:
        return None


def require_recent(target: str) -> None:
    """Refuse a release that nothing can be written for."""
    from compat.stacks.catalog import parse_version

    if target not in ("current", "latest") and parse_version(target) < Version(OLDEST_TARGET):
        raise InputError(
            f"--target takes Ray {OLDEST_TARGET} or later, but got {target}. To act in an earlier "
            "one, use `rllib-compat export`: its file needs no Ray."
        )


def target_stack(
    target: str | None, requirements: Iterable[str] | None = (), python: str | None = None
) -> Stack | None:
    """The stack for `--target`, `--with` and `--python`. None if this process will do."""
    additions = (requirements,) if isinstance(requirements, str) else tuple(requirements or ())
    if target is None:
        if additions or python:
            raise InputError("--with and --python change the target's stack, so give --target V.")
        return None
    if not isinstance(target, str):
        raise InputError(f"Give the target as text, such as '2.50', but got {target!r}.")
    from compat.stacks import find_stack

    require_recent(target)
    if python is not None and not _is_recent_python(python):
        raise InputError(f"--python takes {_OLDEST_PYTHON} or a later 3.X, but got {python!r}.")
    if not (additions or python) and _is_installed(target):
        return None
    return find_stack(target, python=python, additions=additions)


def _is_recent_python(python: str) -> bool:
    minor = python.removeprefix("3.")
    return minor.isdecimal() and minor != python and Version(python) >= Version(_OLDEST_PYTHON)


def _is_installed(target: str) -> bool:
    """`2.49` means any patch of that release, and `2.49.1` that one."""
    wanted, found = target.removeprefix("ray-"), str(installed_ray())
    return found == wanted or (wanted.count(".") == 1 and found.startswith(f"{wanted}."))
