"""A batched env for RLlib's old API, which resets each finished row itself."""

from __future__ import annotations

from typing import Any

import numpy as np
from gymnasium.vector.utils import concatenate, create_empty_array
from ray.rllib.env.vector_env import VectorEnv

from compat.envs.key_order import KeyOrder, ordered_like
from compat.envs.layers import close_quietly
from compat.envs.values import each, take
from compat.envs.vector import BatchStepper


class OldApiVectorEnv(VectorEnv):
    """RLlib's old `VectorEnv` over a batched env. No row needs to pause, so it is always exact."""

    def __init__(self, episodes: BatchStepper) -> None:
        dialect = episodes.batch.native.dialect
        super().__init__(dialect.observation_space, dialect.action_space, episodes.batch.size)
        self._episodes = episodes
        self._seed: int | None = None
        self._finished = np.zeros(self.num_envs, dtype=bool)
        self._starts: Any = None

    def reset(self, *, seed: int | None = None) -> None:
        """How RLlib hands over the config's seed, before the first `vector_reset`."""
        self._seed = seed

    def vector_reset(
        self, *, seeds: Any = None, options: Any = None
    ) -> tuple[list[Any], list[Any]]:
        seed, self._seed = seeds[0] if seeds else self._seed, None
        observations, infos = self._episodes.reset(seed, options[0] if options else None)
        self._finished[:] = False
        return self._rows(observations), self._infos(infos)

    def reset_at(self, index: int | None = None, **_: Any) -> tuple[Any, dict[str, Any]]:
        row = index or 0
        if self._starts is None or not self._finished[row]:
            # All finished rows at once, since some envs can only start together.
            self._finished[row] = True
            self._starts = self._rows(self._episodes.start(np.flatnonzero(self._finished))[0])
        return self._starts[row], {}

    def vector_step(self, actions: list[Any]) -> tuple[list[Any], ...]:
        space = self.action_space
        batched = concatenate(space, actions, create_empty_array(space, self.num_envs))
        result = self._episodes.step(batched)
        self._finished, self._starts = result.terminated | result.truncated, None
        columns = (column.tolist() for column in result[1:4])
        return self._rows(result.observations), *columns, self._infos(result.infos)

    def _rows(self, observations: Any) -> list[Any]:
        copied = each(np.copy, observations)
        rows = [take(copied, row) for row in range(self.num_envs)]
        if self._episodes.batch.native.dialect.key_order is KeyOrder.SPACE:
            return [ordered_like(row, self.observation_space) for row in rows]
        return rows

    def _infos(self, infos: Any) -> list[dict[str, Any]]:
        return infos if isinstance(infos, list) else [{} for _ in range(self.num_envs)]

    def get_sub_environments(self) -> list[Any]:
        return []

    def close(self) -> None:
        close_quietly(self._episodes.batch.native.env)
