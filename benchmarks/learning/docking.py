"""A task with Box actions that SAC learns in a few hundred updates."""

from __future__ import annotations

from typing import Any

import gymnasium
import numpy as np
from gymnasium.spaces import Box


class Docking(gymnasium.Env):
    """Bring a cart to the middle of a rail, and hold it there. A step earns at most 1.

    A push earns nothing at once, so the critic has to learn from its target network.
    """

    observation_space = Box(-np.inf, np.inf, (2,), np.float32)
    action_space = Box(-1, 1, (1,), np.float32)

    def reset(self, *, seed: int | None = None, options: Any = None) -> Any:
        super().reset(seed=seed)
        self.place, self.speed = self.np_random.choice([-1, 1]) * self.np_random.uniform(0.6, 1), 0
        return self._observation(), {}

    def step(self, action: Any) -> Any:
        self.place += 0.15 * self.speed
        self.speed = 0.85 * self.speed + 0.35 * float(action[0])
        return self._observation(), float(np.exp(-3 * abs(self.place))), False, False, {}

    def _observation(self) -> np.ndarray:
        return np.array([self.place, self.speed], np.float32)


gymnasium.register("Docking-v0", Docking, max_episode_steps=20)
