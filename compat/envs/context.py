"""The config that an env's factory is called with, outside any runner."""

from __future__ import annotations

import sys
from collections.abc import Mapping
from typing import Any


class _Context(dict[str, Any]):
    """What a factory may read of Ray's `EnvContext`, for one that has no other use for Ray."""

    worker_index = vector_index = num_workers = 0
    remote = recreated_worker = False


def driver_context(env_config: Mapping[str, Any]) -> Any:
    """`env_config`, with `worker_index` and the like. It imports no Ray."""
    module = sys.modules.get("ray.rllib.env.env_context")
    if module is None:
        return _Context(env_config)
    return module.EnvContext(dict(env_config), worker_index=0, num_workers=0)
