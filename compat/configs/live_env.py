"""Making the env that a converted config names, as Ray would. This imports Ray."""

from __future__ import annotations

from typing import Any

import gymnasium as gym

from compat.configs.conversion import Conversion
from compat.configs.translate.environment import is_gymnasiums
from compat.errors import CompatError


def make_env(conversion: Conversion, *, trusts_gymnasium: bool) -> Any:
    """Any id in Gymnasium's registry may import code, so it takes `trusts_gymnasium`."""
    from ray.rllib.env.env_context import EnvContext
    from ray.tune.registry import ENV_CREATOR, _global_registry

    env = conversion.config.env
    context = EnvContext(dict(conversion.config.env_config or {}), worker_index=0)
    if not isinstance(env, str):
        if env is None:
            raise CompatError("no env is named that may be imported")
        return env(context)
    if _global_registry.contains(ENV_CREATOR, env):
        return _global_registry.get(ENV_CREATOR, env)(context)
    if is_gymnasiums(env) or (trusts_gymnasium and env.rpartition(":")[2] in gym.registry):
        return gym.make(env, **context)
    raise CompatError(f"the env {env!r} is not registered")
