"""Multi-agent steps in any convention, as RLlib's five dicts. Imports no Ray."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

from compat.envs.findings import EnvFault
from compat.envs.native import Step, as_info, ending, number
from compat.envs.values import of_agent

ALL, COMMON = "__all__", "__common__"


@contextmanager
def naming_agent(agent: Any) -> Iterator[None]:
    """Add an agent's id to any fault in the block. None stands for an env's only agent."""
    try:
        yield
    except EnvFault as fault:
        if agent is None:
            raise
        problem = of_agent(fault.finding.problem, agent)
        raise EnvFault(replace(fault.finding, problem=problem)) from fault.__cause__


def agent_infos(infos: Any, agents: Any) -> dict[Any, Any]:
    """Return the infos of the agents that have an observation, and the rest under `__common__`."""
    sorted_out: dict[Any, Any] = {}
    for key, info in as_info(infos).items():
        if key in agents:
            sorted_out[key] = as_info(info)
        else:
            shared = as_info(info) if key in (ALL, COMMON) else {key: info}
            sorted_out.setdefault(COMMON, {}).update(shared)
    return sorted_out


def agent_endings(step: Step) -> tuple[dict[Any, bool], dict[Any, bool]]:
    """Terminated and truncated by agent, and for the episode under "__all__"."""
    infos = as_info(step.info)
    cuts = step.truncated if isinstance(step.truncated, Mapping) else {}
    ends = {
        agent: ending(step.done.get(agent, False), cuts.get(agent), infos.get(agent))
        for agent in {**step.done, **cuts}
        if agent != ALL
    }
    if ALL in step.done:
        # A cut-off may be marked on the episode, or only on the agents that it hit.
        marks = [infos, *infos.values()]
        hit = any(ending(True, None, m)[1] for m in marks if isinstance(m, Mapping))
        ends[ALL] = ending(step.done[ALL], cuts.get(ALL), {}, out_of_time=hit)
    else:
        over = bool(ends) and all(any(ends.get(a, ())) for a in {*ends, *step.observation})
        hit = over and any(cut for _, cut in ends.values())
        ends[ALL] = over and not hit, hit
    return {key: end[0] for key, end in ends.items()}, {key: end[1] for key, end in ends.items()}


def agent_rewards(rewards: Mapping[Any, Any]) -> dict[Any, float]:
    """Return the rewards as floats. Old envs give None to an agent that has just appeared."""
    return {agent: 0.0 if r is None else number(r, "reward") for agent, r in rewards.items()}
