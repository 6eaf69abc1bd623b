"""Each release's defaults by setting, and which release a config is from."""

from __future__ import annotations

import copy
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from importlib import metadata
from typing import Any

from packaging.version import InvalidVersion, Version

from compat.configs.flattening import flatten, is_unset
from compat.configs.rules import setting_name
from compat.errors import InputError
from compat.releases.measured import defaults_of, listed
from compat.releases.quirks import Quirk

ONLINE = ("PPO", "DQN", "SAC", "IMPALA", "APPO")


@cache
def installed() -> str:
    """The Ray to convert for. If it is not listed, its defaults are asked of it."""
    return metadata.version("ray")


def algorithms_of(ray: str) -> tuple[str, ...]:
    """The algorithms whose defaults are known in a listed release."""
    return tuple(defaults_of(ray)["algorithms"])


def _nested(ray: str, algorithm: str) -> dict[str, Any]:
    return defaults_of(ray)["shared"] | defaults_of(ray)["algorithms"][algorithm]


@cache
def _flat_shared(ray: str) -> dict[str, Any]:
    return flatten(defaults_of(ray)["shared"])


@cache
def _flat_own(ray: str, algorithm: str) -> dict[str, Any]:
    return flatten(defaults_of(ray)["algorithms"][algorithm])


@cache
def flat_defaults(ray: str, algorithm: str) -> dict[str, Any]:
    """A listed release's defaults, by dotted key in its own spelling. Do not change the result."""
    return _flat_shared(ray) | _flat_own(ray, algorithm)


@cache
def settings_of(ray: str, algorithm: str) -> dict[str, Any]:
    """The same by setting, without the keys that the release had retired."""
    settings: dict[str, Any] = {}
    for key, value in flat_defaults(ray, algorithm).items():
        if not is_unset(value) and settings.get(setting_name(key)) is None:
            settings[setting_name(key)] = value
    return settings


@cache
def todays_defaults(algorithm: str) -> dict[str, Any]:
    """What the installed Ray does for each setting that is left out."""
    module = {
        f"model_config.{key}": value for key, value in defaults_of(installed())["module"].items()
    }
    return settings_of(installed(), algorithm) | module


@cache
def _all_defaults() -> dict[str, list[Any]]:
    index: dict[str, list[Any]] = {}
    for ray in listed():
        for part in (_flat_shared(ray), *(_flat_own(ray, name) for name in algorithms_of(ray))):
            for key, value in part.items():
                if value not in index.setdefault(key, []):
                    index[key].append(value)
    return index


def every_default(key: str) -> list[Any]:
    """The values that a dotted key has by default, in any release and algorithm."""
    return _all_defaults().get(key, [])


@cache
def every_default_of(name: str) -> list[Any]:
    """The same for a setting, in all of its spellings."""
    spellings = [key for key in _all_defaults() if setting_name(key) == name]
    return [value for key in spellings for value in every_default(key)]


def parse_release(text: str) -> Version:
    """A Ray version as people write it."""
    try:
        version = Version(str(text).strip().lower().removeprefix("ray").lstrip("-= "))
    except InvalidVersion:
        raise InputError(f"Expected a Ray version such as 1.13.0, but found {text!r}.") from None
    return version


def _position(version: Version) -> float:
    """Ray 1.13 was followed by 2.0, and each 0.8.x was as large a step as a later minor release."""
    starts = {0: (version.minor - 9) * 8 + version.micro, 1: version.minor}
    return starts.get(version.major, 14 + version.minor + 1000 * (version.major - 2))


def _by_distance(version: Version, algorithm: str) -> list[str]:
    """The nearest listed release on each side. Ray 2.6 and 2.7 stand only for themselves."""
    having = [ray for ray in listed() if algorithm in algorithms_of(ray)]
    here = _position(version)
    if exact := [ray for ray in having if _position(Version(ray)) == here]:
        return exact
    having = [ray for ray in having if not ray.startswith(("2.6.", "2.7."))] or having
    before = [ray for ray in having if _position(Version(ray)) < here][-1:]
    after = [ray for ray in having if _position(Version(ray)) > here][:1]
    return sorted(before + after, key=lambda ray: abs(_position(Version(ray)) - here))


def release_defaults(algorithm: str, ray: str) -> dict[str, Any]:
    """An algorithm's default dict in a release, or in the nearest listed one."""
    nearest = _by_distance(parse_release(ray), algorithm)
    if not nearest:
        raise InputError(f"No release that is listed has an algorithm named {algorithm!r}.")
    return copy.deepcopy(_nested(nearest[0], algorithm))


def default_dicts(ray: str) -> dict[str, dict[str, Any]]:
    """A release's whole default dict for each of the five online algorithms."""
    return {algorithm: release_defaults(algorithm, ray) for algorithm in ONLINE}


@dataclass(frozen=True)
class Release:
    """The release that a config is taken to be from."""

    version: Version
    listed: str  #: the release whose defaults stand for it
    candidates: tuple[str, ...]  #: every listed release that it might be
    stated: bool

    def has(self, quirk: Quirk) -> bool:
        return quirk.is_in(self.version)


def misfit(given: Mapping[str, Any], ray: str, algorithm: str) -> float:
    """How badly a flat config fits a release: 1 for a key that it lacks, 1/2 for a retired one."""
    defaults = flat_defaults(ray, algorithm)
    score = 0.0
    for key, value in given.items():
        if key not in defaults:
            score += bool(every_default(key))
        elif is_unset(defaults[key]) != is_unset(value):
            score += 0.5
    if is_whole(given):
        names = set(map(setting_name, given))
        score += sum(setting_name(key) not in names for key in defaults) / 4
    return score


def is_whole(given: Mapping[str, Any]) -> bool:
    """Whether this is a config merged with its defaults, rather than one that a person wrote."""
    return len(given) > 90


def choose_release(given: Mapping[str, Any], algorithm: str, stated: str | None) -> Release:
    """The stated release, else the newest that fits the keys, preferring those of the old API."""
    version = parse_release(stated) if stated else None
    if version and version.major < 3:  # every nightly build calls itself 3.0.0.dev0
        near = _by_distance(version, algorithm)
        best = near[0]
        if len(near) > 1:  # Scoring reads the defaults of every release, which takes its time.
            best = min(near, key=lambda ray: misfit(given, ray, algorithm))
        exact = len(version.release) < 3 and best.startswith(f"{version}.")
        return Release(
            Version(best) if exact else version, best, tuple(sorted(near, key=Version)), True
        )
    having = [ray for ray in listed() if algorithm in algorithms_of(ray)]
    scores = {ray: misfit(given, ray, algorithm) for ray in having}
    fitting = [ray for ray in having if scores[ray] == min(scores.values())]
    old = [
        ray
        for ray in fitting
        if not settings_of(ray, algorithm).get("enable_rl_module_and_learner")
    ]
    best = (old or fitting)[-1]
    return Release(Version(best), best, tuple(fitting), False)
