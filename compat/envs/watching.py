"""Running an env with random actions, and noting what is wrong with the values that it returns."""

from __future__ import annotations

import time
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from gymnasium import spaces

from compat.envs.actions import Actions
from compat.envs.agents import ALL, agent_endings
from compat.envs.findings import Finding, running
from compat.envs.layers import layers, peek_count
from compat.envs.native import Dialect, Native, Shown, Step, ending
from compat.envs.values import as_array, conform, describe, describe_space, is_tensor, leaves

_EPISODES = 3


@dataclass(frozen=True)
class Budget:
    """How long one run of an env may be."""

    steps: int = 2000
    seconds: float = 2.0

    def __iter__(self) -> Iterator[int]:
        deadline = time.monotonic() + self.seconds
        for count in range(1, self.steps + 1):
            yield count
            if time.monotonic() > deadline:
                return


def _bounds(space: Any) -> tuple[Any, Any]:
    if isinstance(space, spaces.Box):
        return space.low, space.high
    if isinstance(space, spaces.MultiBinary):
        return 0, 1
    size = space.n if isinstance(space, spaces.Discrete) else space.nvec
    return space.start, space.start + size - 1


class Watch:
    """Collects the first example of each fault."""

    def __init__(self, dialect: Dialect) -> None:
        self.dialect = dialect
        self.findings: dict[str, Finding] = {}
        self.agents = dict.fromkeys(dialect.agents or ())
        self.steps = 0
        self.ends = 0
        self._ends_with_both_flags = 0

    def note(self, code: str, problem: str, fix: str, *, adaptable: bool = False) -> None:
        self.findings.setdefault(code, Finding(code, problem, fix, adaptable))

    def observation(self, value: Any, when: str, live: np.ndarray | None = None) -> None:
        """Check an observation, or the live rows of a batch."""
        dialect = self.dialect
        if dialect.agents is None:
            self._observation(value, dialect.observation_space, when, live)
            return
        self.agents.update(dict.fromkeys(value))
        for agent, part in value.items():
            self._observation(part, dialect.observation_space[agent], when, None)

    def _observation(self, value: Any, space: Any, when: str, live: np.ndarray | None) -> None:
        rows = self.dialect.rows if self.dialect.vector else None
        for part, own in leaves(value, space, rows):
            array = np.asarray(conform(part, own, rows))
            self._type(part, array, own)
            array = array if live is None else array[live]
            low, high = _bounds(own)
            if array.dtype.kind == "f" and not np.isfinite(array).all():
                kind = "NaN" if np.isnan(array).any() else "infinity"
                self.note("nan", f"The observation holds {kind} {when}.", "Find its source.")
            elif (outside := (array < low) | (array > high)).any():
                at = tuple(int(i) for i in np.argwhere(outside)[0])
                ends = (np.broadcast_to(end, array.shape)[at] for end in (low, high))
                index = at[1:] if rows else at
                self.note(
                    "outside-space",
                    f"The observation is outside its space {when}: "
                    f"{f'item {list(index)}' if index else 'it'} is {array[at]:.6g}, "
                    "and the bounds are {:.6g} to {:.6g}.".format(*ends),
                    "Widen the space, or keep the values in it. Nothing is clipped for you.",
                )

    def _type(self, part: Any, array: np.ndarray, space: Any) -> None:
        found = as_array(part)
        if isinstance(space, spaces.Discrete):
            right = found.dtype.kind in "iu" and not is_tensor(part)
        else:
            right = isinstance(part, np.ndarray) and found.dtype == array.dtype
        problem = f"The observation is {describe(part)}, but its space is {describe_space(space)}."
        if not right:
            code = "types" if found.dtype == array.dtype else "dtype"
            self.note(code, problem, f"Return NumPy {space.dtype}.", adaptable=True)
        elif found.shape != array.shape and self.dialect.rows is None:
            self.note("shape", problem, "Return the space's shape.", adaptable=True)

    def step(self, step: Step, live: np.ndarray | None = None) -> None:
        self.steps += 1
        self.observation(step.observation, f"at step {self.steps}", live)
        for reward in _values(step.reward):
            values = as_array(0.0 if reward is None else reward).astype(float).reshape(-1)
            if not np.isfinite(values if live is None else values[live]).all():
                problem = f"The reward is NaN or infinite at step {self.steps}."
                self.note("nan-reward", problem, "Find its source.")
        if not self._has_plain_types(step):
            self.note(
                "types",
                f"step() gives the reward as {describe(step.reward)}, the end as "
                f"{describe(step.done)} and the info as {describe(step.info)[:40]}.",
                "Return floats, bools and a dict.",
                adaptable=True,
            )

    def _has_plain_types(self, step: Step) -> bool:
        flags = [*_values(step.done), *([] if step.truncated is None else _values(step.truncated))]
        if self.dialect.vector:
            arrays = all(
                isinstance(column, np.ndarray) and column.shape == (self.dialect.rows,)
                for column in (step.reward, *flags)
            )
            return arrays and flags[0].dtype == bool and isinstance(step.info, dict)
        return (
            all(isinstance(r, int | float | np.number) for r in _values(step.reward))
            and all(isinstance(flag, bool | np.bool_) for flag in flags)
            and isinstance(step.info, dict)
        )

    def end(self, both_flags: bool) -> None:
        self.ends += 1
        self._ends_with_both_flags += both_flags

    def summary(self) -> list[Finding]:
        """Both flags are right now and then, when a time limit meets a true end; never always."""
        if self.ends and self.ends == self._ends_with_both_flags:
            self.note(
                "both-flags",
                "step() sets terminated and truncated together at every end.",
                "Set terminated at a true end, and truncated only at a cut-off.",
                adaptable=True,
            )
        return list(self.findings.values())


def _values(value: Any) -> list[Any]:
    return list(value.values()) if isinstance(value, Mapping) else [value]


def advance(native: Native, actions: Actions, shown: Shown) -> tuple[Step, bool, Shown]:
    """One random step of an unbatched env: its result, whether it ended, and what to act on."""
    step = native.step(actions(*shown))
    if native.dialect.agents is None:
        ended = any(ending(step.done, step.truncated, step.info))
        return step, ended, (step.observation, step.info)
    terminated, truncated = agent_endings(step)
    acting = {
        agent: seen
        for agent, seen in step.observation.items()
        if not (terminated.get(agent) or truncated.get(agent))
    }
    return step, terminated[ALL] or truncated[ALL], (acting, step.info)


def _both_flags(step: Step) -> bool:
    if isinstance(step.done, Mapping):
        return bool(step.done.get(ALL) and (step.truncated or {}).get(ALL))
    return step.truncated is not None and bool(step.done) and bool(step.truncated)


def watch_episodes(native: Native, watch: Watch, budget: Budget) -> Dialect:
    """Run an unbatched env for a few episodes. Gives its dialect with every agent that was seen."""
    actions = Actions(native)
    limits = {peek_count(layer, "_max_episode_steps") for layer in layers(native.env)}
    age, ended = 0, True
    for count in budget:
        if ended:
            with running("reset()"):
                shown = native.reset()
                watch.observation(shown[0], "after reset")
            age = 0
        with running(f"step() number {count}"):
            step, ended, shown = advance(native, actions, shown)
            watch.step(step)
        age += 1
        if ended:
            watch.end(_both_flags(step) and age not in limits)
            if watch.ends == _EPISODES:
                break
    has_agents = native.dialect.agents is not None
    return replace(native.dialect, agents=tuple(watch.agents) if has_agents else None)
