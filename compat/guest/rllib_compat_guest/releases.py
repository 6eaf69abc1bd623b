"""Which Ray this is, and where it keeps its algorithms."""

from __future__ import annotations

import importlib
from typing import Any, Sequence, TypeVar

from packaging.version import Version

T = TypeVar("T")

#: Where an algorithm's class has lived, newest first. Tune's registry would import all of them.
_HOMES = {
    "PPO": ("algorithms.ppo:PPO", "agents.ppo:PPOTrainer"),
    "DQN": ("algorithms.dqn:DQN", "agents.dqn:DQNTrainer"),
    "SAC": ("algorithms.sac:SAC", "agents.sac:SACTrainer"),
    "APPO": ("algorithms.appo:APPO", "agents.ppo:APPOTrainer", "agents.ppo.appo:APPOTrainer"),
    "IMPALA": (
        "algorithms.impala:IMPALA",
        "algorithms.impala:Impala",
        "agents.impala:ImpalaTrainer",
    ),
    "A2C": ("algorithms.a2c:A2C", "agents.a3c:A2CTrainer"),
    "A3C": ("algorithms.a3c:A3C", "agents.a3c:A3CTrainer"),
    "PG": ("algorithms.pg:PG", "agents.pg:PGTrainer"),
    "SIMPLEQ": ("algorithms.simple_q:SimpleQ", "agents.dqn:SimpleQTrainer"),
    "APEX": ("algorithms.apex_dqn:ApexDQN", "agents.dqn:ApexTrainer"),
    "R2D2": ("algorithms.r2d2:R2D2", "agents.dqn:R2D2Trainer"),
    "DDPG": ("algorithms.ddpg:DDPG", "agents.ddpg:DDPGTrainer"),
    "TD3": ("algorithms.td3:TD3", "agents.ddpg:TD3Trainer"),
    "MARWIL": ("algorithms.marwil:MARWIL", "agents.marwil:MARWILTrainer"),
    "BC": ("algorithms.bc:BC", "agents.marwil:BCTrainer"),
    "CQL": ("algorithms.cql:CQL", "agents.cql:CQLTrainer"),
    "ES": ("algorithms.es:ES", "agents.es:ESTrainer"),
    "ARS": ("algorithms.ars:ARS", "agents.ars:ARSTrainer"),
}


def installed_ray() -> str:
    import ray

    return str(ray.__version__)


def since(first: str, ray: str | None = None) -> bool:
    """Whether a release, by default the installed one, is `first` or later."""
    return Version(Version(ray or installed_ray()).base_version) >= Version(first)


def pick(ray: str, rows: Sequence[tuple[str, T]]) -> T:
    """From rows of (first release, value), oldest first, the value that holds for `ray`."""
    return [value for first, value in rows if since(first, ray)][-1]


def algorithm_class(name: str) -> Any:
    """The class of an algorithm such as "PPO" in the installed Ray."""
    for home in _HOMES.get(name.upper(), ()):
        path, _, attribute = home.partition(":")
        try:
            module = importlib.import_module(f"ray.rllib.{path}")
        except ModuleNotFoundError as error:
            if not (error.name or "").startswith("ray.rllib"):
                raise
        else:
            if hasattr(module, attribute):
                return getattr(module, attribute)
    from ray.tune.registry import get_trainable_cls

    return get_trainable_cls(name)
