"""A nested config as dotted keys."""

from __future__ import annotations

import dataclasses
import enum
from collections.abc import Mapping
from typing import Any

import numpy as np

from compat.configs.expressions import Expression
from compat.configs.rules import MODEL_DICTS, setting_name
from compat.configs.trust import is_ray_default
from compat.reading import Instance

#: The dicts whose keys are settings in their own right. Any other dict is one value.
SECTIONS = (
    *MODEL_DICTS,
    "model_config",
    "multiagent",
    "optimization",
    "replay_buffer_config",
    "exploration_config",
)


def is_unset(value: Any) -> bool:
    """Whether this is the -1 with which Ray marks a retired key."""
    return type(value) is int and value == -1


def as_dict(value: Any) -> dict[Any, Any] | None:
    """Return a dict's items, or a live or pickled config object's attributes. Otherwise None."""
    if isinstance(value, Mapping):
        return dict(value)
    if isinstance(value, Instance):
        return value.entries or value.attributes or None
    if dataclasses.is_dataclass(value) or hasattr(value, "update_from_dict"):
        return None if isinstance(value, type | Expression) else dict(vars(value))
    return None


def _simplified(key: str, value: Any) -> Any:
    if value is None or type(value) in (bool, int, float, list):
        return value
    if isinstance(value, enum.Enum):
        return value.value
    if isinstance(value, Instance) and len(value.args) == 1 and isinstance(value.args[0], str):
        return value.args[0] if key.startswith(("gym_env", "torch_compile")) else value
    if isinstance(value, str) and value.startswith(("VectorizeMode.", "TorchCompileWhat")):
        return value.partition(".")[2]
    if isinstance(value, np.generic):
        return value.item()
    if key == "callbacks" and isinstance(value, dict) and not any(value.values()):
        return None
    return None if key != "env_runner_cls" and is_ray_default(value) else value


def flatten(config: Mapping[Any, Any]) -> dict[str, Any]:
    """Flatten a config to dotted keys. Classes that RLlib filled in by default become None."""
    flat: dict[str, Any] = {}
    for key, value in config.items():
        section = as_dict(value) if setting_name(str(key)) in SECTIONS else None
        if section:
            flat |= {
                f"{key}.{name}": _simplified(str(name), item) for name, item in section.items()
            }
        else:
            flat[str(key)] = _simplified(str(key), value)
    return flat


def leaves(key: str, value: Any) -> list[tuple[str, Any]]:
    """List the values inside nested dicts by dotted key. Any other value is its own leaf."""
    if not isinstance(value, dict) or not value:
        return [(key, value)]
    return [leaf for name, item in value.items() for leaf in leaves(f"{key}.{name}", item)]
