"""Write down the default config of every algorithm in this stack. Ray is imported, not started.

Usage: python -m rllib_compat_guest.defaults FILE
"""

from __future__ import annotations

import dataclasses
import enum
import importlib
import json
import sys
from typing import Any, Iterable

#: Tune's name for an algorithm: the modules that have held it, and the names of its class there.
HOMES = {
    "PPO": ("ppo", "PPO PPOTrainer"),
    "DQN": ("dqn", "DQN DQNTrainer"),
    "SAC": ("sac", "SAC SACTrainer"),
    "IMPALA": ("impala", "IMPALA Impala ImpalaTrainer"),
    "APPO": ("appo ppo", "APPO APPOTrainer"),
    "A2C": ("a2c a3c", "A2C A2CTrainer"),
    "A3C": ("a3c", "A3C A3CTrainer"),
    "PG": ("pg", "PG PGTrainer"),
    "DDPPO": ("ddppo ppo", "DDPPO DDPPOTrainer"),
    "APEX": ("apex_dqn dqn", "ApexDQN ApexTrainer"),
    "SimpleQ": ("simple_q dqn", "SimpleQ SimpleQTrainer"),
    "R2D2": ("r2d2 dqn", "R2D2 R2D2Trainer"),
    "DDPG": ("ddpg", "DDPG DDPGTrainer"),
    "TD3": ("td3 ddpg", "TD3 TD3Trainer"),
    "APEX_DDPG": ("apex_ddpg ddpg", "ApexDDPG ApexDDPGTrainer"),
    "CQL": ("cql", "CQL CQLTrainer"),
    "MARWIL": ("marwil", "MARWIL MARWILTrainer"),
    "BC": ("bc marwil", "BC BCTrainer"),
}
#: These have a section of their own. No config of theirs converts, and among the others their
#: defaults would make a filter that a user chose look like one that a release did.
EVOLUTION = {"ES": ("es", "ES ESTrainer"), "ARS": ("ars", "ARS ARSTrainer")}


def _find_class(modules: str, names: str) -> Any:
    """The algorithm's class, or None in a release that does not have it."""
    for package in ("algorithms", "agents"):
        for module_name in modules.split():
            try:
                module = importlib.import_module(f"ray.rllib.{package}.{module_name}")
            except (ImportError, AttributeError):  # absent, or in need of TensorFlow
                continue
            for name in names.split():
                if hasattr(module, name):
                    return getattr(module, name)
    return None


def _own_default(algorithm: Any) -> Any:
    """A dict, or in later releases an object."""
    config = getattr(algorithm, "_default_config", None) or None
    if hasattr(algorithm, "get_default_config") and (
        config is None or "get_default_config" in vars(algorithm)
    ):
        config = algorithm.get_default_config()
    return config


def _default_config(algorithm: Any) -> Any:
    config = _own_default(algorithm)
    return config if isinstance(config, dict) else config.to_dict()


def _attributes(classes: Iterable[Any]) -> dict[str, list[str]]:
    """List the config attributes that a checkpoint may hold, and that its dict form lacks."""
    objects = [it for it in map(_own_default, classes) if not isinstance(it, dict)]
    names = {name for it in objects for name in vars(it).keys() - it.to_dict().keys()}
    return {"attributes": sorted(names)} if names else {}


def _plain(value: Any) -> Any:
    """Convert a value to JSON. Classes, functions and objects become `{"$ref": "module:name"}`."""
    if isinstance(value, enum.Enum):
        return _plain(value.value)
    if value is None or isinstance(value, (bool, int, float, str)):
        return value
    if isinstance(value, dict):
        return {str(key): _plain(item) for key, item in value.items()}
    if isinstance(value, (list, tuple)):
        return [_plain(item) for item in value]
    if type(value).__name__ == "PolicySpec":
        parts = ("policy_class", "observation_space", "action_space", "config")
        return [_plain(getattr(value, part)) for part in parts]
    if dataclasses.is_dataclass(value) or not hasattr(value, "__qualname__"):
        value = value if isinstance(value, type) else type(value)
    return {"$ref": f"{value.__module__}:{value.__qualname__}"}


def _module_defaults() -> dict[str, Any]:
    """The default RLModules' own defaults, which no config shows, where the release has them."""
    try:
        from ray.rllib.core.rl_module.default_model_config import DefaultModelConfig
    except ImportError:
        return {}
    return {"module": _plain(dataclasses.asdict(DefaultModelConfig()))}


def _evolution_defaults(shared: dict[str, Any]) -> dict[str, Any]:
    """What ES and ARS have beyond `shared`, or in place of it, where the release can run them."""
    found = {}
    for name, home in EVOLUTION.items():
        cls = _find_class(*home)
        if cls and hasattr(sys.modules[cls.__module__], "rollout"):  # later, the class is empty
            config = _plain(_default_config(cls))
            found[name] = {k: v for k, v in config.items() if k not in shared or shared[k] != v}
    return {"evolution": found} if found else {}


def collect() -> dict[str, Any]:
    """The defaults that all algorithms share, and for each algorithm the rest of its own."""
    import ray

    classes = {name: _find_class(*home) for name, home in HOMES.items()}
    configs = {name: _plain(_default_config(cls)) for name, cls in classes.items() if cls}
    shared = {
        key: value
        for key, value in configs["PPO"].items()
        if all(key in other and other[key] == value for other in configs.values())
    }
    own = {
        name: {key: value for key, value in config.items() if key not in shared}
        for name, config in configs.items()
    }
    sections = {"shared": shared, "algorithms": own, **_evolution_defaults(shared)}
    sections.update(_attributes(filter(None, classes.values())))
    return {"ray": ray.__version__, **sections, **_module_defaults()}


if __name__ == "__main__":
    with open(sys.argv[1], "w", encoding="utf-8") as file:
        json.dump(collect(), file)
