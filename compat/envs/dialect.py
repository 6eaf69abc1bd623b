"""Learning an env's dialect from one reset and one step.

A dialect is all the detail of how to call the env and read its answers: which arguments `reset`
takes, how many values `step` gives, whether there is a batch axis, and so on. A convention is only
the name that people have for a common dialect.
"""

from __future__ import annotations

import inspect
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from gymnasium import spaces

from compat.envs import declarations as declared
from compat.envs.actions import Actions
from compat.envs.findings import EnvFault, Finding, running
from compat.envs.layers import attributes, layers, parameters, peek, peek_count
from compat.envs.native import Dialect, Native, Step, count_infos, number, split_reset
from compat.envs.values import as_array, conform, describe, each, is_tensor

_RESET_FIX = "Mend that error. If reset needs options, pass options= to compat.adapt."


@dataclass(frozen=True)
class EnvHints:
    """What the user adds where an env does not tell."""

    options: Mapping[str, Any] = field(default_factory=dict)
    observation_space: Any = None
    action_space: Any = None

    @property
    def is_empty(self) -> bool:
        return not self.options and self.observation_space is None and self.action_space is None


@dataclass(frozen=True)
class Contact:
    """The result of a first reset and step: the env's dialect, and the structure of each result."""

    dialect: Dialect
    reset: str
    step: str


def _has_seed_method(env: Any) -> bool:
    """Whether the env really has `seed()`. Wrappers forward it whether or not it does."""
    if not callable(peek(env, "seed")):
        return False
    *outer, innermost = (peek(layer, "seed") for layer in layers(env))
    # One that calls no other `seed` keeps the seed, as for a Gymnasium env's next reset.
    own = [it for it in outer if inspect.ismethod(it) and "seed" not in it.__code__.co_names]
    return any(callable(method) and parameters(method) for method in (*own, innermost))


def _reset_keywords(env: Any) -> frozenset[str]:
    """Which of Gymnasium's and gym's arguments reset takes, following **kwargs inwards."""
    wanted, found = {"seed", "options", "return_info"}, set()
    for layer in layers(env):
        named = parameters(layer.reset)
        found |= wanted & set(named)
        if not any(p.kind is inspect.Parameter.VAR_KEYWORD for p in named.values()):
            return frozenset(found)
    return frozenset(found | {"options"} | (set() if _has_seed_method(env) else {"seed"}))


def _first_reset(env: Any, dialect: Dialect) -> tuple[Dialect, Any]:
    """Reset the env, with `return_info` only if that gets through its wrappers."""
    if "return_info" in dialect.reset_keywords:
        with suppress(Exception):
            result = Native(env, dialect).raw_reset()
            if count_infos(result, dialect.observation_space) == 1:
                return dialect, result
        dialect = replace(dialect, reset_keywords=dialect.reset_keywords - {"return_info"})
    with running("reset()", _RESET_FIX):
        return dialect, Native(env, dialect).raw_reset()


def _one_row(space: Any, rows: int) -> Any:
    if isinstance(space, spaces.Box) and len(space.shape) > 1 and space.shape[0] == rows:
        dtype: Any = space.dtype
        return spaces.Box(space.low[0], space.high[0], dtype=dtype)
    return space


def _with_rows(env: Any, dialect: Dialect, observation: Any) -> Dialect:
    """Settle the batch axis, and an observation space if the env has none."""
    count, space = declared.declared_rows(env), dialect.observation_space
    if space is None:
        lengths: list[Any] = []
        each(lambda part: lengths.append(as_array(part).shape[:1]), observation)
        space = declared.space_around(observation, count if lengths[0] == (count,) else None)
    rows = declared.batch_axis(observation, space)
    if rows is None and count and count > 1:
        if isinstance(space, spaces.Tuple) and isinstance(observation, list | np.ndarray):
            rows = count
        elif _one_row(space, count) is not space:
            space, rows = _one_row(space, count), count
            dialect = replace(dialect, action_space=_one_row(dialect.action_space, count))
    vector = rows is not None and (rows > 1 or count == 1)
    return replace(dialect, observation_space=space, rows=rows, vector=vector)


def _agent_dialect(env: Any, dialect: Dialect, observation: Mapping[Any, Any]) -> Dialect:
    present = list(observation)
    seen = declared.agent_spaces(env, "observation", present, dialect.observation_space)
    if not seen.own and seen.shared is None:
        around = {agent: declared.space_around(part) for agent, part in observation.items()}
        seen = declared.AgentSpaces(around, next(iter(around.values()), None))
    acted = declared.agent_spaces(env, "action", present, dialect.action_space)
    agents = tuple(dict.fromkeys([*declared.declared_agents(env), *seen.own, *present]))
    return replace(dialect, observation_space=seen, action_space=acted, agents=agents)


