"""The project's env. It follows Gymnasium, so both the old and the new Ray take it."""

import gymnasium
import numpy as np
from gymnasium.spaces import Box, Dict, Discrete

FERRIES = 4


class Ferries(gymnasium.Env):
    """At each crossing, board a ferry that sails today. The faster it is, the more that earns."""

    def __init__(self, config):
        self.crossings = config.get("crossings", 5)
        self.action_space = Discrete(FERRIES)
        self.observation_space = Dict(
            {"action_mask": Box(0, 1, (FERRIES,)), "speeds": Box(-1, 1, (FERRIES,))}
        )

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.crossed = 0
        return self._next_quay(), {}

    def step(self, action):
        if not self.sails[action]:
            raise ValueError(f"Ferry {action} does not sail today.")
        reward = float(self.speeds[action])
        self.crossed += 1
        return self._next_quay(), reward, self.crossed == self.crossings, False, {}

    def _next_quay(self):
        self.speeds = self.np_random.uniform(-1, 1, FERRIES).astype(np.float32)
        self.sails = np.ones(FERRIES, np.float32)
        self.sails[self.np_random.integers(FERRIES)] = 0
        return {"action_mask": self.sails, "speeds": self.speeds}
