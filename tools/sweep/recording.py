"""Having a release save and probe its own agents."""

from __future__ import annotations

import json
from collections.abc import Iterator, Sequence
from pathlib import Path

from compat.fixtures import guests
from compat.fixtures.store import write_fixture
from compat.stacks import build
from tools.sweep.agents import ENV, Agent

#: Seconds that one agent may take, start-up included.
_TIMEOUT = 180
_FIELDS = ("algorithm", "framework", "config")


def record(
    agents: Sequence[Agent], out: Path, *, restore: bool = False
) -> Iterator[tuple[Agent, str]]:
    """Write a fixture below `out` for each of these, which share a stack and a framework.

    Yields each with why its Ray could not build it, or with "". A crash costs only one. With
    `restore`, each manifest also says whether that Ray `restores` the agent.
    """
    first, waiting = agents[0], list(agents)
    venv = build(first.stack, None if first.framework == "torch" else "tf")
    while waiting:
        with guests.work_folder() as work:
            fields = ("name", "api", "seed", *_FIELDS)
            orders = [
                {key: getattr(agent, key) for key in fields} | {"restore": restore}
                for agent in waiting
            ]
            (work / "agents.json").write_text(json.dumps(orders), encoding="utf-8")
            with guests.running(venv, "untrained", [str(work)], work) as guest:
                mishap = None
                while waiting and not mishap:
                    agent = waiting.pop(0)
                    outcome = work / agent.name / "outcome"
                    mishap = guest.wait_for(outcome, _TIMEOUT)
                    error = mishap or outcome.read_text(encoding="utf-8")
                    if not error:
                        _publish(agent, work / agent.name, out)
                    yield agent, error


def folder_of(agent: Agent, out: Path) -> Path:
    return out / agent.stack.name / agent.name


def _publish(agent: Agent, work: Path, out: Path) -> None:
    fields = {key: getattr(agent, key) for key in _FIELDS}
    fields |= {"stack": agent.stack.ray, "scenario": agent.name, "env": ENV.replace(":", ".")}
    fields["migrate"] = {"import": [ENV.partition(":")[0]], "set": {"env": ENV}}
    write_fixture(work, folder_of(agent, out), fields, replace=True)
