"""The scenarios' own environments. Fixtures name these classes, so they never move.

Each speaks Gymnasium where that is installed, and else the old gym, as its stack's Ray expects.
"""

from __future__ import annotations

from typing import Any

import numpy as np

try:
    import gymnasium as gym
except ImportError:
    import gym  # type: ignore[no-redef]

MODERN = gym.__name__ == "gymnasium"


def box(*shape: int, low: float = -1.0, high: float = 1.0) -> Any:
    return gym.spaces.Box(low, high, shape, np.float32)


class _Toy(gym.Env):
    """Episodes of a fixed length. A subclass gives `begin`, `act` and `observe`."""

    length = 12

    def __init__(self, config: Any = None) -> None:
        self.random = np.random.RandomState()
        self.time = 0

    def begin(self) -> None:
        raise NotImplementedError

    def act(self, action: Any) -> float:
        raise NotImplementedError

    def observe(self) -> Any:
        raise NotImplementedError

    def seed(self, seed: int | None = None) -> None:
        self.random = np.random.RandomState(seed)

    def reset(self, *, seed: int | None = None, options: Any = None) -> Any:
        if seed is not None:
            self.seed(seed)
        self.time = 0
        self.begin()
        return (self.observe(), {}) if MODERN else self.observe()

    def step(self, action: Any) -> Any:
        reward = float(self.act(action))
        self.time += 1
        outcome = (self.observe(), reward, self.time >= self.length)
        return (*outcome, False, {}) if MODERN else (*outcome, {})


class Beacon(_Toy):
    """Dict observations: walk to a goal. Two keys share a shape, so that a swap goes unnoticed."""

    _MOVES = np.array([[1, 0], [-1, 0], [0, 1], [0, -1]], np.float32) * 0.2

    def __init__(self, config: Any = None) -> None:
        super().__init__()
        parts = {"goal": box(2), "lamp": gym.spaces.Discrete(3), "position": box(2)}
        self.observation_space = gym.spaces.Dict(parts)
        self.action_space = gym.spaces.Discrete(4)

    def begin(self) -> None:
        self.position, self.goal = self.random.uniform(-1, 1, (2, 2)).astype(np.float32)

    def act(self, action: Any) -> float:
        before = np.abs(self.goal - self.position).sum()
        self.position = np.clip(self.position + self._MOVES[action], -1, 1)
        return before - np.abs(self.goal - self.position).sum()

    def observe(self) -> Any:
        return {"position": self.position.copy(), "lamp": self.time % 3, "goal": self.goal.copy()}


class Spot(_Toy):
    """Image observations: say which quarter of the picture holds the bright spot."""

    def __init__(self, config: Any = None) -> None:
        super().__init__()
        self.observation_space = box(10, 10, 2, low=0.0)
        self.action_space = gym.spaces.Discrete(4)

    def begin(self) -> None:
        self.row, self.column = self.random.randint(0, 8, 2)

    def act(self, action: Any) -> float:
        right = action == 2 * (self.row >= 4) + (self.column >= 4)
        self.begin()
        return float(right)

    def observe(self) -> Any:
        picture = self.random.uniform(0, 0.2, (10, 10, 2)).astype(np.float32)
        picture[self.row : self.row + 3, self.column : self.column + 3, 0] = 1.0
        return picture


class Trading(_Toy):
    """Go short, stay out or go long on a price whose hidden trend shows only over time."""

    length = 16

    def __init__(self, config: Any = None) -> None:
        super().__init__()
        self.observation_space = box(3)
        self.action_space = gym.spaces.Discrete(3)

    def begin(self) -> None:
        self.trend, self.change, self.holding = self.random.choice([-0.3, 0.3]), 0.0, 0

    def act(self, action: Any) -> float:
        fee = 0.02 * abs(int(action) - 1 - self.holding)
        self.holding = int(action) - 1
        self.change = float(np.clip(self.trend + self.random.normal(0, 0.3), -1, 1))
        return self.holding * self.change - fee

    def observe(self) -> Any:
        return np.array([self.change, self.holding, self.time / self.length], np.float32)


class Thermostat(_Toy):
    """Heat, wait or cool towards a target temperature."""

    def __init__(self, config: Any = None) -> None:
        super().__init__()
        self.observation_space = box(2)
        self.action_space = gym.spaces.Discrete(3)

    def begin(self) -> None:
        self.temperature, self.target = self.random.uniform(-1, 1, 2)

    def act(self, action: Any) -> float:
        self.temperature = float(np.clip(self.temperature + 0.2 * (int(action) - 1), -1, 1))
        return -abs(self.temperature - self.target)

    def observe(self) -> Any:
        return np.array([self.temperature, self.target], np.float32)


class Valves(_Toy):
    """Open two valves to match a demand. No bound is symmetric, and no two are alike."""

    def __init__(self, config: Any = None) -> None:
        super().__init__()
        self.observation_space = box(3, low=-1.0, high=3.0)
        low, high = np.array([[-1.0, 0.5], [3.0, 2.0]], np.float32)
        self.action_space = gym.spaces.Box(low, high, dtype=np.float32)

    def begin(self) -> None:
        self.demand = self.random.uniform([-1, 0, 1], [3, 2, 2]).astype(np.float32)

    def act(self, action: Any) -> float:
        wanted = [0.5 + 0.5 * self.demand[0], 1.6 - 0.4 * self.demand[1]]
        self.begin()
        return -float(np.abs(action - np.array(wanted)).sum())

    def observe(self) -> Any:
        return self.demand.copy()


class Shelves(_Toy):
    """Take the dearest of four goods. One is out of stock, which a mask tells."""

    def __init__(self, config: Any = None) -> None:
        super().__init__()
        self.observation_space = gym.spaces.Dict({"prices": box(4), "stocked": box(4, low=0.0)})
        self.action_space = gym.spaces.Discrete(4)

    def begin(self) -> None:
        self.prices = self.random.uniform(-1, 1, 4).astype(np.float32)
        self.stocked = self.random.permutation([0, 1, 1, 1]).astype(np.float32)

    def act(self, action: Any) -> float:
        reward = self.prices[action] if self.stocked[action] else -10.0
        self.begin()
        return float(reward)

    def observe(self) -> Any:
        return {"prices": self.prices.copy(), "stocked": self.stocked.copy()}
