"""Naming an env's convention from its dialect.

To add one, give it a row here. Its name is only for people: adapters go by the dialect.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import gymnasium
from gymnasium.vector import VectorEnv

from compat.envs.context import is_multi_agent_class
from compat.envs.dialect import Contact
from compat.envs.findings import Finding
from compat.envs.layers import parameters, peek
from compat.envs.native import Dialect

GYMNASIUM = "Gymnasium"
WRAPPED_TWICE = "wrapped twice"


def is_current(dialect: Dialect) -> bool:
    """Whether reset() and step() return what Gymnasium's do."""
    return dialect.info_depth == 1 and dialect.step_size == 5


def _has_only_sizes(env: Any) -> bool:
    return isinstance(peek(env, "action_dim"), int) and peek(env, "action_space") is None


_CONVENTIONS: tuple[tuple[str, Callable[[Any, Dialect], bool]], ...] = (
    (WRAPPED_TWICE, lambda env, d: d.info_depth > 1),
    ("RLlib multi-agent", lambda env, d: d.agents is not None and is_current(d)),
    ("old RLlib multi-agent", lambda env, d: d.agents is not None),
    ("ElegantRL style", lambda env, d: _has_only_sizes(env)),
    ("Gymnasium vector", lambda env, d: d.vector and is_current(d)),
    ("Tianshou vector", lambda env, d: d.vector and "id" in parameters(env.reset)),
    ("D2C style", lambda env, d: bool(d.rows) and "return_info" in d.reset_keywords),
    ("old gym vector", lambda env, d: d.vector),
    ("D2C style", lambda env, d: d.action_axis and d.step_size == 4),
    (GYMNASIUM, lambda env, d: is_current(d)),
    ("old gym", lambda env, d: d.step_size == 4 and (d.info_depth == 0 or _asks_for_info(d))),
)


def _asks_for_info(dialect: Dialect) -> bool:
    return "return_info" in dialect.reset_keywords


def convention_of(env: Any, dialect: Dialect) -> str:
    """The name of the first convention that the env fits."""
    return next((name for name, fits in _CONVENTIONS if fits(env, dialect)), "half-ported gym")


def _has_current_base(env: Any, dialect: Dialect) -> bool:
    if dialect.vector:
        return isinstance(env, VectorEnv)
    if dialect.agents is None:
        return isinstance(env, gymnasium.Env)
    return is_multi_agent_class(type(peek(env, "unwrapped")))


def _declares_spaces(env: Any, dialect: Dialect) -> bool:
    if dialect.agents is not None:
        inner = peek(env, "unwrapped")
        by_agent = peek(inner, "observation_spaces", "observation_space")
        return bool(peek(inner, "possible_agents")) and (
            by_agent is None or isinstance(by_agent, dict | gymnasium.spaces.Dict)
        )
    prefix = "single_" if dialect.vector else ""
    wanted = {"observation": dialect.observation_space, "action": dialect.action_space}
    found = {kind: peek(env, f"{prefix}{kind}_space") for kind in wanted}
    return all(isinstance(found[k], gymnasium.Space) and found[k] == wanted[k] for k in wanted)


def _departures(env: Any, contact: Contact) -> list[str]:
    dialect = contact.dialect
    checks = (
        (dialect.info_depth == 0, f"reset() gives only {contact.reset}"),
        (dialect.info_depth > 1, f"reset() gives {contact.reset}"),
        (_asks_for_info(dialect), "reset() gives an info only with return_info"),
        (not {"seed", "options"} <= dialect.reset_keywords, "reset() lacks seed or options"),
        (dialect.step_size == 4, "step() gives four values"),
        (dialect.rows == 1 and not dialect.vector, "values have a leading batch axis"),
        (dialect.device is not None, "actions are torch tensors"),
        (not _declares_spaces(env, dialect), "it lacks Gymnasium's spaces"),
        (not _has_current_base(env, dialect), "it lacks the current base class"),
    )
    return [text for applies, text in checks if applies]


def convention_findings(env: Any, contact: Contact) -> list[Finding]:
    """One finding that lists how the env departs from Gymnasium's interface, if it does."""
    departures = _departures(env, contact)
    if not departures:
        return []
    problem = f"Its convention is {convention_of(env, contact.dialect)}: {'; '.join(departures)}."
    fix = "Use compat.adapt(env), or compat.with_env(config, factory) for RLlib."
    return [Finding("convention", problem, fix, adaptable=True)]
