"""The random actions of every trial run. Where the env has an action mask, they are legal ones."""

from __future__ import annotations

from collections.abc import Iterable
from copy import deepcopy
from typing import Any

import numpy as np
from gymnasium import spaces
from gymnasium.vector.utils import batch_space, iterate

from compat.envs.masks import Masks
from compat.envs.native import Dialect, Native
from compat.envs.values import each, put


class Actions:
    """Random actions, the same on every run, that leave the env's own spaces unseeded."""

    def __init__(self, native: Native, seed: int = 0) -> None:
        self.saw_masked_row = False
        self._dialect = native.dialect
        self._masks = Masks(native)
        self._seed = seed
        self._spaces: dict[Any, spaces.Space] = {}

    def _sample(self, key: Any, space: Any, mask: Any = None, rows: int | None = None) -> Any:
        if key not in self._spaces:
            self._spaces[key] = batch_space(space, rows) if rows else deepcopy(space)
            self._spaces[key].seed(self._seed + len(self._spaces))
        own = self._spaces[key]
        return own.sample() if mask is None else own.sample(mask)

    def __call__(self, observation: Any, info: Any) -> Any:
        """Return the next action. With several agents, there is one for each in `observation`."""
        space = self._dialect.action_space
        if self._dialect.agents is not None:
            return {
                agent: self._sample(agent, space[agent], self._masks.of_agent(agent, seen, info))
                for agent, seen in observation.items()
            }
        if self._dialect.vector:
            return by_row(self.batch(observation, info), self._dialect)
        return self._sample("one", space, self._masks.single(observation, info))

    def batch(self, observations: Any, infos: Any) -> Any:
        """Actions as Gymnasium's own vector envs take them."""
        rows = self._dialect.rows or 1
        actions = self._sample("batch", self._dialect.action_space, rows=rows)
        return self.made_legal(actions, range(rows), observations, infos)

    def made_legal(self, actions: Any, rows: Iterable[int], observations: Any, infos: Any) -> Any:
        """Return the actions, drawn again within its mask for each of these rows that has one."""
        masks = self._masks.by_row(observations, infos)
        if not masks:
            return actions
        self.saw_masked_row = True
        actions = each(np.array, actions)
        for row in rows:
            if row in masks:
                put(actions, row, self._sample("one", self._dialect.action_space, masks[row]))
        return actions


def by_row(actions: Any, dialect: Dialect) -> Any:
    """Turn batched Dict or Tuple actions into a list by row, as old vector envs index them."""
    space = dialect.action_space
    if dialect.vector and dialect.step_size == 4 and isinstance(space, spaces.Dict | spaces.Tuple):
        return list(iterate(batch_space(space, dialect.rows or 1), actions))
    return actions
