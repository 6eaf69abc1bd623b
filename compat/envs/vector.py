"""An old batched env as a Gymnasium vector env with next-step autoreset, which RLlib assumes."""

from __future__ import annotations

from collections.abc import Mapping
from copy import deepcopy
from typing import Any

import gymnasium
import numpy as np
from gymnasium.vector import VectorEnv
from gymnasium.vector.utils import batch_space

from compat.envs.actions import Actions
from compat.envs.batch import (
    FINAL_KEYS,
    NO_ROWS,
    BatchedEnv,
    Mode,
    ResetPlan,
    RowReset,
    Transition,
    final_observation,
    no_row_reset,
    row_info,
)
from compat.envs.findings import EnvFault
from compat.envs.layers import Adapter, layers, name_of, peek
from compat.envs.masks import masks_in
from compat.envs.native import Native
from compat.envs.values import as_array, conform, each, is_tensor, put, take

#: Set in the info of a row whose last observation the env did not give.
FINAL_LOST = "final_obs_lost"


class BatchStepper:
    """Steps a batch so that a finished row shows its final observation, and restarts it later."""

    def __init__(self, native: Native, plan: ResetPlan) -> None:
        self.batch = BatchedEnv(native, plan)
        self.plan = plan
        self.lost = NO_ROWS  # rows that ended in the last step without a final observation
        #: By row, the masks in the info that came with its episode's first observation.
        self.start_masks: dict[int, dict[str, Any]] = {}
        self._starts: Any = None  # first observations that the env gave early
        self._started = np.zeros(self.batch.size, dtype=bool)
        self._shown: Any = None
        self._spare_actions = Actions(native)

    def reset(self, seed: Any, options: Mapping[str, Any] | None) -> tuple[Any, Any]:
        self._shown, infos = self.batch.reset(seed, options)
        self._started[:] = False
        self.lost = NO_ROWS
        return self._shown, infos

    def step(self, actions: Any, idle: np.ndarray = NO_ROWS) -> Transition:
        """Step every row but the idle ones, which have finished; their results are blank."""
        if idle.size and self.plan.pause is None:
            self._prepare_spare_step(idle)
            if self.plan.masked:
                # The agent chose for the episode that ended, and not for this one.
                actions = self._spare_actions.made_legal(actions, idle, *self.batch.shown())
        elif idle.size and (self.plan.mode, self.plan.row_reset) == (Mode.MANUAL, RowReset.MASK):
            # Gymnasium's manual mode refuses any step while a finished row waits for its reset.
            self._put_aside(idle, self._restart(idle)[0])
            self._started[idle] = True
        result = self.batch.step(actions, idle)
        if idle.size:
            result.rewards[idle] = 0.0
            result.terminated[idle] = result.truncated[idle] = False
        self.lost = NO_ROWS
        if self.plan.mode is Mode.SAME_STEP:
            ended = np.flatnonzero((result.terminated | result.truncated) & ~self.batch.held_back)
            if ended.size:
                self._recover_final(result, ended)
        self._shown = result.observations
        return result

    def _prepare_spare_step(self, rows: np.ndarray) -> None:
        """Prepare rows that cannot pause to take one step in an episode that is thrown away."""
        plan = self.plan
        if plan.row_reset is None:
            raise EnvFault(no_row_reset(name_of(layers(self.batch.native.env)[-1])))
        safe = self._started[rows] | (self.batch.held_back[rows] & plan.overruns)
        if plan.row_reset is not RowReset.STATE and not safe.all():
            self.batch.restart(rows[~safe])
        self._started[rows] = False

    def _restart(self, rows: np.ndarray) -> tuple[Any, Any]:
        observations, infos = self.batch.restart(rows)
        self._keep_masks(rows, infos)
        return observations, infos

    def _keep_masks(self, rows: np.ndarray, infos: Any) -> None:
        for row in rows if self.plan.masked else ():
            self.start_masks[row] = deepcopy(masks_in(row_info(infos, row)))

    def _put_aside(self, rows: np.ndarray, starts: Any) -> None:
        if self._starts is None:
            self._starts = each(np.copy, self._shown)
        put(self._starts, rows, starts)

    def _recover_final(self, result: Transition, rows: np.ndarray) -> None:
        """Put the final observation where the env gave the next episode's first, and keep that."""
        self._put_aside(rows, take(result.observations, rows))
        self._started[rows] = self.plan.observed
        # Only where the old episode's info is set apart is the rest of it the new episode's.
        self._keep_masks(rows, result.infos if "final_info" in result.infos else {})
        put(result.observations, rows, take(self._shown, rows))
        lost = []
        for row in rows:
            final = final_observation(result.infos, row)
            if final is None:
                lost.append(row)
            else:
                put(result.observations, row, conform(final, self.batch.space))
        self.lost = np.array(lost, dtype=np.intp)

    def start(self, rows: np.ndarray) -> tuple[Any, Any]:
        """The first observations of these rows' next episodes, and all rows' infos."""
        infos: Any
        if self._started[rows].all():
            self.batch.ages[rows] = 0
            observations, infos = take(self._starts, rows), {}
        else:
            observations, infos = self._restart(rows)
        self._started[rows] = False
        self._shown = each(np.copy, self._shown) if rows.size == self.batch.size else self._shown
        put(self._shown, rows, observations)
        return self._shown, infos


