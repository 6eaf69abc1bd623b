"""Each release's defaults by setting, and which release a config is from."""

from __future__ import annotations

import copy
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from importlib import metadata
from typing import Any

from packaging.version import InvalidVersion, Version

from compat.configs.dotted_keys import flatten, is_unset
from compat.configs.rules import is_from_before_0_8, setting_name
from compat.errors import InputError
from compat.releases.measured import defaults_of, listed
from compat.releases.quirks import Quirk

ONLINE = ("PPO", "DQN", "SAC", "IMPALA", "APPO")


@cache
def installed() -> str:
    """Return the installed Ray's version, which is the one to convert for."""
    return metadata.version("ray")


def algorithms_of(ray: str) -> tuple[str, ...]:
    """The algorithms whose defaults are known in a listed release."""
    return tuple(defaults_of(ray)["algorithms"])


def releases_with(algorithm: str) -> list[str]:
    """Return the listed releases that have an algorithm, oldest first."""
    return [ray for ray in listed() if algorithm in algorithms_of(ray)]


def _nested(ray: str, algorithm: str) -> dict[str, Any]:
    return defaults_of(ray)["shared"] | defaults_of(ray)["algorithms"][algorithm]


@cache
def _flat_shared(ray: str) -> dict[str, Any]:
    return flatten(defaults_of(ray)["shared"])


@cache
def flat_defaults(ray: str, algorithm: str) -> dict[str, Any]:
    """A listed release's defaults, by dotted key in its own spelling. Do not change the result."""
    return _flat_shared(ray) | flatten(defaults_of(ray)["algorithms"][algorithm])


@cache
def settings_of(ray: str, algorithm: str) -> dict[str, Any]:
    """Return a release's defaults by setting name, without the keys that it had retired."""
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
def added_later(algorithm: str) -> set[str]:
    """The settings that the newest listed release has, and the installed Ray does not."""
    newest = listed()[-1]
    if Version(installed()) >= Version(newest):
        return set()
    modules = {f"model_config.{key}" for key in defaults_of(newest)["module"]}
    return (settings_of(newest, algorithm).keys() | modules) - todays_defaults(algorithm).keys()


def automatic_later(algorithm: str) -> list[str]:
    """The settings that are "auto" in the newest listed release, and not in the installed Ray."""
    newest, today = settings_of(listed()[-1], algorithm), todays_defaults(algorithm)
    return [name for name in today if newest.get(name) == "auto" != today[name]]


@cache
def _all_defaults() -> dict[str, list[Any]]:
    index: dict[str, list[Any]] = {}
    previous: dict[str, dict[str, Any]] = {}
    for ray in listed():
        parts = {"shared": defaults_of(ray)["shared"], **defaults_of(ray)["algorithms"]}
        for owner, part in parts.items():
            # Few defaults change from one release to the next, and flattening all of them is slow.
            before, previous[owner] = previous.get(owner, {}), part
            changed = {key: it for key, it in part.items() if before.get(key, ...) != it}
            for key, value in flatten(changed).items():
                if value not in index.setdefault(key, []):
                    index[key].append(value)
    return index


def every_default(key: str) -> list[Any]:
    """The values that a dotted key has by default, in any release and algorithm."""
    return _all_defaults().get(key, [])


@cache
def every_default_of(name: str) -> list[Any]:
    """Like `every_default`, for a setting in all of its spellings."""
    spellings = [key for key in _all_defaults() if setting_name(key) == name]
    return [value for key in spellings for value in every_default(key)]


def parse_release(text: str) -> Version:
    """Parse a Ray version as people write it, such as "2.9" or "ray-2.9.3"."""
    try:
        version = Version(str(text).strip().lower().removeprefix("ray").lstrip("-= "))
    except InvalidVersion:
        raise InputError(f"Expected a Ray version such as 1.13.0, but found {text!r}.") from None
    return version


def _listed_for(version: Version, algorithm: str) -> str:
    """Return the listed release whose defaults stand for a version.

    That is the listed patch of its minor release. For a version before 0.8, after the current
    stack, or without the algorithm, it is the nearest earlier release, or else the first.
    """
    having = releases_with(algorithm)
    if not having:
        raise InputError(f"No release that is listed has an algorithm named {algorithm!r}.")
    if str(version) in having:
        return str(version)
    minor = version.major, version.minor
    earlier = [ray for ray in having if Version(ray).release[:2] <= minor]
    return earlier[-1] if earlier else having[0]


def listed_for_installed() -> str:
    """Return the listed release that stands for the installed Ray."""
    return _listed_for(Version(installed()), "PPO")


def release_defaults(algorithm: str, ray: str) -> dict[str, Any]:
    """An algorithm's default dict in a release."""
    return copy.deepcopy(_nested(_listed_for(parse_release(ray), algorithm), algorithm))


def default_dicts(ray: str) -> dict[str, dict[str, Any]]:
    """A release's whole default dict for each of the five online algorithms."""
    return {algorithm: release_defaults(algorithm, ray) for algorithm in ONLINE}


@dataclass(frozen=True)
class SourceRelease:
    """The release that a config is taken to be from."""

    version: Version
    listed: str  #: the release whose defaults stand for it
    candidates: tuple[str, ...]  #: every listed release that it might be
    stated: bool

    def has(self, quirk: Quirk) -> bool:
        return quirk.is_in(self.version)


def misfit(given: Mapping[str, Any], ray: str, algorithm: str) -> float:
    """Score how badly a flat config fits a release: 1 for a key it lacks, 1/2 for a retired one."""
    defaults = flat_defaults(ray, algorithm)
    attributes = set(defaults_of(ray).get("attributes", ()))
    score = 0.0
    for key, value in given.items():
        if key not in defaults:
            score += bool(every_default(key)) and key not in attributes
        elif is_unset(defaults[key]) != is_unset(value):
            score += 0.5
    if is_whole(given):
        names = set(map(setting_name, given))
        score += sum(setting_name(key) not in names for key in defaults) / 4
    return score


def is_whole(given: Mapping[str, Any]) -> bool:
    """Whether this is a config merged with its defaults, rather than one that a person wrote."""
    return len(given) > 90


def choose_release(given: Mapping[str, Any], algorithm: str, stated: str | None) -> SourceRelease:
    """Return the stated release, else the newest that fits the keys, preferring the old API."""
    version = parse_release(stated) if stated else None
    if version and version.major < 3:  # every nightly build calls itself 3.0.0.dev0
        own = _listed_for(version, algorithm)
        is_series = len(version.release) < 3 and own.startswith(f"{version}.")
        return SourceRelease(Version(own) if is_series else version, own, (own,), True)
    having = releases_with(algorithm)
    if any(map(is_from_before_0_8, given)):
        having = having[:1]
    scores = {ray: misfit(given, ray, algorithm) for ray in having}
    fitting = [ray for ray in having if scores[ray] == min(scores.values())]
    old = [
        ray
        for ray in fitting
        if not settings_of(ray, algorithm).get("enable_rl_module_and_learner")
    ]
    best = (old or fitting)[-1]
    return SourceRelease(Version(best), best, tuple(fitting), False)
