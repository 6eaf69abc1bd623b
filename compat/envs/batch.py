"""The rows of a batched env: stepping them, and starting some of them again.

RLlib and Gymnasium give a finished row one step of its own in which to reset. An old batched env
has no such step, so the row must sit it out, or take a spare step that is thrown away.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from enum import StrEnum
from typing import Any, NamedTuple

import numpy as np

from compat.envs.actions import by_row
from compat.envs.findings import EnvFault, Finding
from compat.envs.layers import layers, name_of
from compat.envs.native import CUT_OFF, Native, Shown, Step, split_reset
from compat.envs.values import as_array, conform, each, put, take

NO_ROWS = np.zeros(0, dtype=np.intp)
FINAL_KEYS = ("final_obs", "final_observation", "terminal_observation")


class Mode(StrEnum):
    """What a batched env does with a row that has finished."""

    MANUAL = "manual"
    SAME_STEP = "same-step"
    NEXT_STEP = "next-step"


class RowReset(StrEnum):
    """How one row can be reset."""

    IDS = "reset(id)"
    METHOD = "reset_env_i(i) and get_state()"
    MASK = 'reset(options={"reset_mask": ...})'
    STATE = 'reset(options={"init_s": ...})'


class Pause(StrEnum):
    """How a row can sit out a step."""

    IDS = "step(actions, id)"
    STAND_IN = "a stand-in among its envs"


@dataclass(frozen=True)
class ResetPlan:
    """How a batched env resets its rows, and which ways it offers to reset or pause one."""

    mode: Mode = Mode.MANUAL
    observed: bool = False  # the mode was seen, not assumed
    row_reset: RowReset | None = None
    pause: Pause | None = None
    holds_back: bool = True  # putting off reset_env_i changes no reward and no flag
    overruns: bool = False  # a row whose reset is held back may step past its end
    masked: bool = False  # it says which actions are legal


class Transition(NamedTuple):
    """One step of all rows, in Gymnasium's types. `infos` is a list by row, or a dict of arrays."""

    observations: Any
    rewards: np.ndarray
    terminated: np.ndarray
    truncated: np.ndarray
    infos: Any


def no_row_reset(layer: str) -> Finding:
    """The finding for a batched env whose rows cannot be reset one at a time."""
    return Finding(
        "no-row-reset",
        "Its rows end at different steps, and there is no way to reset one row alone, "
        "so its episodes cannot be made exact.",
        "Add reset(id), or reset_env_i(i) and get_state(); or build it with one row and let "
        "RLlib run several.",
        layer=layer,
    )


class _StandIn:
    """Takes a member's place for one step, so that the member does not move."""

    def __init__(self, result: tuple[Any, ...]) -> None:
        self._result = result

    def step(self, action: Any) -> tuple[Any, ...]:
        return self._result


def _flat(values: Any, dtype: Any) -> np.ndarray:
    return as_array(values).astype(dtype).reshape(-1)


def _marked_cut_off(infos: Any, ended: np.ndarray, default: np.ndarray) -> np.ndarray:
    if isinstance(infos, Mapping):
        return _flat(infos[CUT_OFF], bool) if CUT_OFF in infos else default
    for row in np.flatnonzero(ended) if infos else ():
        default[row] = infos[row].get(CUT_OFF, default[row])
    return default


def normal_infos(infos: Any, count: int) -> Any:
    """Normalize a batch's infos to a list with a dict for each row, or one dict for all."""
    if isinstance(infos, Mapping):
        return dict(infos)
    if isinstance(infos, list | tuple | np.ndarray) and len(infos) == count:
        return [dict(info) if isinstance(info, Mapping) else {} for info in infos]
    return {}


def row_info(infos: Any, row: int) -> dict[Any, Any]:
    """Return one row's info from the result of `normal_infos`."""
    if isinstance(infos, list):
        return infos[row]
    info = {}
    for key, column in infos.items():
        with suppress(TypeError, IndexError):  # not every entry has an item for each row
            info[key] = take(column, row)
    return info