def _column(value: Any, size: int) -> Any:
    """One entry of a batched info, with an item for each row."""
    if isinstance(value, Mapping):
        return {str(key): _column(item, size) for key, item in value.items()}
    if (isinstance(value, np.ndarray) or is_tensor(value)) and value.shape[:1] == (size,):
        return as_array(value).copy()
    column = np.empty(size, dtype=object)
    for_each_row = isinstance(value, list) and len(value) == size
    for row in range(size):
        column[row] = value[row] if for_each_row else value
    return column


class VectorAdapter(Adapter, VectorEnv):
    """A Gymnasium vector env over an old batched one, which is `native`."""

    def __init__(self, native: Native, plan: ResetPlan) -> None:
        dialect = native.dialect
        self.native = native.env
        self.episodes = BatchStepper(native, plan)
        self.num_envs = self.episodes.batch.size
        self.single_observation_space = dialect.observation_space
        self.single_action_space = dialect.action_space
        self.observation_space = batch_space(dialect.observation_space, self.num_envs)
        self.action_space = batch_space(dialect.action_space, self.num_envs)
        self.metadata = {"render_modes": []}
        if hasattr(gymnasium.vector, "AutoresetMode"):  # Gymnasium 1.0 knows only this mode.
            self.metadata["autoreset_mode"] = gymnasium.vector.AutoresetMode.NEXT_STEP
        self._finished = NO_ROWS

    def reset(self, *, seed: Any = None, options: dict[str, Any] | None = None) -> tuple[Any, Any]:
        super().reset(seed=None if seed is None else int(np.ravel(seed)[0]))
        observations, infos = self.episodes.reset(seed, options)
        self._finished = NO_ROWS
        return each(np.copy, observations), self._gathered(infos)

    def step(self, actions: Any) -> tuple[Any, Any, Any, Any, dict[str, Any]]:
        idle, episodes = self._finished, self.episodes
        if episodes.plan.mode is Mode.NEXT_STEP:
            result = episodes.batch.step(actions)
            episodes.batch.ages[idle] = 0
        elif idle.size == self.num_envs:
            observations, infos = episodes.start(idle)
            self._finished = NO_ROWS
            flags = np.zeros((2, self.num_envs), dtype=bool)
            rewards = np.zeros(self.num_envs)
            infos = self._with_start_masks(self._gathered(infos), idle)
            return each(np.copy, observations), rewards, flags[0], flags[1], infos
        else:
            result = episodes.step(actions, idle)
            if idle.size:
                episodes.start(idle)
        self._finished = np.flatnonzero(result.terminated | result.truncated)
        blank = NO_ROWS if episodes.plan.mode is Mode.NEXT_STEP else idle
        infos = self._with_start_masks(self._gathered(result.infos, blank), blank)
        if episodes.lost.size:
            lost = np.isin(np.arange(self.num_envs), episodes.lost)
            infos |= {FINAL_LOST: lost, f"_{FINAL_LOST}": lost}
        return each(np.copy, result.observations), *result[1:4], infos

    def _with_start_masks(self, infos: dict[str, Any], rows: np.ndarray) -> dict[str, Any]:
        """Add the action mask of each row that has just begun an episode to the infos."""
        for row in rows if self.episodes.plan.masked else ():
            infos = self._add_info(infos, self.episodes.start_masks.pop(row, {}), row)
        return infos

    def _gathered(self, infos: Any, blank: np.ndarray = NO_ROWS) -> dict[str, Any]:
        """Infos as Gymnasium's dict of arrays, with nothing for the blank rows."""
        gathered: dict[str, Any] = {}
        if isinstance(infos, list):
            for row in np.setdiff1d(np.arange(self.num_envs), blank):
                info = {str(k): v for k, v in infos[row].items() if k not in FINAL_KEYS}
                gathered = self._add_info(gathered, info, row)
            return gathered
        for key in map(str, infos):
            if key.startswith("_") or key in FINAL_KEYS or key not in infos:
                continue
            gathered[key] = _column(infos[key], self.num_envs)
            present = np.array(infos.get(f"_{key}", np.ones(self.num_envs)), dtype=bool)
            present[blank] = False
            gathered[f"_{key}"] = present
        return gathered

    def render(self) -> Any:
        return self.native.render()

    def close_extras(self, **_: Any) -> None:
        if callable(close := peek(self.native, "close")):
            close()

    def __del__(self) -> None:
        """Dropping the adapter must not close an env that its owner still uses."""
