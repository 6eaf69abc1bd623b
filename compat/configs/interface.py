"""`compat.convert_config`: resolving the user's options, and converting each experiment.

Only the modules that the options name are ever imported.
"""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from compat.configs import algorithms, default_configs
from compat.configs.converter import Options
from compat.configs.dotted_keys import as_dict, flatten
from compat.configs.draft import EnvAgents, Observations
from compat.configs.expressions import Named, brief
from compat.configs.inputs.experiments import Experiment, convert_surroundings, experiments_in
from compat.configs.inputs.files import read_experiments
from compat.configs.inputs.size_limits import check_size
from compat.configs.result import BlockedError, Conversion
from compat.configs.rules import find_rule, nearest_key, setting_name
from compat.configs.searches import convert_searching, first_values
from compat.configs.translate.agents import DEFAULT_POLICY, read_policies
from compat.configs.unknowns import convert_with_unknowns
from compat.errors import InputError, RefusedError
from compat.releases.targets import target_stack
from compat.user_code import import_user_module, resolve

if TYPE_CHECKING:
    from compat.stacks import Stack

_ONE_AGENT = (
    "The environment has one agent. If it has several, name it with --env, or pass the module "
    "that registers it with --import."
)
_SHORT_KEYS = {name: f"model.{name}" for name in ("custom_model", "custom_action_dist")}
_CONTAINERS = ("env_config.", "evaluation_config.", "policies.", "multiagent.policies.", "model.")


def _supplied(value: Any) -> Any:
    """Resolve `MODULE:NAME`. Code stays a name, so that the generated file can import it."""
    if not isinstance(value, str) or ":" not in value:
        return value
    found = resolve(value)
    return Named(*value.split(":", 1)) if callable(found) else found


def replaced_settings(replacements: Mapping[str, Any]) -> dict[str, Any]:
    """Resolve the values of `--set`, and key them by each setting's canonical name."""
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


def only_experiment(experiments: list[Experiment], name: str | None) -> Experiment:
    """The one of this name, or with no name, the only one."""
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


def _for_its_env(config: Mapping[Any, Any], options: Options) -> Conversion:
    """Convert a config, and again as multi-agent if its env turns out to have several agents.

    The old API gave all agents the default policy, so the config alone does not tell.
    """
    conversion = convert_searching(config, options)
    changes_api = conversion.api == "new" and conversion.source_api != "new"
    if options.trained or options.env_factory or not changes_api or _has_policies(conversion):
        return conversion  # A factory's env is asked when the config is built.
    from compat.configs.live_env import env_agents

    agents = env_agents(conversion)
    if agents is EnvAgents.ONE:
        return conversion
    if agents is EnvAgents.UNKNOWN:
        return replace(conversion, assumed=(*conversion.assumed, _ONE_AGENT))
    return convert_searching(config, replace(options, env_agents=agents))


def _has_policies(conversion: Conversion) -> bool:
    try:
        return bool(set(read_policies(conversion.settings.get("policies"))) - {DEFAULT_POLICY})
    except ValueError:  # The key blocks, and the report says why.
        return True


