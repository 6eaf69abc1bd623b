"""`convert_config`: what the user says is resolved here, and nothing else is ever imported."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from compat.configs import algorithms
from compat.configs.conversion import BlockedError, Conversion
from compat.configs.convert import Options
from compat.configs.draft import Observations
from compat.configs.experiments import Experiment, convert_surroundings, experiments_in
from compat.configs.expressions import Named, brief
from compat.configs.files import check_size, read_experiments
from compat.configs.flattening import as_dict, flatten
from compat.configs.rules import find_rule, nearest_key, setting_name
from compat.configs.searches import convert_searching, first_values
from compat.errors import InputError
from compat.user_code import import_user_module, resolve

_SHORT_KEYS = {name: f"model.{name}" for name in ("custom_model", "custom_action_dist")}
_CONTAINERS = ("env_config.", "evaluation_config.", "policies.", "multiagent.policies.", "model.")


def _supplied(value: Any) -> Any:
    """What `MODULE:NAME` names. Code stays a name, so that the generated file can import it."""
    if not isinstance(value, str) or ":" not in value:
        return value
    found = resolve(value)
    return Named(*value.split(":", 1)) if callable(found) else found


def replaced_settings(replacements: Mapping[str, Any]) -> dict[str, Any]:
    """The values of `--set`, by each setting's one name."""
    resolved = {}
    for key, value in replacements.items():
        name = setting_name(_SHORT_KEYS.get(key, key))
        known = find_rule(name) or name in ("module_class", "catalog_class")
        if not known and not name.startswith(_CONTAINERS):
            raise InputError(f"Cannot set {key!r}: the nearest real key is {nearest_key(key)!r}.")
        resolved[name] = _supplied(value)
    return resolved


def _names(names: Iterable[str] | str | None) -> tuple[str, ...]:
    return (names,) if isinstance(names, str) else tuple(names or ())


def _algorithms(experiment: Experiment, chosen: Any, source: Any) -> tuple[str, str, list[str]]:
    """The algorithm to convert for, the one that the config was for, and what was assumed."""
    chosen = algorithms.canonical_name(chosen) if chosen else None
    given, assumed = flatten(first_values(experiment.config)), []
    source = source or experiment.algorithm
    if source and not (chosen and algorithms.known_name(source) is None):
        source = algorithms.canonical_name(source)
    elif chosen:
        source = chosen
    else:
        source, evidence = algorithms.infer_algorithm(given, experiment.hint)
        assumed = [f"The algorithm is {source}, going by {evidence}."] if evidence else []
    return algorithms.successor(source, chosen), source, assumed


def _only(experiments: list[Experiment], name: str | None) -> Experiment:
    chosen = [it for it in experiments if name in (None, it.name)]
    if len(chosen) != 1:
        names = ", ".join(brief(it.name) for it in experiments)
        raise InputError(
            f"Expected one experiment, but there are {names}. Choose with experiment=."
        )
    return chosen[0]


def _experiments(old: Any) -> list[Experiment]:
    if isinstance(old, Experiment):
        return [old]
    if isinstance(old, str | os.PathLike):
        return read_experiments(old if isinstance(old, str) else Path(old))
    config = as_dict(old)
    if config is None:
        raise InputError(f"Expected a config dict or a file's path, but found {brief(old)}.")
    check_size(config)
    return experiments_in(config)


def convert_config(
    old: Any,
    *,
    algorithm: Any = None,
    from_ray: str | None = None,
    api: str | None = None,
    env: Any = None,
    imports: Iterable[str] | None = (),
    replacements: Mapping[str, Any] | None = None,
    drop: Iterable[str] | None = (),
    source_algorithm: str | None = None,
    experiment: str | None = None,
    strict: bool = True,
    observations: Observations | None = None,
) -> Conversion:
    """Convert an old RLlib config for today's Ray, and account for every key.

    `old` is a dict, which is not changed, or a config file or checkpoint. `from_ray` is the
    release that it was written for, whose defaults are pinned. `api` is "new" or "old"; by default
    it is the new one unless a key needs the old. `env` is an id, a class, a function or
    `MODULE:FACTORY`. `imports` are the modules that names in the config may come from,
    `replacements` gives keys another value or a `MODULE:NAME`, and `drop` leaves keys out. For a
    removed algorithm, `source_algorithm` names it and `algorithm` its successor.

    Raises a CompatError that lists every key without which training would change, unless `strict`
    is false: then they are left out, and listed in `blockers`.
    """
    chosen = _only(_experiments(old), experiment)
    target, source, assumed = _algorithms(chosen, algorithm, source_algorithm)
    modules = _names(imports)
    for module in modules:
        import_user_module(module)
    supplied, factory = replaced_settings(replacements or {}), None
    if isinstance(env, str) and ":" not in env:
        supplied["env"] = env
    elif env is not None:
        factory = _supplied(env)
    options = Options(
        target,
        source,
        from_ray or chosen.from_ray,
        api,
        modules,
        supplied,
        frozenset(_names(drop)),
        observations or chosen.observations,
        factory,
    )
    conversion = convert_searching(chosen.config, options)
    beside, stop = convert_surroundings(chosen, conversion.api, options.drop)
    conversion = replace(
        conversion,
        name=chosen.name,
        keys=(*conversion.keys, *beside),
        assumed=(*chosen.assumed, *assumed, *conversion.assumed),
        stop=stop,
    )
    if strict and conversion.blockers:
        raise BlockedError(conversion)
    return conversion
