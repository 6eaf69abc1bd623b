"""Running an env with random actions, and noting what is wrong with the values that it returns."""

from __future__ import annotations

import time
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from gymnasium import spaces

from compat.envs.actions import Actions
from compat.envs.agents import ALL, agent_endings, naming_agent
from compat.envs.findings import Code, Finding, running
from compat.envs.key_order import misordered
from compat.envs.layers import layers, peek_count
from compat.envs.native import Dialect, Native, Shown, Step, ending
from compat.envs.values import (
    OBSERVATION,
    Path,
    as_array,
    conform,
    describe,
    describe_space,
    is_tensor,
    leaves,
    of_agent,
    subscripts,
)

_EPISODES = 3
_MOST_PLACES = 8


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


class _Place(NamedTuple):
    """Where in an env's results a value lies."""

    agent: Any = None  #: None in an env that has no agents
    path: Path = ()

    def __str__(self) -> str:
        agent = "" if self.agent is None else f"agent {self.agent!r:.40}"
        return " of ".join(filter(None, (subscripts(self.path), agent)))

    @property
    def observation(self) -> str:
        return OBSERVATION + subscripts(self.path)


_WHOLE = _Place()


class Watch:
    """Checks what an env returns. It keeps each fault's first example, and where else it occurs."""

    def __init__(self, dialect: Dialect) -> None:
        self.dialect = dialect
        self.findings: dict[str, Finding] = {}
        self.agents = dict.fromkeys(dialect.agents or ())
        self.steps = 0
        self.ends = 0
        self._ends_with_both_flags = 0
        self._places: dict[str, dict[_Place, None]] = {}

    def note(
        self, code: Code, problem: str, fix: str, place: _Place = _WHOLE, *, adaptable: bool = False
    ) -> None:
        if place.agent is not None:
            problem = of_agent(problem, place.agent)
        self.findings.setdefault(code, Finding(code, problem, fix, adaptable))
        self._places.setdefault(code, {})[place] = None

    def observation(self, value: Any, when: str, live: np.ndarray | None = None) -> None:
        """Check an observation, or the live rows of a batch."""
        dialect = self.dialect
        if dialect.agents is None:
            self._observation(None, value, dialect.observation_space, when, live)
            return
        self.agents.update(dict.fromkeys(value))
        for agent, part in value.items():
            self._observation(agent, part, dialect.observation_space[agent], when, None)

    def _observation(
        self, agent: Any, value: Any, space: Any, when: str, live: np.ndarray | None
    ) -> None:
        rows = self.dialect.rows if self.dialect.vector else None
        with naming_agent(agent):
            conformed = conform(value, space, rows)
        pairs = zip(leaves(value, space, rows), leaves(conformed, space, rows), strict=True)
        for (path, part, own), (_, right, _) in pairs:
            array, place = np.asarray(right), _Place(agent, path)
            self._type(part, array, own, place)
            self._range(array if live is None else array[live], own, when, place)
        if not self.dialect.vector:
            for path, read, declared in misordered(value, space):
                self._key_order(read, declared, _Place(agent, path))

    def _range(self, array: np.ndarray, space: Any, when: str, place: _Place) -> None:
        low, high = _bounds(space)
        if array.dtype.kind == "f" and not np.isfinite(array).all():
            kind = "NaN" if np.isnan(array).any() else "infinity"
            self.note("nan", f"{place.observation} holds {kind} {when}.", "Find its source.", place)
        elif (outside := (array < low) | (array > high)).any():
            at = tuple(int(i) for i in np.argwhere(outside)[0])
            least, most = (np.broadcast_to(end, array.shape)[at] for end in (low, high))
            index = at[1:] if self.dialect.vector else at
            item = f"item {list(index)}" if index else "it"
            self.note(
                "outside-space",
                f"{place.observation} is outside its space {when}: {item} is {array[at]:.6g}, "
                f"and the bounds are {least:.6g} to {most:.6g}.",
                "Widen the space, or keep the values in it. Nothing is clipped for you.",
                place,
            )

    def _type(self, part: Any, array: np.ndarray, space: Any, place: _Place) -> None:
        found = as_array(part)
        if isinstance(space, spaces.Discrete):
            right = found.dtype.kind in "iu" and not is_tensor(part)
        else:
            right = isinstance(part, np.ndarray) and found.dtype == array.dtype
        problem = (
            f"{place.observation} is {describe(part)}, but its space is {describe_space(space)}."
        )
        if not right:
            code: Code = "types" if found.dtype == array.dtype else "dtype"
            self.note(code, problem, f"Return NumPy {space.dtype}.", place, adaptable=True)
        elif found.shape != array.shape and self.dialect.rows is None:
            self.note("shape", problem, "Return the space's shape.", place, adaptable=True)

    def _key_order(self, read: list[Any], declared: list[Any], place: _Place) -> None:
        self.note(
            "key-order",
            f"{place.observation} would be read by RLlib's old API in the key order {read!r:.200}, "
            f"but its space has {declared!r:.200}. That swaps the values, or crashes.",
            "Return an OrderedDict with the keys in the space's order.",
            place,
            adaptable=True,
        )

    def step(self, step: Step, live: np.ndarray | None = None) -> None:
        self.steps += 1
        self.observation(step.observation, f"at step {self.steps}", live)
        rewards = step.reward if isinstance(step.reward, Mapping) else {None: step.reward}
        for agent, reward in rewards.items():
            values = as_array(0.0 if reward is None else reward).astype(float).reshape(-1)
            if not np.isfinite(values if live is None else values[live]).all():
                problem = f"The reward is NaN or infinite at step {self.steps}."
                self.note("nan-reward", problem, "Find its source.", _Place(agent))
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
        """Return the findings. Setting both end flags is one only if every episode ends so."""
        if self.ends and self.ends == self._ends_with_both_flags:
            self.note(
                "both-flags",
                "step() sets terminated and truncated together at every end.",
                "Set terminated at a true end, and truncated only at a cut-off.",
                adaptable=True,
            )
        return [self._with_other_places(finding) for finding in self.findings.values()]

    def _with_other_places(self, finding: Finding) -> Finding:
        _, *places = self._places[finding.code]
        others = [str(place) for place in places if place != _WHOLE]
        if not others:
            return finding
        listed = ", ".join(others[:_MOST_PLACES])
        if len(others) > _MOST_PLACES:
            listed += f" and {len(others) - _MOST_PLACES} more"
        return replace(finding, problem=f"{finding.problem} The same fault is in {listed}.")


def _values(value: Any) -> list[Any]:
    return list(value.values()) if isinstance(value, Mapping) else [value]


def advance(native: Native, actions: Actions, shown: Shown) -> tuple[Step, bool, Shown]:
    """Take a random step. Return its result, whether it ended, and the next thing to act on."""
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