def convert_config(
    old: Mapping[Any, Any] | str | os.PathLike[str] | Experiment,
    *,
    algorithm: str | type | None = None,
    from_ray: str | None = None,
    api: str | None = None,
    env: str | Callable[..., Any] | None = None,
    imports: Iterable[str] | None = (),
    replacements: Mapping[str, Any] | None = None,
    drop: Iterable[str] | None = (),
    source_algorithm: str | None = None,
    experiment: str | None = None,
    strict: bool = True,
    observations: Observations | None = None,
    target: str | None = None,
    requirements: Iterable[str] | None = (),
    trained: bool = False,
) -> Conversion:
    """Convert an old RLlib config for today's Ray, and account for every key.

    Args:
        old: A dict, which is not changed, or the path of a config file, a checkpoint or a script.
            A script is read, and not run.
        algorithm: The algorithm, or the successor of a removed one. By default it is inferred.
        from_ray: The release that the config was written for, whose defaults are written out.
        api: "new" or "old". By default it is the new one, unless a key needs the old.
        env: The env to use: an id, a class, a function or `MODULE:FACTORY`.
        imports: The modules that names in the config may come from. They are imported.
        replacements: Another value for each of these keys, or a `MODULE:NAME`.
        drop: The keys to leave out.
        source_algorithm: The removed algorithm that the config was for.
        experiment: The one to convert, in a file that has several.
        strict: If false, keys that block are left out, and listed in the result's `blockers`.
        observations: What a checkpoint tells of its observations, and the config does not.
        target: A release from 2.40 on to convert for, in place of the installed Ray. That happens
            in its stack. Only that Ray can build the result, so take it from `as_python()`.
        requirements: Packages to add to the target's stack.
        trained: Whether a trained agent is to go on under the result. Its policies then keep
            their names, and its observations the order of their keys.

    Returns:
        The conversion. Its `config` is the AlgorithmConfig, `keys` says what became of each key,
        and `as_python()` gives a file that builds the same config with plain Ray.

    Raises:
        InputError: The input cannot be read, or an option is wrong.
        BlockedError: With `strict`, training would change without some keys. It lists them all.
        RefusedError: The algorithm was removed and no successor is named, or `api` is impossible.
        StackError: The target's stack could not be built.
    """
    chosen = only_experiment(_experiments(old), experiment)
    if stack := target_stack(target, requirements):
        given = {
            "algorithm": algorithm,
            "from_ray": from_ray,
            "api": api,
            "env": env,
            "imports": _names(imports),
            "replacements": replacements,
            "drop": _names(drop),
            "source_algorithm": source_algorithm,
            "observations": observations,
            "trained": trained,
        }
        ((conversion, refusal),) = convert_each([(chosen, given)], stack)
        if refusal:
            raise refusal
        assert conversion
        if strict and conversion.blockers:
            raise BlockedError(conversion)
        return conversion
    successor, source, assumed = _algorithms(chosen, algorithm, source_algorithm)
    modules = _names(imports)
    for module in modules:
        import_user_module(module)
    supplied, factory = replaced_settings(replacements or {}), None
    if isinstance(env, str) and ":" not in env:
        supplied["env"] = env
    elif env is not None:
        factory = _supplied(env)
    options = Options(
        successor,
        source,
        from_ray or chosen.from_ray,
        api,
        modules,
        supplied,
        frozenset(_names(drop)),
        observations or chosen.observations,
        factory,
        trained=trained,
    )
    conversion = convert_with_unknowns(chosen.config, lambda it: _for_its_env(it, options))
    beside, stop = convert_surroundings(chosen, conversion.api, options.drop)
    conversion = replace(
        conversion,
        name=chosen.name,
        keys=tuple(map(chosen.located, (*conversion.keys, *beside))),
        assumed=(*chosen.assumed, *assumed, *conversion.assumed),
        stop=stop,
        ray=default_configs.installed(),
    )
    if strict and conversion.blockers:
        raise BlockedError(conversion)
    return conversion


class Attempt(NamedTuple):
    """One experiment's conversion, if it got that far, and why it was refused, if it was."""

    conversion: Conversion | None
    refusal: RefusedError | None


#: An experiment, and the keyword arguments of `convert_config` for it.
Order = tuple[Experiment, Mapping[str, Any]]


def convert_each(
    orders: Sequence[Order], stack: Stack | None, tell: Callable[[str], None] = lambda line: None
) -> list[Attempt]:
    """Convert each, and have Ray check the result: the stack's Ray, or else the installed one."""
    if stack is None:
        return list(_attempts(orders, tell))
    from compat.stacks.calls import call_in

    tell(f"Converting in Ray {stack.ray}. Its stack is installed on first use.")
    return list(call_in(stack, _attempts, orders, tell=tell))


def _attempts(orders: Sequence[Order], tell: Callable[[str], None]) -> Iterator[Attempt]:
    """Convert each experiment, going on past refusals so that one run reports everything."""
    for experiment, given in orders:
        conversion = None
        try:
            conversion = convert_config(experiment, strict=False, **given)
            if not conversion.blockers:
                conversion.validate()
        except RefusedError as error:
            yield Attempt(conversion, error)
        else:
            yield Attempt(conversion, None)
