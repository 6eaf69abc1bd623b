"""Putting saved transitions into the old API's replay buffer."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import gymnasium as gym
import numpy as np
from ray.rllib.policy.sample_batch import SampleBatch

from compat.errors import RefusedError
from compat.migration.targets import adapters, sandbox
from compat.reading.replay_buffer import Samples


class _Idle(gym.Env[Any, Any]):
    """A stand-in env with the run's spaces, whose observations are as near zero as allowed."""

    def __init__(self, config: Mapping[str, Any]) -> None:
        space, self.action_space = config["spaces"][None]
        self.observation_space = space
        self._shown = np.clip(0, space.low, space.high).astype(space.dtype)

    def reset(self, *, seed: int | None = None, options: Any = None) -> Any:
        return self._shown, {}

    def step(self, action: Any) -> Any:
        return self._shown, 0.0, True, False, {}


def _only_buffer(algorithm: Any) -> Any:
    (policy_id,) = algorithm.env_runner.policy_map.keys()
    return algorithm.local_replay_buffer.replay_buffers[policy_id]


def _template(sandboxed: Any) -> dict[str, Any]:
    """Sample one transition to learn this Ray's columns, which all stored batches must share."""
    config = sandbox.changed(sandboxed, {"env": _Idle, "rollout_fragment_length": "auto"})
    with sandbox.running(adapters.build_algorithm(config)) as algorithm:
        algorithm.local_replay_buffer.add(algorithm.env_runner.sample().as_multi_agent())
        return dict(_only_buffer(algorithm)._storage[0])


def fill(algorithm: Any, samples: Samples) -> None:
    """Add the saved samples to the algorithm's buffer. Other columns get a template's values."""
    buffer, template = _only_buffer(algorithm), _template(algorithm.config)
    weights = samples.weights if hasattr(buffer, "_it_sum") else None
    for index in range(len(samples)):
        row = {
            name: column[index : index + 1].astype(template[name].dtype)
            for name, column in samples.columns.items()
        }
        place = buffer._next_idx
        buffer._add_single_batch(SampleBatch(template | row))
        if weights is not None:
            buffer._it_sum[place] = buffer._it_min[place] = float(weights[index])
    if weights is not None:
        buffer._max_priority = samples.max_priority
    algorithm.local_replay_buffer._num_added = len(samples)


def require_held(algorithm: Any, samples: Samples) -> None:
    """Refuse unless the reloaded buffer holds the samples, or the newest that it has room for."""
    buffer = _only_buffer(algorithm)
    held = [*buffer._storage[buffer._next_idx :], *buffer._storage[: buffer._next_idx]]
    for name, column in samples.columns.items():
        found = np.concatenate([batch[name] for batch in held] or [column[:0]])
        if not np.array_equal(found, column[-buffer.capacity :].astype(found.dtype)):
            raise RefusedError(f"Ray reloaded the result with other {name} in its replay buffer.")
