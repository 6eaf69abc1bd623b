"""Making the env that a converted config names, as Ray would. It imports no Ray."""

from __future__ import annotations

import sys
from typing import Any

import gymnasium as gym

from compat.configs.building import evaluate
from compat.configs.conversion import Conversion
from compat.configs.translate.environment import is_gymnasiums
from compat.envs.context import driver_context
from compat.errors import CompatError


def make_env(conversion: Conversion, *, trusts_gymnasium: bool) -> Any:
    """Any id in Gymnasium's registry may import code, so it takes `trusts_gymnasium`."""
    arguments = conversion.plan.calls.get("environment", {})
    env = evaluate(arguments.get("env"))
    context = driver_context(evaluate(arguments.get("env_config")) or {})
    if not isinstance(env, str):
        if env is None:
            raise CompatError("no env is named that may be imported")
        return env(context)
    tune = sys.modules.get("ray.tune.registry")  # Whoever registered an env has imported it.
    if tune and tune._global_registry.contains(tune.ENV_CREATOR, env):
        return tune._global_registry.get(tune.ENV_CREATOR, env)(context)
    if is_gymnasiums(env) or (trusts_gymnasium and env.rpartition(":")[2] in gym.registry):
        return gym.make(env, **context)
    raise CompatError(f"the env {env!r} is not registered")
