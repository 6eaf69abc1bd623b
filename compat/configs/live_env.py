"""Making the env that a converted config names, as Ray would. It imports no Ray."""

from __future__ import annotations

import warnings
from collections.abc import Mapping
from typing import Any

import gymnasium as gym

from compat.configs.builder import evaluate
from compat.configs.draft import EnvAgents
from compat.configs.expressions import Call, Helper
from compat.configs.result import Conversion
from compat.configs.translate.environment import is_gymnasiums
from compat.envs.context import driver_context, is_multi_agent_class, registered_creator
from compat.envs.layers import close_quietly, peek
from compat.errors import CompatError


def make_env(conversion: Conversion, *, trusts_gymnasium: bool) -> Any:
    """Make the env. Third-party Gymnasium ids may import code, so they need `trusts_gymnasium`."""
    arguments = conversion.plan.calls.get("environment", {})
    env = evaluate(arguments.get("env"))
    context = driver_context(evaluate(arguments.get("env_config")) or {})
    if not isinstance(env, str):
        if env is None:
            raise CompatError("no env is named that may be imported")
        return env(context)
    if creator := registered_creator(env):
        return creator(context)
    if is_gymnasiums(env) or (trusts_gymnasium and env.rpartition(":")[2] in gym.registry):
        return gym.make(env, **context)
    raise CompatError(f"the env {env!r} is not registered")


def env_agents(conversion: Conversion) -> EnvAgents:
    """Whether the env has several agents. It is made only if its class does not tell."""
    arguments = (conversion.first_trial or conversion.plan).calls.get("environment", {})
    env = arguments.get("env")
    if isinstance(env, Call) and env.function == Helper("wrapped_env"):
        env = env.args[0]
    if isinstance(env, Call):  # an Atari game
        return EnvAgents.ONE
    creator = registered_creator(env) if isinstance(env, str) else evaluate(env)
    if creator is None:
        is_made_by_gym = env is None or ":" in env or env in gym.registry
        return EnvAgents.ONE if is_made_by_gym else EnvAgents.UNKNOWN
    if isinstance(creator, type) and not is_multi_agent_class(creator):
        return EnvAgents.ONE
    if isinstance(creator, type) and creator.__module__.startswith("ray."):
        return EnvAgents.LISTED
    try:
        with warnings.catch_warnings(action="ignore"):
            made = creator(driver_context(evaluate(arguments.get("env_config")) or {}))
    except Exception:  # It may need a machine that this is not. The report says what is assumed.
        return EnvAgents.UNLISTED if isinstance(creator, type) else EnvAgents.UNKNOWN
    core = peek(made, "unwrapped") or made
    is_listed = _lists_its_agents(core)
    close_quietly(made)
    if not is_multi_agent_class(type(core)):
        return EnvAgents.ONE
    return EnvAgents.LISTED if is_listed else EnvAgents.UNLISTED


def _lists_its_agents(env: Any) -> bool:
    agents = peek(env, "possible_agents")
    declared = [peek(env, f"{side}_spaces", f"{side}_space") for side in ("observation", "action")]
    by_agent = all(isinstance(it, Mapping) and set(agents or ()) <= set(it) for it in declared)
    return bool(agents) and by_agent
