"""One name for each of Ray's classes and functions, in whichever release or module it is."""

from __future__ import annotations

import re
from functools import cache

from compat.configs.algorithms import known_name
from compat.releases.names import BASE_CONFIG

#: The packages of which every module is known.
PACKAGES = ("ray.rllib", "ray.tune", "ray.air")
#: RLlib's classes whose methods are known, with where each has lived, newest first.
RLLIB_ROLES = {
    "Algorithm": ("algorithms.algorithm.Algorithm", "agents.trainer.Trainer"),
    "AlgorithmConfig": (
        "algorithms.algorithm_config.AlgorithmConfig",
        "agents.trainer_config.TrainerConfig",
    ),
    "RLlibCallback": (
        "algorithms.callbacks.DefaultCallbacks",
        "agents.callbacks.DefaultCallbacks",
    ),
    "Episode": ("evaluation.episode.Episode", "evaluation.episode.MultiAgentEpisode"),
    "EpisodeV2": ("evaluation.episode_v2.EpisodeV2",),
    "SingleAgentEpisode": ("env.single_agent_episode.SingleAgentEpisode",),
    "MultiAgentEpisode": ("env.multi_agent_episode.MultiAgentEpisode",),
    "EnvRunnerGroup": ("env.env_runner_group.EnvRunnerGroup", "evaluation.worker_set.WorkerSet"),
    "RolloutWorker": ("evaluation.rollout_worker.RolloutWorker",),
    "SingleAgentEnvRunner": ("env.single_agent_env_runner.SingleAgentEnvRunner",),
    "MultiAgentEnvRunner": ("env.multi_agent_env_runner.MultiAgentEnvRunner",),
    "MetricsLogger": ("utils.metrics.metrics_logger.MetricsLogger",),
    "PolicySpec": ("policy.policy.PolicySpec",),
    "RLModuleSpec": (
        "core.rl_module.rl_module.RLModuleSpec",
        "core.rl_module.rl_module.SingleAgentRLModuleSpec",
    ),
    "MultiRLModuleSpec": (
        "core.rl_module.multi_rl_module.MultiRLModuleSpec",
        "core.rl_module.marl_module.MultiAgentRLModuleSpec",
    ),
    "DefaultModelConfig": ("core.rl_module.default_model_config.DefaultModelConfig",),
}
#: Tune's classes whose methods are known. Of the rest, only the constructor is.
TUNE_CLASSES = (
    "tune.Tuner",
    "tune.ResultGrid",
    "tune.ExperimentAnalysis",
    "tune.Trainable",
    "air.Result",
)
ALGORITHM = "rllib.Algorithm"
CALLBACKS = "rllib.RLlibCallback"
_BY_NAME = {
    name: f"rllib.{role}"
    for role, homes in reversed(RLLIB_ROLES.items())
    for name in (role, *(home.rpartition(".")[2] for home in homes))
} | {"Agent": ALGORITHM, "MultiAgentEpisode": "rllib.MultiAgentEpisode"}
_ALGORITHM_HOMES = re.compile(r"ray\.rllib\.(agents|algorithms|contrib)\.")


@cache
def algorithm_of(path: str) -> str | None:
    """The algorithm that a dotted path is the class or the config class of."""
    name = path.rpartition(".")[2]
    return known_name(name) if _ALGORITHM_HOMES.match(path) and name[0].isupper() else None


def config_role(algorithm: str | None) -> str:
    """The role of an algorithm's config class."""
    return f"config.{algorithm}" if algorithm else BASE_CONFIG


@cache
def role_of(path: str) -> str | None:
    """`tune.Tuner` for `ray.tune.tuner.Tuner`, and `rllib.Algorithm` for any `PPOTrainer`."""
    parts = path.split(".")
    if path == "ray.init":
        return "core.init"
    if len(parts) < 3 or parts[0] != "ray" or "examples" in parts:
        return None
    if parts[1] in ("tune", "air") or (parts[1] == "train" and len(parts) == 3):
        return f"{parts[1]}.{parts[-1]}"
    if algorithm := algorithm_of(path):
        return config_role(algorithm) if path.endswith("Config") else ALGORITHM
    return _BY_NAME.get(parts[-1]) if parts[1] == "rllib" else None
