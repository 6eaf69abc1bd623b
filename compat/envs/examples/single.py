"""The countdown as one env: current, old gym, multi-agent and D2C style."""

from __future__ import annotations

from types import SimpleNamespace
from typing import Any

import gymnasium
import numpy as np

RETURN = 5.0
LONGEST = 7

# Old gym's spaces are other classes than Gymnasium's, with the same attributes.
OLD_OBSERVATIONS = SimpleNamespace(low=-100.0, high=100.0, shape=(3,), dtype=np.float32)
OLD_ACTIONS = SimpleNamespace(n=2, shape=())
OBSERVATIONS = gymnasium.spaces.Box(-100.0, 100.0, (3,), np.float32)


class Countdown(gymnasium.Env):
    """A sound env, as the control."""

    def __init__(self) -> None:
        self.observation_space = OBSERVATIONS
        self.action_space = gymnasium.spaces.Discrete(2)

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict[str, Any]]:
        super().reset(seed=seed)
        length = self.np_random.integers(3, LONGEST + 1)
        self.state = np.array([0, length, self.np_random.normal()], np.float32)
        return self.state, {}

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        self.state = self.state + np.array([1, 0, action - 0.5], np.float32)
        age, length, _ = self.state.tolist()
        return self.state, RETURN / length, age == length, False, {}


class OldGymCountdown:
    """Old gym, with float64 observations. The longest episodes are cut off, the others end."""

    observation_space, action_space = OLD_OBSERVATIONS, OLD_ACTIONS

    def __init__(self, *, repeats: bool = False) -> None:
        self.repeats = repeats  # start every episode as the seed's first
        self.seed(None)

    def seed(self, seed: int | None) -> None:
        self.last_seed = np.random.SeedSequence(seed)
        self.generator = np.random.default_rng(self.last_seed)

    def reset(self) -> np.ndarray:
        generator = np.random.default_rng(self.last_seed) if self.repeats else self.generator
        self.state = np.array([0, generator.integers(3, LONGEST + 1), generator.normal()])
        return self.state

    def step(self, action: int) -> tuple[np.ndarray, float, bool, dict[str, Any]]:
        if self.state[0] == self.state[1]:
            raise RuntimeError("step() after the end of the episode")
        self.state = self.state + np.array([1, 0, action - 0.5])
        age, length, _ = self.state
        info = {"TimeLimit.truncated": True} if age == LONGEST else {}
        return self.state, RETURN / length, age == length, info


class OldMultiAgentCountdown:
    """RLlib's old MultiAgentEnv: one space for all agents, which finish one by one."""

    observation_space, action_space = OLD_OBSERVATIONS, OLD_ACTIONS

    def __init__(self) -> None:
        self.players = {"left": OldGymCountdown(), "right": OldGymCountdown()}

    def seed(self, seed: int) -> None:
        for offset, player in enumerate(self.players.values()):
            player.seed(seed + offset)

    def reset(self) -> dict[str, np.ndarray]:
        self.playing = set(self.players)
        return {name: player.reset() for name, player in self.players.items()}

    def step(self, actions: dict[str, int]) -> tuple[dict[str, Any], ...]:
        steps = {name: self.players[name].step(action) for name, action in actions.items()}
        seen, rewards, dones, infos = ({n: s[i] for n, s in steps.items()} for i in range(4))
        self.playing -= {name for name, done in dones.items() if done}
        return seen, rewards, dones | {"__all__": not self.playing}, infos


class LearnedCountdown:
    """D2C style: a noisy model of the dynamics, run on as many states as `init_s` has rows."""

    observation_space = OLD_OBSERVATIONS
    action_space = SimpleNamespace(low=-1.0, high=1.0, shape=(1,), dtype=np.float32)

    def __init__(self, noise: float = 0.1) -> None:
        self.noise = noise

    def reset(self, *, seed: Any = None, return_info: bool = False, options: Any = None) -> Any:
        options = options or {}
        self.state = np.array(options.get("init_s", [[0.0, 5.0, 0.0]]), dtype=float)
        if self.state.ndim != 2:
            raise ValueError("init_s must have a batch axis")
        # What came before the episode, as (batch, time, state and action), sets a drift.
        history = options.get("warm_input", np.zeros((len(self.state), 1, 4)))
        self.drift = history[:, :, 3].mean(axis=1)
        return (self.state, {}) if return_info else self.state

    def step(self, action: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray, dict[str, Any]]:
        moved = np.random.normal(action[:, 0] + self.drift, self.noise)
        self.state = self.state + np.stack([np.ones_like(moved), 0 * moved, moved], axis=1)
        ages, lengths, _ = self.state.T
        return self.state, RETURN / lengths, (ages >= lengths).astype(np.float32), {}