def _candidates(env: Any, dialect: Dialect, observation: Any) -> Iterator[Dialect]:
    """The ways in which the env may want its actions, likeliest first."""
    space = dialect.observation_space
    keyed = isinstance(observation, Mapping)
    fits = keyed and isinstance(space, spaces.Dict) and set(observation) == set(space.spaces)
    agents_first = keyed and (not fits or bool(declared.declared_agents(env)))
    if agents_first:
        yield _agent_dialect(env, dialect, observation)
    if dialect.action_space is not None:
        yield from _action_forms(_with_rows(env, dialect, observation), observation)
    if keyed and not agents_first:
        yield _agent_dialect(env, dialect, observation)


def _action_forms(dialect: Dialect, observation: Any) -> Iterator[Dialect]:
    devices: list[Any] = []
    each(lambda part: devices.append(part.device) if is_tensor(part) else None, observation)
    for device in [*devices[:1], None]:
        plain = replace(dialect, device=device)
        if plain.rows == 1 and not plain.vector:
            yield replace(plain, action_axis=True)
        yield plain
        if plain.vector and isinstance(plain.action_space, spaces.Discrete):
            yield replace(plain, action_column=True)
        if plain.vector and isinstance(plain.action_space, spaces.Dict | spaces.Tuple):
            yield replace(plain, step_size=5)


def _require_fit(dialect: Dialect, step: Step) -> None:
    """Raise EnvFault if a step's result shows that the env was called in the wrong form."""
    if (dialect.agents is not None) != isinstance(step.done, Mapping):
        has_agents = dialect.agents is not None
        if has_agents and isinstance(dialect.observation_space.shared, spaces.Space):
            conform(step.observation, dialect.observation_space.shared)
        problem = f"The done flag is {describe(step.done)} for {describe(step.observation)}."
        raise EnvFault(Finding("step", problem, "Key all results by agent, or none."))
    if dialect.agents is not None:
        return
    if not dialect.vector:
        conform(step.observation, dialect.observation_space)
        number(step.reward, "reward")
        number(step.done, "done flag")
    elif as_array(step.reward).size != dialect.rows:
        conform(step.observation, dialect.observation_space)
        problem = f"The reward is {describe(step.reward)} for {dialect.rows} rows."
        raise EnvFault(Finding("step", problem, "Return one reward for each row."))
    else:
        conform(step.observation, dialect.observation_space, dialect.rows)


def _try_step(env: Any, dialect: Dialect, observation: Any, info: Any) -> Step:
    native = Native(env, dialect)
    with running("step()"):
        step = native.step(Actions(native)(observation, info))
        _require_fit(dialect, step)
    return step


def _first_step(env: Any, dialect: Dialect, observation: Any, info: Any) -> tuple[Dialect, Step]:
    faults: list[EnvFault] = []
    fallback = None
    for attempt, candidate in enumerate(_candidates(env, dialect, observation)):
        if attempt:
            with running("reset()", _RESET_FIX):
                observation, info = Native(env, dialect).reset()
        try:
            step = _try_step(env, candidate, observation, info)
        except EnvFault as fault:
            faults.append(fault)
            continue
        # A plain reward hints that the env is not batched, and only its observation has the axis.
        if candidate.action_axis and as_array(step.reward).ndim == 0:
            fallback = fallback or (candidate, step)
        elif fallback is None or not _dropped_axis(step, fallback[1]):
            return candidate, step
    if fallback:
        return fallback
    telling = [fault for fault in faults if fault.finding.code != "raises"]
    raise next(iter(telling + faults), declared.no_action_space())


def _dropped_axis(step: Step, other: Step) -> bool:
    return describe(step.observation) != describe(other.observation)


def _opening(env: Any, hints: EnvHints) -> Dialect:
    """Return as much of the dialect as can be told before the env runs."""
    if attributes(env).get("is_async") is True:
        problem = "It steps its rows asynchronously, so a step returns only some of them."
        raise EnvFault(Finding("async", problem, "Build it without wait_num and timeout."))
    given = {"observation": hints.observation_space, "action": hints.action_space}
    with running("Reading the spaces"):
        found = [
            declared.declared_space(env, kind) if space is None else declared.to_gymnasium(space)
            for kind, space in given.items()
        ]
    return Dialect(
        found[0],
        found[1],
        options=hints.options,
        reset_keywords=_reset_keywords(env),
        seed_method=_has_seed_method(env),
        max_step=peek_count(env, "max_step") if peek_count(env, "action_dim") else None,
    )


def learn_dialect(env: Any, hints: EnvHints) -> Contact:
    """Reset and step the env to learn its dialect. Raises EnvFault if it cannot be run."""
    dialect, result = _first_reset(env, _opening(env, hints))
    depth = count_infos(result, dialect.observation_space)
    observation, info = split_reset(result, depth)
    if observation is None:
        problem = f"reset() returned {describe(result)}."
        raise EnvFault(Finding("reset", problem, "Return (observation, info)."))
    shown = describe(result)
    try:
        with running("Reading what reset() returned"):
            dialect, step = _first_step(env, replace(dialect, info_depth=depth), observation, info)
    except EnvFault as fault:
        fault.reset = shown
        raise
    returned = step if step.truncated is not None else (*step[:3], step.info)
    return Contact(replace(dialect, step_size=len(returned)), shown, describe(tuple(returned)))
