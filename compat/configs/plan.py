"""The result as data: the method calls that make the AlgorithmConfig."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from compat.configs import default_configs
from compat.configs.expressions import Named, same
from compat.configs.rules import MODEL_DICTS, find_rule
from compat.reading.snapshot import ApiName
from compat.releases.names import BASE_CONFIG, State, names_of, surveyed

_ORDER = (
    "api_stack framework environment env_runners learners resources training rl_module multi_agent "
    "evaluation offline_data callbacks reporting checkpointing fault_tolerance python_environment "
    "debugging experimental"
).split()
#: The methods that take what only a translation sets.
_CALLS = {
    **dict.fromkeys((*MODEL_DICTS, "optimization", "replay_buffer_config"), "training"),
    "model_config": "rl_module",
    "exploration_config": "env_runners",
    "preprocessor_pref": "env_runners",
    "_validate_config": "experimental",
}
_ARGUMENTS = {"optimization": "optimization_config"}
#: The settings whose attribute starts with an underscore.
_PRIVATE = (
    "model_config env_to_module_connector module_to_env_connector learner_connector learner_class "
    "is_atari rl_module_spec"
).split()
#: Ray replaces these dicts, so nothing in them can be left to a default.
_WHOLE = ("replay_buffer_config", "exploration_config", "optimization")


@dataclass(frozen=True)
class ConfigPlan:
    """The config class and the method calls that make one config."""

    config_class: Named
    calls: dict[str, dict[str, Any]]  #: each method's arguments, in the order of calling
    #: Attributes to set afterwards: the methods would refuse a search in place of a number.
    searches: dict[str, Any] = field(default_factory=dict)
    imports: tuple[str, ...] = ()  #: the user's modules, which may register things
    env_factory: Any = None  #: for `compat.envs.bind_env`
    horizon: int | None = None  #: its `max_episode_steps`
    keeps_key_order: bool = False  #: its `keeps_key_order`


def nested(flat: Mapping[str, Any]) -> dict[str, Any]:
    """Gather dotted settings into their dicts."""
    result: dict[str, Any] = {}
    for name, value in flat.items():
        section, dot, key = name.partition(".")
        if dot:
            result.setdefault(section, {})[key] = value
        else:
            result[name] = value
    return result


def attribute(name: str) -> str:
    """The AlgorithmConfig attribute that holds a setting."""
    return f"_{name}" if name in _PRIVATE else name


def as_overrides(flat: Mapping[str, Any]) -> dict[str, Any]:
    """Settings as `update_from_dict` takes them."""
    return {attribute(name): value for name, value in nested(flat).items()}


def is_needed(name: str, value: Any, today: Mapping[str, Any]) -> bool:
    """Whether a setting must be written out, because today's default differs."""
    if name.partition(".")[0] in _WHOLE or name == "model_config.vf_share_layers":
        return True  # the default of the latter depends on the algorithm
    return not same(value, today.get(name)) and not (name not in today and same(value, {}))


def _method(name: str) -> str:
    """The method that takes a setting in the target. Some came to `learners` from `training`."""
    rule = find_rule(name)
    method = _CALLS.get(name) or (rule.call if rule else None)
    assert method, f"no method takes {name}"
    if method != "learners":
        return method
    states = names_of(f"{BASE_CONFIG}.learners()")[name]
    is_there = State(states[surveyed().index(default_configs.listed_for_installed())]).works
    return method if is_there else "training"


def method_calls(settings: Mapping[str, Any], api: ApiName) -> dict[str, dict[str, Any]]:
    """Sort settings into the methods that take them."""
    switches = ("enable_rl_module_and_learner", "enable_env_runner_and_connector_v2")
    calls: dict[str, dict[str, Any]] = {name: {} for name in _ORDER}
    calls["api_stack"] = dict.fromkeys(switches, api == "new")
    calls["framework"] = {"framework": "torch"}
    for name, value in nested(settings).items():
        argument = name.removeprefix("callbacks_") if name.startswith("callbacks_on") else name
        calls[_method(name)][_ARGUMENTS.get(name, argument)] = value
    return {method: arguments for method, arguments in calls.items() if arguments}