def final_observation(infos: Any, row: int) -> Any:
    """The last observation of an episode, where an env that resets at once keeps it."""
    for key in FINAL_KEYS:
        if isinstance(infos, list) and key in infos[row]:
            return infos[row][key]
        if isinstance(infos, dict) and key in infos:
            return infos[key][row]
    return None


class BatchedEnv:
    """Steps a batched env, converts its results to Gymnasium's types, and resets chosen rows."""

    def __init__(self, native: Native, plan: ResetPlan) -> None:
        self.native, self.plan = native, plan
        self.size = native.dialect.rows or 1
        self.space = native.dialect.observation_space
        self.ages = np.zeros(self.size, dtype=np.int64)
        self.held_back = np.zeros(self.size, dtype=bool)
        self.latest: Any = None
        self._states: Any = None  # the same, as the env gave it: unrounded
        self._infos: Any = {}
        self._restarts: list[tuple[np.ndarray, Any, Any]] = []  # since the last step
        self._options: Mapping[str, Any] | None = None
        self._innermost = layers(native.env)[-1]

    def reset(self, seed: Any = None, options: Mapping[str, Any] | None = None) -> tuple[Any, Any]:
        observations, infos = self.native.reset(seed, options)
        self.latest = conform(observations, self.space, self.size)
        self._states, self._options = observations, options
        self.ages[:] = 0
        self.held_back[:] = False
        self._infos, self._restarts = normal_infos(infos, self.size), []
        return self.latest, self._infos

    def shown(self) -> Shown:
        """Return each row's latest observation and info, from a step or from its own restart."""
        if not self._restarts:
            return self._states, self._infos
        observations = conform(self._states, self.space, self.size)
        infos = [row_info(self._infos, row) for row in range(self.size)]
        for rows, starts, start_infos in self._restarts:
            put(observations, rows, starts)
            for row in rows:
                infos[row] = row_info(start_infos, row)
        return observations, infos

    def step(self, actions: Any, paused: np.ndarray = NO_ROWS) -> Transition:
        """Step all rows but the paused ones, whose part of the result means nothing."""
        actions = by_row(actions, self.native.dialect)
        self.ages += 1
        self._restarts = []
        if paused.size and self.plan.pause is Pause.IDS:
            return self._step_some(actions, np.setdiff1d(np.arange(self.size), paused))
        with self._resets_held_back(), self._stand_ins(paused):
            step = self.native.step(actions)
        self._states = step.observation
        result = self._convert(step, self.ages)
        self.latest, self._infos = result.observations, result.infos
        return result

    def _convert(self, step: Step, ages: np.ndarray) -> Transition:
        count, limit = len(ages), self.native.dialect.max_step
        infos = normal_infos(step.info, count)
        done = _flat(step.done, bool)
        if done.size == 1 < count:
            done = done.repeat(count)
        cut = np.zeros(count, bool) if step.truncated is None else _flat(step.truncated, bool)
        # With four values every end is in doubt; with five, one that is flagged as both.
        doubt = done if step.truncated is None else done & cut
        if doubt.any():
            late = ages >= limit if limit else np.zeros(count, bool)
            cut = np.where(doubt, _marked_cut_off(infos, doubt, late), cut)
        observations = conform(step.observation, self.space, count)
        return Transition(observations, _flat(step.reward, np.float64), done & ~cut, cut, infos)

    def _step_some(self, actions: Any, rows: np.ndarray) -> Transition:
        chosen = [actions[row] for row in rows] if isinstance(actions, list) else actions[rows]
        part = self._convert(self.native.step(chosen, rows.tolist()), self.ages[rows])
        self.latest = each(np.copy, self.latest)
        put(self.latest, rows, part.observations)
        columns = [np.zeros(self.size, column.dtype) for column in part[1:4]]
        for column, values in zip(columns, part[1:4], strict=True):
            column[rows] = values
        infos = dict(zip(rows, part.infos, strict=True)) if isinstance(part.infos, list) else {}
        by_rows = [infos.get(row, {}) for row in range(self.size)]
        return Transition(self.latest, columns[0], columns[1], columns[2], by_rows)

    @contextmanager
    def _resets_held_back(self) -> Iterator[None]:
        """Keep the env from resetting rows inside step, so that it returns their final state."""
        can_hold = self.plan.row_reset is RowReset.METHOD and self.plan.holds_back
        if not (can_hold and hasattr(self._innermost, "__dict__")):
            yield
            return
        own = vars(self._innermost)
        before = own.get("reset_env_i")
        own["reset_env_i"] = self._hold_back
        try:
            yield
        finally:
            del own["reset_env_i"]
            own.update({} if before is None else {"reset_env_i": before})

    def _hold_back(self, i: Any) -> None:
        self.held_back[i if isinstance(i, int) else as_array(i)] = True

    @contextmanager
    def _stand_ins(self, rows: np.ndarray) -> Iterator[None]:
        if self.plan.pause is not Pause.STAND_IN or not rows.size:
            yield
            return
        members = self._innermost.envs
        originals = {row: members[row] for row in rows}
        flags = (False,) * (self.native.dialect.step_size - 3)
        for row in rows:
            members[row] = _StandIn((take(self.latest, row), 0.0, *flags, {}))
        try:
            yield
        finally:
            for row, member in originals.items():
                members[row] = member

    def restart(self, rows: np.ndarray) -> tuple[Any, Any]:
        """Begin new episodes in these rows. Gives their observations, and all rows' infos."""
        how = self.plan.row_reset
        if rows.size == self.size and how in (None, RowReset.STATE):
            return self.reset(None, self._options)
        if how is None:
            raise EnvFault(no_row_reset(name_of(self._innermost)))
        observations, infos = self._reset_rows(how, rows)
        self.ages[rows] = 0
        self.held_back[rows] = False
        infos = normal_infos(infos, self.size)
        self._restarts.append((rows, observations, infos))
        return observations, infos

    def _reset_rows(self, how: RowReset, rows: np.ndarray) -> tuple[Any, Any]:
        native = self.native
        infos: Any = {}
        if how is RowReset.IDS:
            result = native.stream.call(native.env.reset, rows.tolist())
            everything, infos = split_reset(result, native.dialect.info_depth)
            # Some releases return all rows, others only the chosen ones.
            if len(_first_array(everything)) == rows.size:
                chosen = normal_infos(infos, rows.size)
                own = {row: row_info(chosen, index) for index, row in enumerate(rows)}
                infos = [own.get(row, {}) for row in range(self.size)] if chosen else {}
                return conform(everything, self.space, rows.size), infos
        elif how is RowReset.METHOD:
            everything = native.stream.call(self._call_row_method, rows.tolist())
        elif how is RowReset.MASK:
            mask = np.isin(np.arange(self.size), rows)
            everything, infos = native.reset(None, {"reset_mask": mask})
        else:
            everything = self.resume(rows)
        return take(conform(everything, self.space, self.size), rows), infos

    def resume(self, rows: np.ndarray) -> Any:
        """Reset the whole env to its present states, but for new ones in these rows."""
        states = np.array(as_array(self._states))
        if rows.size:
            states[rows] = as_array(self.native.reset(None, self._options)[0])[rows]
        self._states, _ = self.native.reset(None, {**(self._options or {}), "init_s": states})
        return self._states

    def _call_row_method(self, rows: list[int]) -> Any:
        for row in rows:
            self.native.env.reset_env_i(row)
        return self.native.env.get_state()


def _first_array(batch: Any) -> Any:
    while isinstance(batch, Mapping | tuple):
        batch = next(iter(batch.values() if isinstance(batch, Mapping) else batch))
    return batch
