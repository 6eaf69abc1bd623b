"""A trading env that was ported to Gymnasium, and then wrapped as if it had not been."""

from __future__ import annotations

from functools import cache
from typing import Any

import gymnasium
import numpy as np

DAYS = 20


class Trading(gymnasium.Env):
    """Hold a share short, not at all or long. Each day's move mostly follows that day's signal.

    The observation is (signal, part of the period that has passed, profit so far / DAYS).
    """

    def __init__(self) -> None:
        self.observation_space = gymnasium.spaces.Box(-np.inf, np.inf, (3,), np.float32)
        self.action_space = gymnasium.spaces.Discrete(3)

    def _observe(self) -> np.ndarray:
        self.signal = self.np_random.choice([-1.0, 1.0])
        return np.array([self.signal, self.day / DAYS, self.profit / DAYS], np.float32)

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict[str, Any]]:
        super().reset(seed=seed)
        self.day, self.profit = 0, 0.0
        return self._observe(), {}

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        gain = float((action - 1) * self.np_random.normal(self.signal, 0.5))
        self.day += 1
        self.profit += gain
        done = self.day == DAYS
        return self._observe(), gain, done, done, {}


class Compatibility(gymnasium.Env):
    """Presents an old gym env as a Gymnasium one, as wrappers of this kind do."""

    def __init__(self, env: Any) -> None:
        self.env = env
        self.observation_space, self.action_space = env.observation_space, env.action_space

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict[str, Any]]:
        if seed is not None and hasattr(self.env, "seed"):
            self.env.seed(seed)
        return self.env.reset(), {}

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        observation, reward, done, info = self.env.step(action)
        cut = info.get("TimeLimit.truncated", False)
        return observation, reward, done and not cut, cut, info


@cache
def wrapped_twice() -> Compatibility:
    """The same instance on every call, too."""
    return Compatibility(Trading())
