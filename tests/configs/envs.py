"""Small environments, and code of the kind that a config names."""

import gymnasium
import numpy as np
from gymnasium import spaces
from ray.rllib.env.multi_agent_env import MultiAgentEnv


class Steady(gymnasium.Env):
    """Pays 5 for each step, and terminates after `length` steps."""

    def __init__(self, config=None):
        config = config or {}
        self.length = config.get("length", 1000)
        self.action_space = spaces.Discrete(2)
        self.observation_space = {
            "vector": spaces.Box(0, 1, (3,)),
            "image": spaces.Box(0, 255, (8, 8, 1), np.uint8),
            "dict": spaces.Dict({"a": spaces.Discrete(3), "b": spaces.Box(0, 1, (2, 2))}),
        }[config.get("sees", "vector")]

    def reset(self, *, seed=None, options=None):
        self.steps = 0
        return self.observation_space.sample(), {}

    def step(self, action):
        self.steps += 1
        return self.observation_space.sample(), 5.0, self.steps >= self.length, False, {}


class Pair(MultiAgentEnv):
    """Two agents that see a Discrete space, in an episode that never ends by itself."""

    def __init__(self, config=None):
        super().__init__()
        self.agents = self.possible_agents = ["a", "b"]
        self.observation_spaces = dict.fromkeys(self.agents, spaces.Discrete(3))
        self.action_spaces = dict.fromkeys(self.agents, spaces.Discrete(2))

    def reset(self, *, seed=None, options=None):
        return {"a": 0, "b": 1}, {}

    def step(self, actions):
        return {"a": 1, "b": 2}, {"a": 3.0, "b": -3.0}, {"__all__": False}, {"__all__": False}, {}


def by_agent(agent_id):
    return f"policy_{agent_id}"
