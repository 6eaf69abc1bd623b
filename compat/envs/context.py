"""What RLlib provides around an env, for code that must not import Ray.

Each function looks only at the modules of Ray that are imported already. Whoever has registered an
env or subclassed `MultiAgentEnv` has imported them.
"""

from __future__ import annotations

import sys
from collections.abc import Callable, Mapping
from typing import Any


class _Context(dict[str, Any]):
    """A stand-in for Ray's `EnvContext`, for when Ray is not imported."""

    worker_index = vector_index = num_workers = 0
    remote = recreated_worker = False


def registered_creator(name: str) -> Callable[..., Any] | None:
    """Return the function or class that Tune's registry has under an env's name, or None."""
    tune = sys.modules.get("ray.tune.registry")
    if tune and tune._global_registry.contains(tune.ENV_CREATOR, name):
        return tune._global_registry.get(tune.ENV_CREATOR, name)
    return None


def is_multi_agent_class(kind: type) -> bool:
    """Whether a class derives from RLlib's `MultiAgentEnv`."""
    module = sys.modules.get("ray.rllib.env.multi_agent_env")
    return module is not None and issubclass(kind, module.MultiAgentEnv)


def driver_context(env_config: Mapping[str, Any]) -> Any:
    """Return the `env_config` that a factory gets outside any runner, with `worker_index` 0."""
    module = sys.modules.get("ray.rllib.env.env_context")
    if module is None:
        return _Context(env_config)
    return module.EnvContext(dict(env_config), worker_index=0, num_workers=0)
