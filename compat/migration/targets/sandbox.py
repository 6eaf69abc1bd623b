"""Building an Algorithm in this process alone, whatever machines and env its config asks for.

The config that is built has no remote runners, no GPU and a placeholder env. Before saving, every
copy of it gets the real values back, so that nothing of the placeholder is in the checkpoint.
"""

from __future__ import annotations

import logging
import shutil
import warnings
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from typing import Any

import gymnasium as gym
from ray.rllib.algorithms.callbacks import DefaultCallbacks
from ray.rllib.env.multi_agent_env import MultiAgentEnv
from ray.tune.registry import _global_registry

from compat.errors import StackError
from compat.model.spaces_file import Pair
from rllib_compat_guest.runtime import private_ray, stop_algorithm

#: What `--local` writes into the result, too.
ONE_PROCESS = {
    "num_env_runners": 0,
    "evaluation_num_env_runners": 0,
    "evaluation_parallel_to_training": False,
    "num_learners": 0,
    "num_aggregator_actors_per_learner": 0,
    "num_aggregation_workers": 0,
    "num_gpus": 0,
    "num_gpus_per_env_runner": 0,
    "num_gpus_per_learner": 0,
}
_INERT = {
    "num_envs_per_env_runner": 1,
    "gym_env_vectorize_mode": "sync",
    "remote_worker_envs": False,
    "disable_env_checking": True,
    "callbacks_class": DefaultCallbacks,
    "input_": "sampler",
    "output": None,
    "seed": None,
    "log_sys_usage": False,
    "log_level": "ERROR",
    "torch_compile_learner": False,
    "torch_compile_worker": False,
    "_validate_config": False,
}


class _Placeholder(gym.Env[Any, Any]):
    def __init__(self, config: Mapping[str, Any]) -> None:
        self.observation_space, self.action_space = config["spaces"][None]


class _AgentsPlaceholder(MultiAgentEnv):
    def __init__(self, config: Mapping[str, Any]) -> None:
        super().__init__()
        self.agents = self.possible_agents = list(config["spaces"])
        self.observation_spaces = {agent: pair[0] for agent, pair in config["spaces"].items()}
        self.action_spaces = {agent: pair[1] for agent, pair in config["spaces"].items()}


@contextmanager
def session() -> Iterator[None]:
    """Run the block with a Ray, and without Ray's deprecation warnings.

    A Ray that starts takes over what was registered with Tune, and loses it when it stops. The
    caller's envs and models are put back afterwards.
    """
    pending = dict(_global_registry._to_flush)
    try:
        with quiet(), ExitStack() as stack:
            try:
                stack.enter_context(private_ray(num_cpus=1))
            except Exception as error:
                raise StackError(f"Ray did not start, so try again: {error}") from error
            yield
    finally:
        _global_registry._to_flush.update(pending)


@contextmanager
def quiet() -> Iterator[None]:
    """Hide Ray's warnings, which here are about choices that the user did not make."""
    before = logging.root.manager.disable
    level = logging.getLogger("ray.rllib").level
    logging.disable(logging.WARNING)
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            yield
    finally:
        logging.disable(before)
        logging.getLogger("ray.rllib").setLevel(level)


def overrides(config: Any, spaces: Mapping[Any, Pair]) -> dict[str, Any]:
    """Return the config attributes for a local build, with a placeholder env of these spaces."""
    changes = {**ONE_PROCESS, **_INERT, "env_config": {"spaces": dict(spaces)}}
    changes["env"] = _Placeholder if None in spaces else _AgentsPlaceholder
    changes["_is_atari"] = config.is_atari
    changes |= {name: None for name in vars(config) if name.startswith("callbacks_on_")}
    changes["evaluation_config"] = None
    evaluates = config.evaluation_interval or config.evaluation_num_env_runners
    changes["evaluation_interval"] = 1 if evaluates else None
    buffer = getattr(config, "replay_buffer_config", None)
    if buffer and not config.get("store_buffer_in_checkpoints"):  # A saved one must have its size.
        changes["replay_buffer_config"] = {**buffer, "capacity": 16}
    return changes


def change(config: Any, changes: Mapping[str, Any]) -> None:
    """Set those of these attributes that the target's configs have."""
    vars(config).update({name: it for name, it in changes.items() if name in vars(config)})


def changed(config: Any, changes: Mapping[str, Any]) -> Any:
    """Return a copy of a config with these attributes changed."""
    copy = config.copy(copy_frozen=False)
    change(copy, changes)
    return copy


@contextmanager
def running(algorithm: Any) -> Iterator[Any]:
    """Stop the algorithm after the block, and remove the log folder that Ray made for it."""
    try:
        yield algorithm
    finally:
        stop_algorithm(algorithm)
        shutil.rmtree(algorithm.logdir, ignore_errors=True)
