"""An env that notes its own episodes. Not in the trainer, whose classes Ray would copy."""

from __future__ import annotations

import random
from typing import Any, ClassVar

import gymnasium


class Logged(gymnasium.Wrapper):
    """Counts in the class, since Ray pickles an env's factory and so would copy a log."""

    steps = 0
    #: For each episode, the step at which it ended and its return.
    episodes: ClassVar[list[tuple[int, float]]] = []

    @classmethod
    def count_from(cls, steps: int) -> None:
        cls.steps = steps
        cls.episodes.clear()

    def reset(self, *, seed: int | None = None, options: Any = None) -> Any:
        self.earned = 0.0
        return super().reset(seed=random.getrandbits(31), options=options)

    def step(self, action: Any) -> Any:
        _, reward, terminated, truncated, _ = result = super().step(action)
        Logged.steps += 1
        self.earned += float(reward)
        if terminated or truncated:
            Logged.episodes.append((Logged.steps, self.earned))
        return result
