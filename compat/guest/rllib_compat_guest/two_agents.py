"""The multi-agent scenario's environment. Fixtures name it, so it never moves."""

from __future__ import annotations

from typing import Any

import numpy as np
from ray.rllib.env.multi_agent_env import MultiAgentEnv

from rllib_compat_guest.environments import MODERN, box, gym

OBSERVATION_SPACE = box(3)
ACTION_SPACE: Any = gym.spaces.Discrete(3)
_AGENTS = ("left", "right")


def policy_for(agent_id: str, *args: Any, **kwargs: Any) -> str:
    """What the scenario's mapping lambda does, for those who need it by name."""
    return "learner" if agent_id == "left" else "rival"


class Auction(MultiAgentEnv):
    """Each agent sees three prices and earns the one that it picks, or half if both pick it."""

    def __init__(self, config: Any = None) -> None:
        self._agent_ids = set(_AGENTS)
        self.agents, self.possible_agents = list(_AGENTS), list(_AGENTS)
        self.observation_spaces = dict.fromkeys(_AGENTS, OBSERVATION_SPACE)
        self.action_spaces = dict.fromkeys(_AGENTS, ACTION_SPACE)
        self.observation_space, self.action_space = OBSERVATION_SPACE, ACTION_SPACE
        if MODERN:
            self.observation_space = gym.spaces.Dict(self.observation_spaces)
            self.action_space = gym.spaces.Dict(self.action_spaces)
            self._obs_space_in_preferred_format = self._action_space_in_preferred_format = True
        super().__init__()
        self.random = np.random.RandomState()
        self.time = 0

    def _deal(self) -> dict[str, np.ndarray]:
        self.prices = {it: self.random.uniform(-1, 1, 3).astype(np.float32) for it in _AGENTS}
        return dict(self.prices)

    def seed(self, seed: int | None = None) -> None:
        self.random = np.random.RandomState(seed)

    def reset(self, *, seed: int | None = None, options: Any = None) -> Any:
        if seed is not None:
            self.seed(seed)
        self.time = 0
        return (self._deal(), {}) if MODERN else self._deal()

    def step(self, action_dict: dict[str, Any]) -> Any:
        share = 0.5 if len({int(action) for action in action_dict.values()}) == 1 else 1.0
        rewards = {it: share * float(self.prices[it][pick]) for it, pick in action_dict.items()}
        self.time += 1
        done = dict.fromkeys((*_AGENTS, "__all__"), self.time >= 12)
        outcome = (self._deal(), rewards, done)
        return (*outcome, dict.fromkeys(done, False), {}) if MODERN else (*outcome, {})
