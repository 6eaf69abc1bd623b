"""What an env declares, wherever its convention keeps it: its spaces, rows and agents."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from gymnasium import spaces

import compat.spaces
from compat.envs.findings import EnvFault, Finding, running
from compat.envs.layers import attributes, close_quietly, layers, peek, peek_count
from compat.envs.values import ARRAY_SPACES, as_array


def to_gymnasium(space: Any) -> spaces.Space:
    """An env's space in Gymnasium's classes. Raises EnvFault if it has no counterpart."""
    try:
        return compat.spaces.to_gymnasium(space, keeps_own=True)
    except compat.spaces.UnknownSpaceError as error:
        raise EnvFault(
            Finding("spaces", str(error), "Declare it with Gymnasium's spaces.")
        ) from error


def declared_rows(env: Any) -> int | None:
    """How many envs this one says that it holds."""
    count = peek_count(env, "num_envs", "env_num")
    if count is None and hasattr(type(env), "__len__"):
        with running("len()"):
            return len(env)
    return count


def _row_envs(env: Any) -> Iterator[Any]:
    """Yield a member of a vector env: one in this process, or a new one from its function."""
    count = declared_rows(env)
    lists = [v for v in attributes(env).values() if isinstance(v, list | tuple) and len(v) == count]
    yield from (members[0] for members in lists if hasattr(type(members[0]), "step"))
    for name in ("_env_fns", "env_fns"):
        if makers := attributes(env).get(name):
            with running("The function that makes one row"):
                member = makers[0]()
            yield member
            close_quietly(member)


def _first(value: Any) -> Any:
    return value[0] if isinstance(value, list) and value else value


def _from_dimensions(env: Any, kind: str) -> spaces.Space | None:
    """Make a space from `state_dim` or `action_dim`, which ElegantRL gives in place of spaces."""
    size = _first(peek(env, "state_dim" if kind == "observation" else "action_dim"))
    if size is None:
        return None
    shape = tuple(int(n) for n in np.atleast_1d(size))
    if kind == "observation":
        return spaces.Box(-np.inf, np.inf, shape, np.float32)
    if _first(peek(env, "if_discrete")):
        return spaces.Discrete(shape[0])
    return spaces.Box(-1.0, 1.0, shape, np.float32)


def _on(env: Any, kind: str) -> spaces.Space | None:
    space = _first(peek(env, f"single_{kind}_space", f"{kind}_space"))
    if space is None or callable(space) or isinstance(space, dict):
        return _from_dimensions(env, kind)
    return to_gymnasium(space)


def declared_space(env: Any, kind: str) -> spaces.Space | None:
    """The "observation" or "action" space of one env, or of one row of a batch."""
    for layer in layers(env):
        if (space := _on(layer, kind)) is not None:
            return space
        found = [_on(member, kind) for member in _row_envs(layer)]
        if (space := next((s for s in found if s is not None), None)) is not None:
            return space
    return None


def space_around(observation: Any, rows: int | None = None) -> spaces.Space:
    """An unbounded space for an env that declares none."""
    if isinstance(observation, Mapping):
        return spaces.Dict({key: space_around(part, rows) for key, part in observation.items()})
    if isinstance(observation, tuple):
        return spaces.Tuple([space_around(part, rows) for part in observation])
    return spaces.Box(-np.inf, np.inf, as_array(observation).shape[bool(rows) :], np.float32)


def no_action_space() -> EnvFault:
    """The fault of an env that does not say what actions it takes."""
    return EnvFault(
        Finding(
            "spaces",
            "It has no action_space, and no action_dim either.",
            "Set one on the env, or pass action_space= to compat.adapt.",
        )
    )


def batch_axis(observation: Any, space: Any) -> int | None:
    """The length of the leading axis that an observation has beyond its space, if any."""
    if isinstance(space, spaces.Dict) and isinstance(observation, Mapping):
        key = next((key for key in space if key in observation), None)
        return None if key is None else batch_axis(observation[key], space[key])
    if isinstance(space, spaces.Tuple) and isinstance(observation, list | np.ndarray):
        return len(observation) if len(observation) != len(space) else None
    if isinstance(space, spaces.Tuple) and isinstance(observation, tuple):
        return batch_axis(observation[0], space[0])
    if isinstance(space, spaces.Dict) and isinstance(observation, list | np.ndarray):
        return len(observation)
    if isinstance(space, ARRAY_SPACES):
        try:
            shape = as_array(observation).shape
        except ValueError:
            return None
        return shape[0] if shape and shape[1:] == space.shape else None
    return None


@dataclass(frozen=True)
class AgentSpaces:
    """Each agent's space, and the one that agents not listed share."""

    own: Mapping[Any, spaces.Space]
    shared: spaces.Space | None

    def __getitem__(self, agent: Any) -> spaces.Space:
        space = self.own.get(agent, self.shared)
        if space is None:
            problem = f"The agent {agent!r} has no observation space or no action space."
            fix = "Set observation_spaces and action_spaces on the env."
            raise EnvFault(Finding("spaces", problem, fix))
        return space


def declared_agents(env: Any) -> list[Any]:
    """The agent ids that the env lists, if it lists any."""
    agents = peek(env, "possible_agents") or peek(env, "_agent_ids") or peek(env, "agents") or []
    if not isinstance(agents, Iterable):
        return []
    # Old envs often keep their agent objects, not the ids, under `agents`.
    ids = [agent for agent in agents if isinstance(agent, str | int)]
    return sorted(ids, key=str) if isinstance(agents, set) else ids


def agent_spaces(env: Any, kind: str, agents: list[Any], space: Any) -> AgentSpaces:
    """Spaces by agent. `space` is the env's one space: shared, or a Dict keyed by agent."""
    declared = peek(env, f"{kind}_spaces", f"{kind}_space")
    if isinstance(declared, dict):
        return AgentSpaces({key: to_gymnasium(s) for key, s in declared.items()}, None)
    if isinstance(space, spaces.Dict) and all(agent in space.spaces for agent in agents):
        return AgentSpaces(dict(space.spaces), None)
    ask = declared if callable(declared) else peek(env, f"get_{kind}_space")
    if space is None and callable(ask):
        answers = {agent: ask(agent) for agent in {*agents, *declared_agents(env)}}
        return AgentSpaces({a: to_gymnasium(s) for a, s in answers.items() if s is not None}, None)
    return AgentSpaces({}, space)
